#include "tools/async/gdb/engine.h"

#include "base/must.h"
#include "base/scan.h"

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
    st_tracer_free(&engine->tracer);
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

/* Gives the tracer the first `count` programs. */
static bool open_programs(struct st_gdb_engine *engine, size_t count, struct st_error *err)
{
    struct st_tracer *tracer = &engine->tracer;
    if (!*engine->program.text) {
        return st_fail(err, "GDB has no program; name it with 'file'");
    }
    tracer->symbolizer = engine->symbolizer;
    while (tracer->programs.count < count) {
        if (!st_tracer_add_path(tracer, path_of(engine, tracer->programs.count), err)) {
            return false;
        }
    }
    engine->link.target.arch = st_arch_of_elf(tracer->programs.items[0].module->elf);
    return true;
}

bool st_gdb_read_functions(struct st_gdb_engine *engine, struct st_error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i <= engine->user_programs.count; i++) {
        ok = open_programs(engine, i + 1, err) &&
             st_tracer_read_functions(&engine->tracer, &engine->tracer.programs.items[i], err);
    }
    return ok;
}

static bool open_session(struct st_gdb_engine *engine, struct st_error *err)
{
    if (engine->session || !open_programs(engine, 1, err)) {
        return engine->session;
    }
    size_t count = engine->user_programs.count + 1;
    ST_AUTO_FREE struct st_session_program *programs =
        st_xnew_array(struct st_session_program, count);
    for (size_t i = 0; i < count; i++) {
        programs[i].path = path_of(engine, i);
    }
    if (engine->entry_addr) {
        programs[0].bias = engine->entry_addr - engine->tracer.programs.items[0].module->elf->entry;
    }
    engine->session = st_session_open(&engine->tracer, &engine->link.target, programs, count, err);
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
        st_instances_note_start(engine->tracer.instances);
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

    close_session(engine);
    st_vec_add(&engine->user_programs, st_must(strdup(full.text)));
    if (!st_gdb_read_functions(engine, err)) {
        close_files(engine);
        free(engine->user_programs.items[--engine->user_programs.count]);
        return false;
    }
    return true;
}

bool st_gdb_set_whitelist(struct st_gdb_engine *engine, struct st_whitelist *given,
                          struct st_error *err)
{
    struct st_whitelist *whitelist = st_xnew(struct st_whitelist);
    *whitelist = *given;
    *given = (struct st_whitelist){0};

    /* To clear it is a step between two choices, and no mistake. */
    bool is_cleared = whitelist->is_explicit && whitelist->rules.count == 0;
    bool is_set = st_gdb_read_functions(engine, err) &&
                  (is_cleared || st_tracer_check_whitelist(&engine->tracer, whitelist, err)) &&
                  arm(engine, whitelist, engine->root, err);
    free_whitelist(is_set ? engine->whitelist : whitelist);
    engine->whitelist = is_set ? whitelist : engine->whitelist;
    return is_set;
}

/* A wrong root is refused now, and not when the program is run. */
static bool check_root(struct st_gdb_engine *engine, const char *root, struct st_error *err)
{
    struct st_plan_options options = {.whitelist = st_gdb_whitelist(engine), .root = root};
    return st_tracer_check_plan(&engine->tracer, &options, err) ||
           (err->code == ENOENT &&
            st_fail(err, "no async function is called %s; see 'async list'", root));
}

bool st_gdb_set_root(struct st_gdb_engine *engine, const char *root, struct st_error *err)
{
    char *copy = root ? st_must(strdup(root)) : NULL;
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
    *path = st_session_program_of(engine->session, &hart);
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
        return open_programs(engine, 1, err)
                   ? st_target_open_served(engine->symbolizer, &engine->link.target, exe, err)
                   : NULL;
    }
}

/* Only the session knows of privilege levels, and of what has ended. */
static bool snapshot_session(struct st_gdb_engine *engine, bool wants_locals,
                             struct st_async_tree *tree, struct st_error *err)
{
    if (!open_session(engine, err)) {
        return false;
    }
    st_session_snapshot(engine->session, wants_locals, tree);
    if (!engine->link.has_target) {
        tree->reason = "exit";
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
    if (engine->was_traced) {
        st_tracer_annotate(&engine->tracer, 0, tree);
        st_instances_report(engine->tracer.instances, ST_HISTORY_BRIEF, tree);
    }
    return true;
}
