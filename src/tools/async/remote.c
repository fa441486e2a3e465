#include "tools/async/remote.h"

#include "arch/riscv/decode.h"
#include "base/clock.h"
#include "target/gdb/riscv_stub.h"
#include "target/signals.h"

#define ROUND_MS 20
#define MOST_FOREIGN_STOPS 64 /* in a row */

struct job {
    const struct st_trace_request *request;
    struct st_remote *remote;
    struct st_riscv_stub *stub;
    struct st_target *target;
    struct st_session *session;
    st_u64s harts;
    bool is_at_reset;

    sigset_t ending_signals;
    uint64_t started_ns;
    uint64_t next_snapshot_ns;
    uint64_t snapshot_count;
    unsigned foreign_count;
    const char *ending; /* the reason of the last snapshot, once that is due */
    bool has_exited;
};

static bool is_working(const struct job *job, struct st_error *err)
{
    return st_target_check(job->target, err);
}

/* No hart has a stack or has made a call. */
static bool look_at_harts(struct job *job, struct st_error *err)
{
    struct st_target *target = job->target;
    bool ok = st_target_list_threads(target, &job->harts);
    job->is_at_reset = ok;
    ST_VEC_EACH (id, &job->harts) {
        struct st_hart hart;
        job->is_at_reset = job->is_at_reset && st_target_read_hart(target, *id, &hart) &&
                           hart.privilege == ST_PRIVILEGE_MACHINE &&
                           hart.thread.registers.values[ST_RV_SP] == 0 &&
                           hart.thread.registers.values[ST_RV_RA] == 0;
    }
    return is_working(job, err);
}

static bool open_job(struct job *job, struct symtrail *symbolizer, struct st_error *err)
{
    uint64_t timeout_ms =
        st_min((job->remote->timeout_ns + ST_NS_PER_MS - 1) / ST_NS_PER_MS, INT32_MAX / 2);
    const char *address = job->remote->address;
    struct st_gdb *gdb =
        st_gdb_connect(address, timeout_ms ? (unsigned)timeout_ms : ST_GDB_TIMEOUT_MS, err);
    job->stub = gdb ? st_riscv_stub_open(gdb, address, err) : NULL;
    if (!job->stub) {
        return false;
    }
    job->target = st_riscv_stub_target(job->stub);
    struct st_session_options options = {job->target, job->remote->programs,
                                         job->remote->program_count, &symbolizer->settings};
    if (!look_at_harts(job, err)) {
        return false;
    }
    if (!job->is_at_reset) {
        st_gdb_detach_however_we_end(gdb);
    }
    if (!(job->session = st_session_open(&options, err))) {
        return false;
    }
    if (job->is_at_reset) {
        st_session_note_start(job->session);
    }
    return true;
}

static void close_job(struct job *job)
{
    struct st_error ignored;
    if (job->session) {
        st_session_stop_tracing(job->session, &ignored);
    }
    st_session_close(job->session);
    st_riscv_stub_close(job->stub, !job->is_at_reset);
    st_vec_free(&job->harts);
}

/* Without it, a signal would leave the machine stopped. */
static void block_signals(struct job *job)
{
    st_ending_signals(&job->ending_signals);
    sigaddset(&job->ending_signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &job->ending_signals, NULL);
}

bool st_remote_snapshot(struct symtrail *symbolizer, const struct st_trace_request *request,
                        struct st_remote *remote, struct st_error *err)
{
    struct job job = {request, remote};
    struct st_async_tree tree;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    st_async_tree_init(&tree);
    block_signals(&job);
    bool ok = open_job(&job, symbolizer, err) &&
              st_session_snapshot(job.session, request->wants_locals, &tree, err) &&
              is_working(&job, err) && st_session_check_programs(job.session, true, err);

    /* The machine need not wait for whoever reads our output. A hangup must not lose that. */
    sigaddset(&mask, SIGHUP);
    sigaddset(&mask, SIGQUIT);
    st_riscv_stub_close(job.stub, !job.is_at_reset);
    job.stub = NULL;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    ok = ok && request->take(request->context, &tree, err);
    st_async_tree_free(&tree);
    close_job(&job);
    return ok;
}

static uint64_t now_ns(void)
{
    return st_clock_ns(CLOCK_MONOTONIC);
}

static bool take_snapshot(struct job *job, const char *reason, struct st_error *err)
{
    const struct st_trace_request *request = job->request;
    struct st_async_tree tree;
    struct st_error ignored;
    st_async_tree_init(&tree);
    bool ok = st_session_snapshot(job->session, request->wants_locals, &tree, err) &&
              st_session_check_programs(job->session, false, err);
    if (!is_working(job, &ignored)) {
        reason = job->has_exited ? "exit" : "the stub's failure";
        job->ending = reason;
    }
    tree.reason = st_untyped_new(&tree.arena, st_slice_of(reason));
    tree.elapsed_ns = now_ns() - job->started_ns;
    ok = ok && request->take(request->context, &tree, err);
    st_async_tree_free(&tree);
    job->remote->has_result = ok;
    if (++job->snapshot_count == request->most_snapshots) {
        job->ending = reason;
    }
    return ok;
}

static bool is_interval_over(const struct job *job)
{
    return job->request->interval_ns && now_ns() >= job->next_snapshot_ns;
}

/* Sets job->ending if it is time for that. */
static bool is_snapshot_due(struct job *job)
{
    uint64_t duration_ns = job->request->duration_ns;
    if (sigtimedwait(&job->ending_signals, NULL, &(struct timespec){0}) > 0) {
        job->ending = "interrupt";
    } else if (duration_ns && now_ns() - job->started_ns >= duration_ns) {
        job->ending = "the end of the duration";
    }
    return job->ending || is_interval_over(job);
}

/* A hart that stands at a breakpoint when we interrupt it reports that again once it runs. */
static bool run_to_stop(struct job *job, struct st_gdb_stop *stop, bool *is_due)
{
    struct st_gdb *gdb = st_riscv_stub_client(job->stub);
    bool ok = st_gdb_continue(gdb);
    stop->event = ST_GDB_RUNNING;
    while (ok && stop->event == ST_GDB_RUNNING) {
        ok = st_gdb_wait(gdb, ROUND_MS, stop);
        *is_due = is_snapshot_due(job);
        if (ok && *is_due && stop->event == ST_GDB_RUNNING) {
            ok = st_gdb_interrupt(gdb, stop);
        }
    }
    st_riscv_stub_note(job->stub, stop);
    job->has_exited = stop->event == ST_GDB_EXITED || stop->event == ST_GDB_KILLED;
    return ok && !job->has_exited;
}

/* The stub's failures do not count here: the next call on it fails too. */
static bool take_trap(struct job *job, const struct st_gdb_stop *stop, struct st_error *err)
{
    struct st_target *target = job->target;
    struct st_hart hart;
    struct st_error ignored;
    if (!st_target_read_hart(target, stop->thread ? stop->thread : job->harts.items[0], &hart)) {
        return true;
    }
    enum st_hit hit = st_session_hit(job->session, &hart, err);
    if (hit == ST_HIT_FAILED) {
        return !is_working(job, &ignored);
    }
    job->foreign_count = hit == ST_HIT_FOREIGN ? job->foreign_count + 1 : 0;
    if (hit == ST_HIT_WATCHED && !take_snapshot(job, st_session_watched(job->session), err)) {
        return false;
    }
    st_riscv_stub_pass(job->stub, &hart);
    return true;
}

static bool run(struct job *job, struct st_error *err)
{
    const struct st_trace_request *request = job->request;
    job->is_at_reset = false;
    st_gdb_detach_however_we_end(st_riscv_stub_client(job->stub));
    job->started_ns = now_ns();
    job->next_snapshot_ns = job->started_ns + request->interval_ns;
    while (!job->ending) {
        struct st_gdb_stop stop;
        bool is_due = false;
        if (!run_to_stop(job, &stop, &is_due) || job->ending) {
            return take_snapshot(job, job->ending, err);
        }
        bool is_ours = stop.code == ST_GDB_SIGTRAP || (is_due && stop.code == ST_GDB_SIGINT);
        if (!is_ours || job->foreign_count > MOST_FOREIGN_STOPS) {
            return take_snapshot(job, "a stop that was not ours", err);
        }
        if (stop.code == ST_GDB_SIGTRAP && !take_trap(job, &stop, err)) {
            return false;
        }
        if (is_due && !job->ending) {
            if (!take_snapshot(job, "interval", err)) {
                return false;
            }
            job->next_snapshot_ns = now_ns() + request->interval_ns;
        }
    }
    return true;
}

bool st_remote_trace(struct symtrail *symbolizer, const struct st_trace_request *request,
                     struct st_remote *remote, struct st_error *err)
{
    struct job job = {request, remote};
    block_signals(&job);
    bool ok = open_job(&job, symbolizer, err) &&
              st_session_trace(job.session, &request->whitelist, request->root, err);
    for (size_t i = 0; ok && i < request->at_count; i++) {
        ok = st_session_watch(job.session, request->at_functions[i], err);
    }
    ok = ok && st_session_seek_kernel(job.session, err) && run(&job, err) &&
         (job.has_exited || is_working(&job, err)) &&
         st_session_check_programs(job.session, true, err);
    close_job(&job);
    return ok;
}
