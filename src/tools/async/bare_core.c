/* The core stands in for a debugger, so that a session reads it as it would the machine. */
#include "tools/async/bare_core.h"

#include "tools/async/session.h"

struct held_core {
    struct st_target base;
    struct st_target *core;
};

static struct st_target *core_of(struct st_target *target)
{
    return ((struct held_core *)target)->core;
}

static enum st_memory_status read_memory(struct st_target *target, uint64_t thread,
                                         uint64_t runtime_addr, void *to, size_t size)
{
    return st_target_read(core_of(target), thread, runtime_addr, to, size);
}

static bool check(struct st_target *target, struct st_error *err)
{
    (void)target;
    (void)err;
    return true;
}

static bool list_threads(struct st_target *target, st_u64s *ids)
{
    ids->count = 0;
    ST_VEC_EACH (thread, &core_of(target)->threads) {
        st_vec_add(ids, thread->tid);
    }
    return true;
}

static bool read_hart(struct st_target *target, uint64_t id, struct st_hart *hart)
{
    ST_VEC_EACH (thread, &core_of(target)->threads) {
        if (thread->tid == id) {
            *hart = (struct st_hart){.thread = *thread, .privilege = ST_PRIVILEGE_NONE};
            return true;
        }
    }
    return false;
}

static const struct st_target_ops ops = {
    .read = read_memory,
    .check = check,
    .list_threads = list_threads,
    .read_hart = read_hart,
};

bool st_bare_core_snapshot(struct symtrail *symbolizer, struct st_target *core, const char *exe,
                           const struct st_trace_request *request, struct st_error *err)
{
    if (!exe) {
        return st_fail(err, "the core of a bare machine needs its firmware; name that with --exe");
    }
    struct held_core held = {{.ops = &ops, .name = core->name, .arch = core->arch}, core};
    struct st_tracer tracer = {symbolizer};
    struct st_session_program program = {.path = exe};
    struct st_session *session = st_session_open(&tracer, &held.base, &program, 1, err);

    struct st_async_tree tree;
    st_async_tree_init(&tree);
    if (session) {
        st_session_compare_whole(session);
        st_session_snapshot(session, request->wants_locals, &tree);
    }
    bool ok = session && st_session_check_programs(session, true, err) &&
              request->take(request->context, &tree, err);

    st_async_tree_free(&tree);
    st_session_close(session);
    st_tracer_free(&tracer);
    return ok;
}
