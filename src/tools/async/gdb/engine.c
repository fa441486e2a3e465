#include "tools/async/gdb/engine.h"

#include "base/must.h"
#include "base/scan.h"
#include "tools/async/tracing/budget.h"

#define LONGEST_LOG (8 * ST_MIB) /* the older half then goes */

/* The words of the request "target". */
enum {
    TARGET_KIND = 1,
    TARGET_NAME,
    TARGET_PID,
    TARGET_PROGRAM,
    TARGET_ENTRY,
    TARGET_IS_LAUNCHED,
    TARGET_IS_MACHINE,
    TARGET_BREAKPOINTS, /* that tracing may set, or 0 for any number */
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
    st_buffer_free(&engine->log.lines);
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
    ST_VEC_EACH (program, &engine->user_programs) {
        free((char *)program->path);
    }
    st_vec_free(&engine->user_programs);
    st_script_link_free(&engine->link);
}

static const char *path_of(const struct st_gdb_engine *engine, size_t program)
{
    return program == 0 ? engine->program.text : engine->user_programs.items[program - 1].path;
}

/* SIZE_MAX if no program has that path. */
static size_t index_of(const struct st_gdb_engine *engine, const char *path)
{
    for (size_t i = 0; i <= engine->user_programs.count; i++) {
        if (strcmp(path_of(engine, i), path) == 0) {
            return i;
        }
    }
    return SIZE_MAX;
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

    struct st_target *target = &engine->link.target;
    target->arch = st_arch_of_elf(tracer->programs.items[0].module->elf);
    target->has_physical_memory &= st_system_arch_of(target->arch) != NULL;
    return true;
}

bool st_gdb_read_functions(struct st_gdb_engine *engine, struct st_error *err)
{
    struct st_tracer *tracer = &engine->tracer;
    if (!open_programs(engine, engine->user_programs.count + 1, err)) {
        return false;
    }
    ST_VEC_EACH (program, &tracer->programs) {
        if (!st_tracer_read_functions(tracer, program, err) && err->code != ENODATA) {
            return false;
        }
    }
    return tracer->functions.count > 0;
}

const struct st_functions *st_gdb_functions_of(const struct st_gdb_engine *engine, const char *path)
{
    size_t index = index_of(engine, path);
    return index < engine->tracer.programs.count ? engine->tracer.programs.items[index].functions
                                                 : NULL;
}

bool st_gdb_open_session(struct st_gdb_engine *engine, struct st_error *err)
{
    if (engine->session || !open_programs(engine, 1, err)) {
        return engine->session;
    }
    const struct st_elf *elf = engine->tracer.programs.items[0].module->elf;
    struct st_session_program first = {.path = engine->program.text};
    if (engine->entry_addr) {
        first.has_bias = true;
        first.bias = st_arch_code_addr(elf->arch, engine->entry_addr) -
                     st_arch_code_addr(elf->arch, elf->entry);
    }

    ST_AUTO_FREE ST_VEC(struct st_session_program) programs = {0};
    st_vec_add(&programs, first);
    ST_VEC_EACH (program, &engine->user_programs) {
        st_vec_add(&programs, *program);
    }
    engine->session =
        st_session_open(&engine->tracer, &engine->link.target, programs.items, programs.count, err);
    if (engine->session) {
        st_async_log_follow(&engine->log, engine->tracer.instances);
    }
    if (engine->session && engine->kind == ST_GDB_CORE) {
        st_session_compare_whole(engine->session);
    }
    return engine->session;
}

/* Brings the breakpoints in line with these choices. */
static bool arm(struct st_gdb_engine *engine, const struct st_whitelist *whitelist,
                const char *root, struct st_error *err)
{
    if (!engine->is_tracing || !engine->link.has_target || engine->kind == ST_GDB_CORE) {
        return true;
    }
    if (!st_gdb_open_session(engine, err) ||
        !st_session_trace(engine->session, whitelist, root, err)) {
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
    engine->is_machine = st_gdb_number(request, TARGET_IS_MACHINE);
    engine->tracer.most_breakpoints = st_gdb_number(request, TARGET_BREAKPOINTS);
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

/* A program for another machine is refused now, and not at each later command. */
static bool check_last(const struct st_gdb_engine *engine, struct st_error *err)
{
    const struct st_module *module = st_vec_last(&engine->tracer.programs)->module;
    return st_arch_of_elf(module->elf) == engine->link.target.arch ||
           st_fail(err, "%s: is for another machine than %s", module->path, engine->program.text);
}

bool st_gdb_add_program(struct st_gdb_engine *engine, char *text, struct st_error *err)
{
    struct st_session_program program;
    struct st_path full;
    if (!st_session_parse_program(text, &program, err)) {
        return false;
    }
    if (!realpath(program.path, full.text)) {
        return st_fail_errno(err, "%s", program.path);
    }
    size_t index = index_of(engine, full.text);
    if (index != SIZE_MAX && (index == 0 || !(program.has_bias || program.has_satp))) {
        return true;
    }
    if (engine->is_tracing) {
        return st_fail(err, "name the programs before tracing, or after 'async untrace'");
    }

    close_session(engine);
    if (index != SIZE_MAX) {
        program.path = path_of(engine, index);
        engine->user_programs.items[index - 1] = program;
        return true;
    }
    program.path = st_must(strdup(full.text));
    st_vec_add(&engine->user_programs, program);
    if (!open_programs(engine, engine->user_programs.count + 1, err) || !check_last(engine, err)) {
        close_files(engine);
        free((char *)engine->user_programs.items[--engine->user_programs.count].path);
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

bool st_gdb_read_hart(struct st_gdb_engine *engine, uint64_t thread, struct st_hart *hart,
                      struct st_error *err)
{
    return st_gdb_open_session(engine, err) &&
           (st_target_read_hart(&engine->link.target, thread, hart) ||
            st_fail(err, "GDB cannot read the thread's registers"));
}

static void shorten_log(struct st_buffer *lines)
{
    struct st_slice kept = st_buffer_slice(lines);
    if (kept.length > LONGEST_LOG) {
        st_scan_drop(&kept, LONGEST_LOG / 2);
        st_scan_until(&kept, '\n');
        memmove(lines->bytes.items, kept.text, kept.length);
        lines->bytes.count = kept.length;
    }
}

bool st_gdb_hit(struct st_gdb_engine *engine, uint64_t thread, struct st_error *err)
{
    struct st_hart hart;
    shorten_log(&engine->log.lines);
    return st_gdb_read_hart(engine, thread, &hart, err) &&
           st_session_hit(engine->session, &hart, err) != ST_HIT_FAILED;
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
    if (!st_gdb_open_session(engine, err)) {
        return false;
    }
    st_session_snapshot(engine->session, wants_locals, tree);
    st_budget_report(&engine->tracer, tree);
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

    if (engine->is_machine) {
        return snapshot_session(engine, wants_locals, tree, err);
    }

    if (!engine->process) {
        engine->process_target = open_target(engine, err);
        if (!(engine->process = st_async_process_new(engine->process_target))) {
            return false;
        }
    }
    struct st_async_request request = {.wants_locals = wants_locals};
    if (!st_async_process_snapshot(engine->process, &request, tree, err)) {
        engine->is_machine = err->code == ENOSYS;
        return engine->is_machine && snapshot_session(engine, wants_locals, tree, err);
    }
    if (engine->was_traced) {
        st_tracer_annotate(&engine->tracer, 0, tree);
        st_instances_report(engine->tracer.instances, ST_HISTORY_BRIEF, tree);
    }
    return true;
}

static bool walk_machine(struct st_gdb_engine *engine, uint64_t thread, struct st_async_tree *tree,
                         st_backtrace_frames *frames, struct st_error *err)
{
    struct st_hart hart;
    struct st_session_stack stacks[2];
    if (!st_gdb_read_hart(engine, thread, &hart, err)) {
        return false;
    }
    size_t count = st_session_stacks(engine->session, &hart, stacks);
    for (const struct st_session_stack *it = stacks; it < stacks + count; it++) {
        st_backtrace_add_stack(frames, tree,
                               &(struct st_physical_stack){&it->view, &it->registers, it->place});
    }
    if (stacks[0].is_user) {
        st_backtrace_add_drivers(frames, tree, stacks[0].place);
    }
    return true;
}

bool st_gdb_backtrace(struct st_gdb_engine *engine, uint64_t thread, bool wants_locals,
                      struct st_async_tree *tree, st_backtrace_frames *frames, struct st_error *err)
{
    if (!engine->link.has_target) {
        return st_fail(err, "the program is not running");
    }
    if (!st_gdb_snapshot(engine, wants_locals, tree, err)) {
        return false;
    }
    if (engine->is_machine) {
        return walk_machine(engine, thread, tree, frames, err);
    }

    struct st_unwind_target view = st_target_unwind_view(engine->process_target);
    ST_VEC_EACH (each, &engine->process_target->threads) {
        if (each->tid == thread) {
            st_backtrace_add_stack(frames, tree,
                                   &(struct st_physical_stack){&view, &each->registers});
        }
    }
    return true;
}
