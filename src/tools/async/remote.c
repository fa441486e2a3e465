#include "tools/async/remote.h"

#include <unistd.h>

#include "base/clock.h"
#include "procfs/host.h"
#include "target/gdb/stub.h"
#include "target/signals.h"
#include "tools/async/tracing/budget.h"
#include "tools/async/tracing/loop.h"

#define MOST_FOREIGN_STOPS 64 /* in a row */

struct remote_trace {
    struct st_trace_loop loop;
    struct st_remote_stub *stub;
    struct st_target *target;
    struct st_session *session;
    sigset_t signals;
    int signal_fd;

    st_u64s harts;
    size_t unchecked_count; /* of those, that may stand at a breakpoint unreported */
    bool is_at_reset;
    bool is_running;
    bool has_exited;
    struct st_hart hart; /* that stopped last */
    bool must_pass;      /* it is still at its breakpoint */
    unsigned foreign_count;
};

/* The signals are caught first, as one would leave the machine stopped. */
static bool attach(struct remote_trace *trace, const struct st_remote *remote, struct st_error *err)
{
    st_ending_signals(&trace->signals);
    sigaddset(&trace->signals, SIGPIPE);
    trace->signal_fd = st_catch_signals(&trace->signals, err);
    if (trace->signal_fd < 0) {
        return false;
    }

    uint64_t timeout_ms =
        st_min((remote->timeout_ns + ST_NS_PER_MS - 1) / ST_NS_PER_MS, INT32_MAX / 2);
    struct st_gdb *gdb =
        st_gdb_connect(remote->address, timeout_ms ? (unsigned)timeout_ms : ST_GDB_TIMEOUT_MS, err);
    trace->stub = gdb ? st_stub_open(gdb, remote->address, err) : NULL;
    if (!trace->stub) {
        return false;
    }
    trace->target = st_stub_target(trace->stub);
    trace->is_at_reset = st_stub_is_at_reset(trace->stub);
    if (!trace->is_at_reset || !st_gdb_has_physical(gdb)) {
        st_gdb_leave_however_we_end(gdb);
    }
    if (!st_target_check(trace->target, err)) {
        return false;
    }

    trace->session = st_session_open(&trace->loop.tracer, trace->target, remote->programs,
                                     remote->program_count, err);
    if (trace->session && trace->is_at_reset) {
        st_instances_note_start(trace->loop.tracer.instances);
    }
    return trace->session;
}

bool st_remote_snapshot(struct symtrail *symbolizer, const struct st_trace_request *request,
                        struct st_remote *remote, struct st_error *err)
{
    struct remote_trace trace = {.loop = {request, {symbolizer}}};
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool ok = attach(&trace, remote, err);
    if (ok) {
        st_session_snapshot(trace.session, request->wants_locals, &tree);
        ok = st_target_check(trace.target, err) &&
             st_session_check_programs(trace.session, true, err);
    }

    /* The machine need not wait for whoever reads our output. A hangup must not lose that. */
    st_stub_close(trace.stub, !trace.is_at_reset);
    sigdelset(&trace.signals, SIGHUP);
    sigdelset(&trace.signals, SIGQUIT);
    st_release_signals(&trace.signals, trace.signal_fd);

    ok = ok && request->take(request->context, &tree, err);
    st_async_tree_free(&tree);
    st_session_close(trace.session);
    st_tracer_free(&trace.loop.tracer);
    return ok;
}

static void note_failure(struct remote_trace *trace)
{
    trace->loop.ending = trace->has_exited ? "exit" : "the stub's failure";
}

/* False unless the machine has stopped for us, and can go on. */
static bool note_stop(struct remote_trace *trace, const struct st_gdb_stop *stop, bool is_ours)
{
    st_stub_note(trace->stub, stop);
    trace->is_running = false;
    trace->has_exited = stop->event == ST_GDB_EXITED || stop->event == ST_GDB_KILLED;
    if (stop->event != ST_GDB_STOPPED) {
        note_failure(trace);
    } else if (!is_ours || trace->foreign_count > MOST_FOREIGN_STOPS) {
        trace->loop.ending = "a stop that was not ours";
    }
    return !trace->loop.ending;
}

static void pass_breakpoint(struct remote_trace *trace)
{
    if (trace->must_pass) {
        trace->must_pass = false;
        st_stub_pass(trace->stub, &trace->hart);
    }
}

/* The stub's failures and refusals end the trace, but do not fail here: its result is wanted. */
static bool take_trap(struct remote_trace *trace, uint64_t thread, struct st_error *err)
{
    struct st_error ignored;
    if (!st_target_read_hart(trace->target, thread, &trace->hart)) {
        return true;
    }
    enum st_hit hit = st_session_hit(trace->session, &trace->hart, err);
    if (hit == ST_HIT_FAILED) {
        note_failure(trace);
        return !st_gdb_check_breakpoints(st_stub_client(trace->stub), &ignored);
    }
    trace->foreign_count = hit == ST_HIT_FOREIGN ? trace->foreign_count + 1 : 0;
    trace->must_pass = true;
    if (!trace->loop.tracer.fired) {
        pass_breakpoint(trace);
    }
    return true;
}

/* A probe may step off a breakpoint as it resumes, where QEMU would report it. */
static bool check_harts(struct remote_trace *trace, struct st_error *err)
{
    struct st_gdb *gdb = st_stub_client(trace->stub);
    while (trace->unchecked_count > 0 && !trace->must_pass && !st_gdb_has_physical(gdb)) {
        struct st_hart hart;
        uint64_t id = trace->harts.items[--trace->unchecked_count];
        if (st_target_read_hart(trace->target, id, &hart) &&
            st_gdb_breakpoint_size(gdb, hart.thread.registers.pc) && !take_trap(trace, id, err)) {
            return false;
        }
    }
    return true;
}

static bool wait_for_hit(struct st_trace_loop *loop, unsigned most_ms, struct st_error *err)
{
    struct remote_trace *trace = (struct remote_trace *)loop;
    struct st_gdb *gdb = st_stub_client(trace->stub);
    struct st_gdb_stop stop = {.event = ST_GDB_RUNNING};
    pass_breakpoint(trace);
    if (!check_harts(trace, err)) {
        return false;
    }
    if (trace->must_pass || loop->ending) {
        return true;
    }

    trace->is_running =
        (trace->is_running || st_gdb_continue(gdb)) && st_gdb_wait(gdb, most_ms, &stop);
    loop->is_interrupted = st_take_signal(trace->signal_fd) != 0;
    if (!trace->is_running) {
        note_failure(trace);
    } else if (stop.event != ST_GDB_RUNNING &&
               note_stop(trace, &stop, stop.code == ST_GDB_SIGTRAP)) {
        return take_trap(trace, stop.thread ? stop.thread : trace->harts.items[0], err);
    }
    return true;
}

static bool snapshot(struct st_trace_loop *loop, bool is_last, struct st_async_tree *tree,
                     struct st_error *err)
{
    struct remote_trace *trace = (struct remote_trace *)loop;
    struct st_gdb_stop stop;
    struct st_error ignored;
    (void)is_last;
    if (trace->is_running && st_gdb_interrupt(st_stub_client(trace->stub), &stop)) {
        note_stop(trace, &stop, stop.code == ST_GDB_SIGINT || stop.code == ST_GDB_SIGTRAP);
        trace->unchecked_count = trace->harts.count;
    }
    st_session_snapshot(trace->session, loop->request->wants_locals, tree);
    st_budget_report(&loop->tracer, tree);
    if (!st_target_check(trace->target, &ignored)) {
        note_failure(trace);
    }
    return st_session_check_programs(trace->session, false, err);
}

/* A board has a few hardware breakpoints for its flash. The triggers come first. */
static bool share_breakpoints(struct remote_trace *trace, struct st_error *err)
{
    struct st_gdb *gdb = st_stub_client(trace->stub);
    struct st_tracer *tracer = &trace->loop.tracer;
    const struct st_arch *arch = trace->target->arch;
    uint64_t entry = st_arch_code_addr(arch, tracer->programs.items[0].module->elf->entry);
    uint8_t first_byte = 0;
    st_target_read(trace->target, trace->harts.items[0], entry, &first_byte, 1);
    size_t room = st_gdb_count_breakpoints(gdb, entry, arch->breakpoint_kind(first_byte));
    size_t trigger_count = trace->loop.request->at_count;
    if (!st_gdb_check_breakpoints(gdb, err)) {
        return false;
    }
    if (room <= trigger_count) {
        return st_fail(err, "%s: the stub has only %zu hardware breakpoints, and --at takes all",
                       trace->target->name, room);
    }
    tracer->most_breakpoints = room == SIZE_MAX ? 0 : room - trigger_count;
    return true;
}

/* A kernel may be loaded later. But what a board does not have now, no trace will see. */
static bool find_firmware(struct remote_trace *trace, struct st_error *err)
{
    bool is_final = trace->loop.tracer.programs.count == 1 && !trace->target->has_physical_memory;
    st_session_compare_whole(trace->session);
    return st_session_find_kernel(trace->session, err) &&
           st_session_check_programs(trace->session, is_final, err);
}

static bool run(struct remote_trace *trace, struct st_error *err)
{
    const struct st_trace_request *request = trace->loop.request;
    struct st_gdb *gdb = st_stub_client(trace->stub);
    if (!st_target_list_threads(trace->target, &trace->harts)) {
        return st_target_check(trace->target, err);
    }
    bool ok = find_firmware(trace, err) && share_breakpoints(trace, err) &&
              st_session_trace(trace->session, &request->whitelist, request->root, err);
    for (size_t i = 0; ok && i < request->at_count; i++) {
        ok = st_session_add_trigger(trace->session, request->at_functions[i], err);
    }
    if (!ok) {
        st_gdb_check_breakpoints(gdb, err); /* if it fails, that is the cause */
        return false;
    }

    trace->is_at_reset = false;
    trace->unchecked_count = trace->harts.count;
    st_gdb_leave_however_we_end(gdb);
    trace->loop.started_ns = st_event_clock_ns();
    return st_trace_loop_run(&trace->loop, err);
}

bool st_remote_trace(struct symtrail *symbolizer, const struct st_trace_request *request,
                     struct st_remote *remote, struct st_error *err)
{
    struct remote_trace trace = {
        .loop = {request, {symbolizer}, .wait = wait_for_hit, .snapshot = snapshot},
    };
    remote->has_result = attach(&trace, remote, err) && run(&trace, err);
    bool ok = remote->has_result &&
              (trace.has_exited || st_gdb_check_breakpoints(st_stub_client(trace.stub), err)) &&
              st_session_check_programs(trace.session, true, err);

    if (trace.session && trace.is_at_reset) {
        struct st_error ignored;
        st_session_stop_tracing(trace.session, &ignored);
    }
    st_vec_free(&trace.harts);
    st_session_close(trace.session);
    st_stub_close(trace.stub, !trace.is_at_reset);
    st_tracer_free(&trace.loop.tracer);
    if (trace.signal_fd >= 0) {
        close(trace.signal_fd);
    }
    return ok;
}
