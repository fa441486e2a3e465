#include "tools/async/tracing/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/scan.h"
#include "procfs/host.h"
#include "target/inferior.h"
#include "target/signals.h"
#include "tools/async/local.h"
#include "tools/async/tracing/process_setup.h"

#define ROUND_MS 20

struct tracer {
    struct symtrail *symbolizer;
    const struct st_trace_request *request;
    struct st_traced_process *process;
    struct st_traced_programs programs;
    struct st_inferior subject;
    bool is_apart; /* the command gets the terminal's signals only through us */
    int signal_fd;
    int ending_signal; /* one from the terminal */
    bool has_exited;

    struct st_uprobes *uprobes;
    struct st_uprobe_news news;
    struct st_instances *instances;
    struct st_async_process *memory; /* opened for the first snapshot */
    st_async_roots roots;
    struct st_buffer title;
    struct st_buffer held_at; /* the functions that threads were last held in */
    uint64_t started_ns;
    uint64_t paused_ns;
    uint64_t snapshot_count;
    uint64_t late_count; /* as far as it has been told */
    bool has_warned;
    bool out_of_memory;
};

static void read_events(struct tracer *tracer)
{
    tracer->out_of_memory |= !st_uprobes_read(tracer->uprobes, tracer->instances, &tracer->news);
}

/* The threads stand still, so the events end just where their memory is. */
static void on_pause(struct st_async_request *request)
{
    struct tracer *tracer = request->context;
    read_events(tracer);
    tracer->roots.count = 0;
    tracer->out_of_memory |= !st_instances_sure_roots(tracer->instances, 0, &tracer->roots);
    request->roots = tracer->roots.items;
    request->root_count = tracer->roots.count;
    tracer->paused_ns =
        tracer->news.held_since_ns ? tracer->news.held_since_ns : st_event_clock_ns();
    tracer->news.held_since_ns = 0;
}

static bool read_memory(struct tracer *tracer, struct st_async_tree *tree, struct st_error *err)
{
    struct st_async_request request = {
        .wants_locals = tracer->request->wants_locals,
        .pauses_once = tracer->request->at_count > 0,
        .on_pause = on_pause,
        .context = tracer,
    };
    if (!tracer->memory) {
        tracer->memory = st_async_process_new(
            st_target_open_process(tracer->symbolizer, (pid_t)tracer->subject.pid, NULL, err));
    }
    if (!tracer->memory || !st_async_process_snapshot(tracer->memory, &request, tree, err)) {
        return false;
    }
    uint64_t pause_ns = st_event_clock_ns() - tracer->paused_ns;
    struct st_moment moment = {.time_ns = tracer->paused_ns};
    for (size_t i = 0; i < tracer->programs.count; i++) {
        tracer->out_of_memory |= !st_instances_decorate(
            tracer->instances, tracer->programs.files[i].plan, &moment, tree, 0, tree->nodes.count);
    }
    st_instances_note_pause(tracer->instances, pause_ns);
    return true;
}

static bool has_ended(const struct tracer *tracer, int wait_ms)
{
    return poll(&(struct pollfd){tracer->subject.end_fd, POLLIN}, 1, wait_ms) > 0;
}

static void add_finding(struct tracer *tracer, struct st_async_tree *tree, struct st_buffer *words)
{
    const char *text = st_untyped_new(&tree->arena, st_buffer_slice(words));
    tracer->out_of_memory |= words->failed || !text || !st_vec_push(&tree->findings, text);
    st_buffer_clear(words);
}

static void tell_gaps(struct tracer *tracer, struct st_async_tree *tree)
{
    struct st_buffer words = {0};
    if (tracer->news.lost > 0) {
        st_put_format(&words,
                      "%" PRIu64 " %s lost to a full buffer, so some counts are unknown "
                      "and some instances missing. Raise --buffer, or trace less.",
                      tracer->news.lost, tracer->news.lost == 1 ? "event was" : "events were");
        add_finding(tracer, tree, &words);
    }
    if (tracer->news.late > tracer->late_count) {
        st_put_format(&words, "A thread went on from %s before it could be paused there.",
                      st_buffer_string(&tracer->held_at));
        add_finding(tracer, tree, &words);
    }
    tracer->late_count = tracer->news.late;
    st_buffer_free(&words);
}

/* Fills the tree from memory if it can. Otherwise the events must do, unless it is the exit. */
static enum st_history look(struct tracer *tracer, bool is_last, struct st_async_tree *tree)
{
    struct st_error err;
    if (!tracer->has_exited && read_memory(tracer, tree, &err)) {
        return is_last ? ST_HISTORY_BRIEF : ST_HISTORY_NONE;
    }
    tracer->has_exited = tracer->has_exited || has_ended(tracer, ROUND_MS) || err.code == ESRCH;
    if (!tracer->has_exited && !tracer->has_warned) {
        st_warn(&tracer->symbolizer->settings.warner, "%s; showing only what the probes have seen",
                err.message);
        tracer->has_warned = true;
    }
    tree->nodes.count = 0;
    tree->findings.count = 0;
    read_events(tracer);
    tracer->news.held_since_ns = 0;
    st_uprobes_release(tracer->uprobes);
    return ST_HISTORY_ALL;
}

/* Threads may wait in several functions of --at, and then share one snapshot. */
static const char *name_holds(struct tracer *tracer)
{
    struct st_buffer *names = &tracer->held_at;
    if (tracer->news.held_at) {
        st_buffer_clear(names);
    }
    for (size_t i = 0; i < tracer->request->at_count; i++) {
        if (tracer->news.held_at >> i & 1) {
            st_put_format(names, "%s%s", names->bytes.count ? ", " : "",
                          tracer->request->at_functions[i]);
        }
    }
    tracer->news.held_at = 0;
    return st_buffer_string(names);
}

/* With no `reason`, the snapshot is for the threads that wait for one. */
static bool take_snapshot(struct tracer *tracer, const char *reason, bool is_last,
                          struct st_error *err)
{
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    enum st_history history = look(tracer, is_last, &tree);
    const char *holds = name_holds(tracer);
    reason = reason ? reason : holds;
    tree.elapsed_ns = st_event_clock_ns() - tracer->started_ns;
    tree.reason = st_untyped_new(&tree.arena, st_slice_of(tracer->has_exited ? "exit" : reason));
    tree.target = st_untyped_new(&tree.arena, st_buffer_slice(&tracer->title));
    tracer->out_of_memory |= !st_instances_report(tracer->instances, history, &tree);
    tell_gaps(tracer, &tree);
    tracer->snapshot_count++;
    bool ok = tracer->out_of_memory ? st_fail_memory(err)
                                    : tracer->request->take(tracer->request->context, &tree, err);
    st_async_tree_free(&tree);
    return ok;
}

/* True if it asks us to end. */
static bool take_signal(struct tracer *tracer)
{
    struct signalfd_siginfo signal;
    if (read(tracer->signal_fd, &signal, sizeof signal) != sizeof signal) {
        return false;
    }
    pid_t group = -(pid_t)tracer->subject.pid;
    switch (signal.ssi_signo) {
    case SIGWINCH:
        kill(group, SIGWINCH);
        return false;
    case SIGTSTP: /* which a session of its own would ignore */
        kill(group, SIGSTOP);
        (void)raise(SIGSTOP);
        kill(group, SIGCONT);
        return false;
    default:
        if (tracer->is_apart && (signal.ssi_code == SI_KERNEL || signal.ssi_signo == SIGHUP)) {
            tracer->ending_signal = (int)signal.ssi_signo;
        }
        return true;
    }
}

static uint64_t after(uint64_t start_ns, uint64_t period_ns)
{
    return period_ns ? start_ns + period_ns : UINT64_MAX;
}

static bool run(struct tracer *tracer, struct st_error *err)
{
    const struct st_trace_request *request = tracer->request;
    uint64_t end_ns = after(tracer->started_ns, request->duration_ns);
    uint64_t next_ns = after(tracer->started_ns, request->interval_ns);
    struct pollfd waits[] = {{tracer->signal_fd, POLLIN},
                             {tracer->subject.end_fd, POLLIN},
                             {st_uprobes_fd(tracer->uprobes), POLLIN}};
    for (bool is_last = false; !is_last;) {
        uint64_t now = st_event_clock_ns();
        uint64_t left_ns = st_max(st_min(end_ns, next_ns), now) - now;
        poll(waits, ST_COUNT(waits), (int)st_min(left_ns / ST_NS_PER_MS + 1, ROUND_MS));
        bool is_interrupted = waits[0].revents && take_signal(tracer);
        tracer->has_exited = waits[1].revents != 0;
        read_events(tracer);

        now = st_event_clock_ns();
        is_last = tracer->has_exited || is_interrupted || now >= end_ns || tracer->out_of_memory;
        if (!is_last && !tracer->news.held_since_ns && now < next_ns) {
            continue;
        }
        const char *reason = is_interrupted               ? "interrupt"
                             : is_last                    ? "the end of the duration"
                             : tracer->news.held_since_ns ? NULL
                                                          : "interval";
        is_last |= tracer->snapshot_count + 1 == request->most_snapshots;
        if (!take_snapshot(tracer, reason, is_last, err)) {
            return false;
        }
        is_last |= tracer->has_exited;
        next_ns = now < next_ns ? next_ns : after(st_event_clock_ns(), request->interval_ns);
    }
    return true;
}

static bool is_in_foreground(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NOCTTY);
    bool is_ours = terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
    if (terminal >= 0) {
        close(terminal);
    }
    return is_ours;
}

static bool catch_signals(struct tracer *tracer, struct st_error *err)
{
    sigset_t signals;
    st_ending_signals(&signals);
    sigaddset(&signals, SIGPIPE);
    if (tracer->is_apart) {
        sigaddset(&signals, SIGWINCH);
        sigaddset(&signals, SIGTSTP);
    }
    tracer->signal_fd = st_catch_signals(&signals, err);
    return tracer->signal_fd >= 0;
}

/*
 * The command is forked first, so that it inherits none of what we set up for ourselves. Ctrl-C
 * would end it before its snapshot, so it gets that from us, afterwards.
 */
static bool start(struct tracer *tracer, struct st_error *err)
{
    struct st_traced_process *process = tracer->process;
    struct st_inferior *subject = &tracer->subject;
    char *const *command = process->command;
    tracer->is_apart = command && is_in_foreground();
    unsigned flags = (process->diverts_output ? ST_INFERIOR_DIVERTED : 0) |
                     (tracer->is_apart ? ST_INFERIOR_APART : 0);
    bool ok = command ? st_inferior_fork(subject, command, flags, err)
                      : st_inferior_find(subject, process->pid, err);
    if (!ok ||
        !st_traced_programs_open(&tracer->programs, tracer->symbolizer, tracer->request,
                                 command ? command[0] : NULL, subject->pid, err) ||
        !catch_signals(tracer, err)) {
        return false;
    }

    struct st_slice name = st_base_name(st_untyped_slice(tracer->programs.entries[0]->name));
    st_put_format(&tracer->title, "process %u (%.*s)", subject->pid, (int)name.length, name.text);
    if (!(tracer->instances = st_instances_new(tracer->request->blocking_ns))) {
        return st_fail_memory(err);
    }
    if (command) {
        st_instances_note_start(tracer->instances);
    }
    tracer->uprobes = st_uprobes_start(subject->pid, tracer->programs.files, tracer->programs.count,
                                       process->ring_size, err);
    tracer->started_ns = st_event_clock_ns();
    return tracer->uprobes && (!command || st_inferior_release(subject, err));
}

bool st_trace_process(struct symtrail *symbolizer, const struct st_trace_request *request,
                      struct st_traced_process *process, struct st_error *err)
{
    struct tracer tracer = {symbolizer, request, process, .signal_fd = -1};
    bool is_started = start(&tracer, err);
    bool ok = is_started && run(&tracer, err);
    if (tracer.news.lost > 0) {
        st_warn(&symbolizer->settings.warner, "%" PRIu64 " %s lost to a full buffer",
                tracer.news.lost, tracer.news.lost == 1 ? "event was" : "events were");
    }
    st_uprobes_close(tracer.uprobes);
    if (tracer.ending_signal && !tracer.has_exited) {
        kill(-(pid_t)tracer.subject.pid, tracer.ending_signal);
    } else if (is_started && !tracer.has_exited && !has_ended(&tracer, 0)) {
        st_inferior_leave(&tracer.subject);
    }
    process->status = st_inferior_close(&tracer.subject);

    if (tracer.memory) {
        st_async_process_free(tracer.memory);
    }
    st_instances_free(tracer.instances);
    st_traced_programs_close(&tracer.programs);
    st_buffer_free(&tracer.title);
    st_buffer_free(&tracer.held_at);
    st_vec_free(&tracer.roots);
    if (tracer.signal_fd >= 0) {
        close(tracer.signal_fd);
    }
    return ok;
}
