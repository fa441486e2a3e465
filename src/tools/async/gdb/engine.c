#include "tools/async/gdb/engine.h"

#include "base/scan.h"
#include "tools/async/tracing/plan.h"

/* The words of the request "target". */
enum {
    TARGET_KIND = 1,
    TARGET_NAME,
    TARGET_PID,
    TARGET_PROGRAM,
    TARGET_ENTRY,
    TARGET_IS_LAUNCHED,
    TARGET_WORDS
};

const struct st_whitelist *st_gdb_whitelist(const struct st_gdb_engine *engine)
{
    static const struct st_whitelist own_crates;
    return engine->whitelist ? engine->whitelist : &own_crates;
}

static void free_whitelist(struct st_whitelist *whitelist)
{
    if (whitelist) {
        st_whitelist_free(whitelist);
        free(whitelist);
    }
}

static void close_session(struct st_gdb_engine *engine)
{
    st_session_close(engine->session);
    engine->session = NULL;
    engine->was_traced = false;
}

static void close_files(struct st_gdb_engine *engine)
{
    close_session(engine);
    st_async_process_free(engine->process);
    engine->process = NULL;
    ST_VEC_EACH (functions, &engine->functions) {
        st_functions_close(*functions);
    }
    ST_VEC_EACH (file, &engine->files) {
        st_cache_release(*file, true);
    }
    st_vec_free(&engine->functions);
    st_vec_free(&engine->files);
    st_vec_free(&engine->session_programs);
}

void st_gdb_engine_free(struct st_gdb_engine *engine)
{
    close_files(engine);
    free_whitelist(engine->whitelist);
    free(engine->root);
    st_paths_free(&engine->user_programs);
    st_script_link_free(&engine->link);
}

static const char *path_of(const struct st_gdb_engine *engine, size_t program)
{
    return program == 0 ? engine->program.text : engine->user_programs.items[program - 1];
}

static struct st_module *module_of(struct st_gdb_engine *engine, size_t program,
                                   struct st_error *err)
{
    if (!*engine->program.text) {
        st_fail(err, "GDB has no program; name it with 'file'");
        return NULL;
    }
    while (engine->files.count <= program) {
        const char *path = path_of(engine, engine->files.count);
        if (!st_vec_reserve(&engine->files, 1)) {
            st_fail_memory(err);
            return NULL;
        }
        struct st_cached *file = st_cache_open(&engine->symbolizer->cache, path, err);
        if (!file) {
            return NULL;
        }
        engine->files.items[engine->files.count++] = file;
    }

    struct st_module *module = st_cached_module(engine->files.items[program], err);
    if (module && !module->elf) {
        st_fail(err, "%s: not an ELF file", path_of(engine, program));
        return NULL;
    }
    if (module && program == 0) {
        engine->link.target.arch = st_arch_of_elf(module->elf);
    }
    return module;
}

static bool read_functions_of(struct st_gdb_engine *engine, size_t program, struct st_error *err)
{
    if (!st_vec_reserve(&engine->functions, 1)) {
        return st_fail_memory(err);
    }
    struct st_module *module = module_of(engine, program, err);
    struct st_functions *functions = module ? st_functions_read(module, err) : NULL;
    return functions && st_vec_push(&engine->functions, functions);
}

bool st_gdb_read_functions(struct st_gdb_engine *engine, struct st_error *err)
{
    while (engine->functions.count <= engine->user_programs.count) {
        if (!read_functions_of(engine, engine->functions.count, err)) {
            return false;
        }
    }
    return true;
}

static bool open_session(struct st_gdb_engine *engine, struct st_error *err)
{
    if (engine->session) {
        return true;
    }
    const struct st_module *module = module_of(engine, 0, err);
    if (!module) {
        return false;
    }
    if (!st_vec_resize(&engine->session_programs, engine->user_programs.count + 1)) {
        return st_fail_memory(err);
    }
    struct st_session_program *programs = engine->session_programs.items;
    for (size_t i = 0; i < engine->session_programs.count; i++) {
        programs[i] = (struct st_session_program){.path = path_of(engine, i)};
    }
    programs[0].bias = engine->entry_addr ? engine->entry_addr - module->elf->entry : 0;

    struct st_session_options options = {
        .target = &engine->link.target,
        .programs = programs,
        .program_count = engine->session_programs.count,
        .settings = &engine->symbolizer->settings,
    };
    engine->session = st_session_open(&options, err);
    return engine->session;
}

/* Brings the breakpoints in line with these choices. */
static bool arm(struct st_gdb_engine *engine, const struct st_whitelist *whitelist,
                const char *root, struct st_error *err)
{
    if (!engine->is_tracing || !engine->link.has_target || engine->kind == ST_GDB_CORE) {
        return true;
    }
    if (!open_session(engine, err) || !st_session_trace(engine->session, whitelist, root, err)) {
        return false;
    }
    engine->was_traced = true;
    return true;
}

static enum st_gdb_target kind_of(struct st_slice connection)
{
    if (st_slice_is(connection, "none")) {
        return ST_GDB_FILE;
    }
    if (st_slice_is(connection, "core")) {
        return ST_GDB_CORE;
    }
    return st_slice_is(connection, "native") ? ST_GDB_PROCESS : ST_GDB_REMOTE;
}

bool st_gdb_set_target(struct st_gdb_engine *engine, const struct st_gdb_message *request,
                       struct st_error *err)
{
    const struct st_slice *words = request->words.items;
    if (request->words.count != TARGET_WORDS) {
        return st_fail(err, "the link to GDB: a target is described wrongly");
    }
    enum st_gdb_target kind = kind_of(words[TARGET_KIND]);
    engine->link.has_target = kind != ST_GDB_FILE;
    if (kind == ST_GDB_FILE && engine->was_traced &&
        st_slice_is(words[TARGET_PROGRAM], engine->program.text)) {
        return true; /* the run that has ended is still of interest */
    }

    close_files(engine);
    engine->kind = kind;
    engine->pid = (pid_t)st_gdb_number(request, TARGET_PID);
    engine->entry_addr = st_gdb_number(request, TARGET_ENTRY);
    st_path_format(&engine->program, "%s", words[TARGET_PROGRAM].text);
    if (kind == ST_GDB_PROCESS) {
        st_path_format(&engine->name, "process %d (%s)", engine->pid,
                       st_base_name(words[TARGET_PROGRAM]).text);
    } else {
        st_path_format(&engine->name, "%s", words[TARGET_NAME].text);
    }
    st_script_link_set_target(&engine->link, engine->name.text, st_host_arch());

    if (!arm(engine, st_gdb_whitelist(engine), engine->root, err)) {
        engine->is_tracing = false;
        return st_fail_in(err, "tracing is now off");
    }
    if (engine->was_traced && st_gdb_number(request, TARGET_IS_LAUNCHED)) {
        st_session_note_start(engine->session);
    }
    return true;
}

void st_gdb_end_target(struct st_gdb_engine *engine)
{
    engine->link.has_target = false;
}

bool st_gdb_add_program(struct st_gdb_engine *engine, const char *path, struct st_error *err)
{
    struct st_path full;
    if (!realpath(path, full.text)) {
        return st_fail_errno(err, "%s", path);
    }
    for (size_t i = 0; i <= engine->user_programs.count; i++) {
        if (strcmp(path_of(engine, i), full.text) == 0) {
            return true;
        }
    }
    if (engine->is_tracing) {
        return st_fail(err, "name the programs before tracing, or after 'async untrace'");
    }

    char *copy = strdup(full.text);
    if (!copy || !st_vec_push(&engine->user_programs, copy)) {
        free(copy);
        return st_fail_memory(err);
    }
    if (!st_gdb_read_functions(engine, err)) {
        close_files(engine);
        free(engine->user_programs.items[--engine->user_programs.count]);
        return false;
    }
    close_session(engine);
    return true;
}

bool st_gdb_set_whitelist(struct st_gdb_engine *engine, struct st_whitelist *given,
                          struct st_error *err)
{
    struct st_whitelist *whitelist = malloc(sizeof *whitelist);
    if (!whitelist) {
        return st_fail_memory(err);
    }
    *whitelist = *given;
    *given = (struct st_whitelist){0};

    /* To clear it is a step between two choices, and no mistake. */
    bool is_cleared = whitelist->is_explicit && whitelist->rules.count == 0;
    bool is_set = st_gdb_read_functions(engine, err) &&
                  (is_cleared ||
                   st_whitelist_check(whitelist, engine->functions.items, engine->functions.count,
                                      &engine->symbolizer->settings.warner, err)) &&
                  arm(engine, whitelist, engine->root, err);
    free_whitelist(is_set ? engine->whitelist : whitelist);
    engine->whitelist = is_set ? whitelist : engine->whitelist;
    return is_set;
}

/* A wrong root is refused now, and not when the program is run. */
static bool check_root(struct st_gdb_engine *engine, const char *root, struct st_error *err)
{
    struct st_plan_options options = {
        .whitelist = st_gdb_whitelist(engine),
        .root = root,
    };
    bool is_found = false;
    ST_VEC_EACH (functions, &engine->functions) {
        struct st_plan *plan = st_plan_open(*functions, &options, err);
        if (!plan) {
            return false;
        }
        is_found |= plan->has_root;
        st_plan_close(plan);
    }
    return is_found || st_fail(err, "no async function is called %s; see 'async list'", root);
}

bool st_gdb_set_root(struct st_gdb_engine *engine, const char *root, struct st_error *err)
{
    char *copy = root ? strdup(root) : NULL;
    if (root && !copy) {
        return st_fail_memory(err);
    }
    bool is_set = st_gdb_read_functions(engine, err) && (!root || check_root(engine, root, err)) &&
                  arm(engine, st_gdb_whitelist(engine), copy, err);
    free(is_set ? engine->root : copy);
    engine->root = is_set ? copy : engine->root;
    return is_set;
}

bool st_gdb_set_tracing(struct st_gdb_engine *engine, bool is_on, struct st_error *err)
{
    if (!is_on) {
        engine->is_tracing = false;
        return !engine->session || !engine->link.has_target ||
               st_session_stop_tracing(engine->session, err);
    }
    if (engine->kind == ST_GDB_CORE) {
        return st_fail(err, "a core does not run, so it cannot be traced; 'async tree' reads it");
    }
    if (!engine->whitelist && !st_gdb_set_whitelist(engine, &(struct st_whitelist){0}, err)) {
        return false;
    }
    if (!engine->is_tracing) {
        engine->is_tracing = true;
        engine->is_tracing = st_gdb_read_functions(engine, err) &&
                             arm(engine, st_gdb_whitelist(engine), engine->root, err);
    }
    return engine->is_tracing;
}

static bool read_hart(struct st_gdb_engine *engine, uint64_t thread, struct st_hart *hart,
                      struct st_error *err)
{
    return open_session(engine, err) && (st_target_read_hart(&engine->link.target, thread, hart) ||
                                         st_fail(err, "GDB cannot read the thread's registers"));
}

bool st_gdb_hit(struct st_gdb_engine *engine, uint64_t thread, struct st_error *err)
{
    struct st_hart hart;
    return read_hart(engine, thread, &hart, err) &&
           st_session_hit(engine->session, &hart, err) != ST_HIT_FAILED;
}

bool st_gdb_program_of(struct st_gdb_engine *engine, uint64_t thread, const char **path,
                       struct st_error *err)
{
    struct st_hart hart;
    if (!read_hart(engine, thread, &hart, err)) {
        return false;
    }
    size_t program = st_session_program_of(engine->session, &hart);
    *path = program == ST_NO_PROGRAM ? NULL : path_of(engine, program);
    return true;
}

static struct st_target *open_target(struct st_gdb_engine *engine, struct st_error *err)
{
    const char *exe = *engine->program.text ? engine->program.text : NULL;
    switch (engine->kind) {
    case ST_GDB_CORE:
        return st_target_open_core(engine->symbolizer, engine->name.text, exe, err);
    case ST_GDB_PROCESS:
        return st_target_open_process(engine->symbolizer, engine->pid, &engine->link.target, err);
    default:
        return module_of(engine, 0, err)
                   ? st_target_open_served(engine->symbolizer, &engine->link.target, exe, err)
                   : NULL;
    }
}

/* Only the session knows of privilege levels, and of what has ended. */
static bool snapshot_session(struct st_gdb_engine *engine, bool wants_locals,
                             struct st_async_tree *tree, struct st_error *err)
{
    if (!open_session(engine, err) ||
        !st_session_snapshot(engine->session, wants_locals, tree, err)) {
        return false;
    }
    if (!engine->link.has_target) {
        tree->reason = st_untyped_new(&tree->arena, st_slice_of("exit"));
        return true;
    }
    return st_session_check_programs(engine->session, false, err);
}

bool st_gdb_snapshot(struct st_gdb_engine *engine, bool wants_locals, struct st_async_tree *tree,
                     struct st_error *err)
{
    if (!engine->link.has_target) {
        return engine->was_traced ? snapshot_session(engine, wants_locals, tree, err)
                                  : st_fail(err, "the program is not running");
    }

    if (!engine->process && !(engine->process = st_async_process_new(open_target(engine, err)))) {
        return false;
    }
    struct st_async_request request = {.wants_locals = wants_locals};
    if (!st_async_process_snapshot(engine->process, &request, tree, err)) {
        return err->code == ENOSYS && snapshot_session(engine, wants_locals, tree, err);
    }
    return !engine->was_traced || st_session_annotate(engine->session, tree, err);
}
