#include "tools/async/tracing/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/path.h"
#include "base/scan.h"
#include "procfs/host.h"
#include "target/inferior.h"
#include "target/signals.h"
#include "tools/async/mapped.h"
#include "tools/async/process.h"
#include "tools/async/tracing/loop.h"
#include "tools/async/tracing/throttle.h"
#include "tools/async/tracing/timeline.h"
#include "tools/async/tracing/timings.h"
#include "tools/async/tracing/uprobes.h"

#define EXIT_WAIT_MS 20 /* for a process that could not be read, as it may be ending */

struct process_trace {
    struct st_trace_loop loop;
    struct st_inferior inferior;
    bool is_apart; /* the command gets the terminal's signals only through us */
    int signal_fd;
    int ending_signal; /* one from the terminal */

    struct st_uprobes *uprobes;
    struct st_uprobe_counts counts;
    struct st_throttle *throttle; /* or NULL */
    struct st_timings *timings;
    struct st_timeline *timeline;     /* or NULL */
    struct st_async_process *process; /* opened for the first snapshot */
    st_future_ids roots;
    uint64_t paused_ns;
    uint64_t last_fired;    /* the triggers that threads last waited at */
    uint64_t reported_late; /* of counts.late */
    bool has_warned;
};

/* The threads stand still, so the events end just where their memory is. */
static void on_stop(struct st_async_request *request)
{
    struct process_trace *trace = request->context;
    st_uprobes_read(trace->uprobes, &trace->counts);
    st_instances_roots(trace->loop.tracer.instances, 0, true, &trace->roots);
    request->roots = trace->roots.items;
    request->root_count = trace->roots.count;
    trace->paused_ns =
        trace->counts.held_since_ns ? trace->counts.held_since_ns : st_event_clock_ns();
    trace->counts.held_since_ns = 0;
}

static bool read_memory(struct process_trace *trace, struct st_async_tree *tree,
                        struct st_error *err)
{
    struct st_tracer *tracer = &trace->loop.tracer;
    struct st_async_request request = {
        .wants_locals = trace->loop.request->wants_locals,
        .stops_once = tracer->triggers.count > 0,
        .on_stop = on_stop,
        .context = trace,
    };
    if (!trace->process) {
        trace->process = st_async_process_new(
            st_target_open_process(tracer->symbolizer, (pid_t)trace->inferior.pid, NULL, err));
        for (size_t i = 0; trace->process && i < tracer->programs.count; i++) {
            if (tracer->programs.items[i].running) {
                st_async_process_use(trace->process, tracer->programs.items[i].module);
            }
        }
    }
    if (!trace->process || !st_async_process_snapshot(trace->process, &request, tree, err)) {
        return false;
    }
    uint64_t pause_ns = request.resumed_ns - trace->paused_ns;
    st_tracer_annotate(tracer, trace->paused_ns, tree);
    st_instances_note_pause(tracer->instances, pause_ns);
    return true;
}

static bool has_ended(const struct process_trace *trace, int wait_ms)
{
    return poll(&(struct pollfd){trace->inferior.end_fd, POLLIN}, 1, wait_ms) > 0;
}

/* Fills the tree from memory if it can, and returns how much of the history must be added. */
static enum st_history fill_tree(struct process_trace *trace, bool is_last,
                                 struct st_async_tree *tree)
{
    struct st_trace_loop *loop = &trace->loop;
    struct st_error err;
    if (!loop->ending && read_memory(trace, tree, &err)) {
        return is_last ? ST_HISTORY_BRIEF : ST_HISTORY_NONE;
    }
    if (loop->ending || has_ended(trace, EXIT_WAIT_MS) || err.code == ESRCH) {
        loop->ending = "exit";
    } else if (!trace->has_warned) {
        st_warn(&loop->tracer.symbolizer->settings.warner,
                "%s; showing only what the probes have seen", err.message);
        trace->has_warned = true;
    }
    tree->nodes.count = 0;
    tree->findings.count = 0;
    st_uprobes_read(trace->uprobes, &trace->counts);
    trace->paused_ns = st_event_clock_ns();
    trace->counts.held_since_ns = 0;
    st_uprobes_release(trace->uprobes);
    return ST_HISTORY_ALL;
}

static void report_gaps(struct process_trace *trace, struct st_async_tree *tree)
{
    const struct st_tracer *tracer = &trace->loop.tracer;
    const struct st_uprobe_counts *counts = &trace->counts;
    if (counts->lost > 0) {
        st_async_tree_add_finding(tree,
                                  "%" PRIu64
                                  " %s lost to a full buffer, so some counts are unknown "
                                  "and some instances missing. Raise --buffer, or trace less.",
                                  counts->lost, counts->lost == 1 ? "event was" : "events were");
    }
    trace->last_fired = tracer->fired ? tracer->fired : trace->last_fired;
    if (counts->late > trace->reported_late) {
        st_async_tree_add_finding(tree, "A thread went on from %s before it could be paused there.",
                                  st_tracer_name_triggers(tracer, trace->last_fired, tree));
    }
    trace->reported_late = counts->late;
}

static bool snapshot(struct st_trace_loop *loop, bool is_last, struct st_async_tree *tree,
                     struct st_error *err)
{
    struct process_trace *trace = (struct process_trace *)loop;
    const char *path = loop->tracer.programs.items[0].module->path;
    (void)err;
    enum st_history history = fill_tree(trace, is_last, tree);
    struct st_async_summary *summary = st_timings_summarize(trace->timings, trace->paused_ns, tree);
    summary->is_partial = trace->counts.lost > 0;
    tree->summary = summary;
    if (trace->timeline && (is_last || loop->ending)) {
        st_timeline_add_waits(trace->timeline, trace->paused_ns);
    }

    st_instances_report(loop->tracer.instances, history, tree);
    report_gaps(trace, tree);
    tree->target = st_async_tree_format(tree, "process %u (%s)", trace->inferior.pid,
                                        st_base_name(st_slice_of(path)).text);
    return true;
}

/* True if it asks us to end. */
static bool take_signal(struct process_trace *trace)
{
    struct signalfd_siginfo signal;
    if (read(trace->signal_fd, &signal, sizeof signal) != sizeof signal) {
        return false;
    }
    pid_t group = -(pid_t)trace->inferior.pid;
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
        if (trace->is_apart && (signal.ssi_code == SI_KERNEL || signal.ssi_signo == SIGHUP)) {
            trace->ending_signal = (int)signal.ssi_signo;
        }
        return true;
    }
}

static bool wait_for_events(struct st_trace_loop *loop, unsigned most_ms, struct st_error *err)
{
    struct process_trace *trace = (struct process_trace *)loop;
    struct pollfd waits[] = {{trace->signal_fd, POLLIN},
                             {trace->inferior.end_fd, POLLIN},
                             {st_uprobes_fd(trace->uprobes), POLLIN}};
    (void)err;
    poll(waits, ST_COUNT(waits), (int)most_ms);
    loop->is_interrupted = waits[0].revents && take_signal(trace);
    loop->ending = waits[1].revents ? "exit" : NULL;
    st_uprobes_read(trace->uprobes, &trace->counts);
    if (trace->throttle && !loop->ending) {
        st_throttle_step(trace->throttle);
    }
    return true;
}

static struct st_cached *open_file(struct st_tracer *tracer, const char *path, const char *shown_as,
                                   struct st_error *err)
{
    struct symtrail *symbolizer = tracer->symbolizer;
    struct st_file *file = st_file_open_as(path, shown_as, symbolizer->settings.map_files, err);
    return file ? st_cache_adopt(&symbolizer->cache, file, err) : NULL;
}

static bool add_once(struct st_tracer *tracer, struct st_cached *cached, struct st_error *err)
{
    const struct stat *ours = &cached->file->opened_as;
    ST_VEC_EACH (program, &tracer->programs) {
        const struct stat *other = &program->file->file->opened_as;
        if (other->st_dev == ours->st_dev && other->st_ino == ours->st_ino) {
            st_cache_release(cached, false); /* its polls would be counted twice */
            return true;
        }
    }
    return st_tracer_add_file(tracer, cached, err) &&
           st_tracer_read_functions(tracer, st_vec_last(&tracer->programs), err);
}

/* As execvp would. */
static bool find_command(const char *name, struct st_path *path, struct st_error *err)
{
    const char *folders = getenv("PATH");
    struct st_slice rest = st_slice_of(folders ? folders : "/bin:/usr/bin");
    while (!strchr(name, '/') && rest.length > 0) {
        struct st_slice folder = st_scan_until(&rest, ':');
        struct stat status;
        st_path_format(path, "%.*s%s%s", (int)folder.length, folder.text, folder.length ? "/" : "",
                       name);
        if (access(path->text, X_OK) == 0 && stat(path->text, &status) == 0 &&
            S_ISREG(status.st_mode)) {
            return true;
        }
    }
    st_path_format(path, "%s", name);
    return strchr(name, '/') || st_fail_as(err, ENOENT, "cannot run %s: it is not in PATH", name);
}

static bool find_executable(const char *command, uint32_t pid, struct st_path *path,
                            struct st_error *err)
{
    return command ? find_command(command, path, err) : st_path_format(path, "/proc/%u/exe", pid);
}

/* Probes are set on a file, so they must go on the copy that runs. */
static void find_running_copy(struct st_tracer *tracer, struct st_traced_program *program,
                              const char *command, uint32_t pid)
{
    struct st_path path;
    struct st_error ignored;
    struct st_cached *file = find_executable(command, pid, &path, &ignored)
                                 ? open_file(tracer, path.text, path.text, &ignored)
                                 : NULL;
    struct st_module *module = file ? st_cached_module(file, &ignored) : NULL;
    if (module && module->elf && st_async_is_same_build(module->elf, program->module->elf)) {
        program->running = file;
    } else {
        st_cache_release(file, false);
    }
}

static bool add_executable(struct st_tracer *tracer, const char *command, uint32_t pid,
                           struct st_error *err)
{
    struct st_path path;
    char name[PATH_MAX] = {0};
    if (!find_executable(command, pid, &path, err)) {
        return false;
    }
    bool is_named = !command && readlink(path.text, name, sizeof name - 1) > 0;
    struct st_cached *cached = open_file(tracer, path.text, is_named ? name : path.text, err);
    if (!cached) {
        return false;
    }
    if (add_once(tracer, cached, err)) {
        return true;
    }
    struct st_error cause = *err;
    return cause.code != ENOMEM &&
           st_fail_as(err, cause.code,
                      "%s. If the Rust code is in another file, name that with --exe",
                      cause.message);
}

static bool plan(struct st_tracer *tracer, const struct st_trace_request *request, bool wants_wakes,
                 struct st_error *err)
{
    struct st_plan_options options = {&request->whitelist, request->root, .wants_leaves = true,
                                      .wants_held = true, .wants_wakes = wants_wakes};
    if ((!st_tracer_check_whitelist(tracer, &request->whitelist, err) && !request->root) ||
        !st_tracer_plan(tracer, &options, err)) {
        return false;
    }
    bool has_probes = false;
    bool has_wakes = false;
    ST_VEC_EACH (program, &tracer->programs) {
        has_probes |= program->plan->probes.count > 0;
        has_wakes |= program->plan->has_wakes;
    }
    if (!has_probes) {
        st_warn(&tracer->symbolizer->settings.warner,
                "no future on the whitelist can be counted; see `symtrail async list`");
    } else if (wants_wakes && !has_wakes) {
        st_warn(&tracer->symbolizer->settings.warner,
                "no wakes are traced: the program has no tasks of tokio or async-task");
    }
    return true;
}

static bool add_trigger(struct st_tracer *tracer, const char *name, struct st_error *err)
{
    struct st_trigger trigger = {.function = name};
    if (!st_tracer_add_trigger(tracer, &trigger, err)) {
        return false;
    }
    if (!trigger.has_entries) {
        return trigger.is_complete
                   ? st_fail(err, "no function is named '%s'; see `symtrail async list`", name)
                   : st_fail(err, "%s is only inlined or merged, which leaves no place to stop at",
                             name);
    }
    if (!trigger.is_complete) {
        st_warn(&tracer->symbolizer->settings.warner,
                "%s is also inlined, where it gives no snapshot", name);
    }
    return true;
}

/*
 * Begins a run of an empty tracer, with its plans and triggers. The programs are the request's
 * files; with none, that of the command or the process.
 */
static bool prepare_tracer(struct st_tracer *tracer, const struct st_trace_request *request,
                           const struct st_traced_process *process, struct st_error *err)
{
    const char *command = process->command ? process->command[0] : NULL;
    bool ok = request->file_count > 0 || add_executable(tracer, command, process->pid, err);
    for (size_t i = 0; ok && i < request->file_count; i++) {
        struct st_cached *cached = open_file(tracer, request->files[i], request->files[i], err);
        ok = cached && add_once(tracer, cached, err);
        if (ok && !st_vec_last(&tracer->programs)->running) {
            find_running_copy(tracer, st_vec_last(&tracer->programs), command, process->pid);
        }
    }
    st_tracer_begin_run(tracer, request->blocking_ns);
    ok = ok && plan(tracer, request, process->wants_wakes, err);
    for (size_t i = 0; ok && i < request->at_count; i++) {
        ok = add_trigger(tracer, request->at_functions[i], err);
    }
    return ok;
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

static bool catch_signals(struct process_trace *trace, struct st_error *err)
{
    sigset_t signals;
    st_ending_signals(&signals);
    sigaddset(&signals, SIGPIPE);
    if (trace->is_apart) {
        sigaddset(&signals, SIGWINCH);
        sigaddset(&signals, SIGTSTP);
    }
    trace->signal_fd = st_catch_signals(&signals, err);
    return trace->signal_fd >= 0;
}

/* Whoever asks for more than the default wants it of every poll. */
static bool may_throttle(const struct st_trace_request *request,
                         const struct st_traced_process *process)
{
    return !process->times_all && !process->wants_wakes && !request->log && !request->root &&
           !request->whitelist.is_explicit && request->whitelist.rules.count == 0 &&
           request->at_count == 0 && request->blocking_ns >= ST_THROTTLE_LEAST_BLOCKING_NS;
}

/*
 * The command is forked first, so that it inherits none of what we set up for ourselves. Ctrl-C
 * would end it before its snapshot, so it gets that from us, afterwards.
 */
static bool start(struct process_trace *trace, const struct st_traced_process *process,
                  struct st_error *err)
{
    struct st_tracer *tracer = &trace->loop.tracer;
    struct st_inferior *inferior = &trace->inferior;
    char *const *command = process->command;
    trace->is_apart = command && is_in_foreground();
    unsigned flags = (process->diverts_output ? ST_INFERIOR_DIVERTED : 0) |
                     (trace->is_apart ? ST_INFERIOR_APART : 0);
    bool ok = command ? st_inferior_fork(inferior, command, flags, err)
                      : st_inferior_find(inferior, process->pid, err);
    if (!ok || !prepare_tracer(tracer, trace->loop.request, process, err) ||
        !catch_signals(trace, err)) {
        return false;
    }

    if (command) {
        st_instances_note_start(tracer->instances);
    }
    trace->timings = st_timings_new(tracer->instances);
    if (process->timeline) {
        trace->timeline = st_timeline_new(tracer->instances, inferior->pid, process->timeline->fd,
                                          process->timeline->name);
    }
    trace->uprobes = st_uprobes_start(tracer, inferior->pid, process->ring_size,
                                      may_throttle(trace->loop.request, process), err);
    if (trace->uprobes && st_uprobes_can_thin(trace->uprobes)) {
        trace->throttle = st_throttle_new(tracer, trace->uprobes, inferior->pid);
    }
    trace->loop.started_ns = st_event_clock_ns();
    return trace->uprobes && (!command || st_inferior_release(inferior, err));
}

bool st_trace_process(struct symtrail *symbolizer, const struct st_trace_request *request,
                      struct st_traced_process *process, struct st_error *err)
{
    struct process_trace trace = {
        .loop = {request, {symbolizer}, .wait = wait_for_events, .snapshot = snapshot},
        .signal_fd = -1,
    };
    bool is_started = start(&trace, process, err);
    bool ok = is_started && st_trace_loop_run(&trace.loop, err);
    if (trace.counts.lost > 0) {
        st_warn(&symbolizer->settings.warner, "%" PRIu64 " %s lost to a full buffer",
                trace.counts.lost, trace.counts.lost == 1 ? "event was" : "events were");
    }
    st_uprobes_close(trace.uprobes);
    if (trace.ending_signal && !trace.loop.ending) {
        kill(-(pid_t)trace.inferior.pid, trace.ending_signal);
    } else if (is_started && !trace.loop.ending && !has_ended(&trace, 0)) {
        st_inferior_leave(&trace.inferior);
    }
    process->status = st_inferior_close(&trace.inferior);

    struct st_error ignored;
    ok = st_timeline_close(trace.timeline, &symbolizer->settings.warner, ok ? err : &ignored) && ok;
    st_throttle_free(trace.throttle);
    st_timings_free(trace.timings);
    st_async_process_free(trace.process);
    st_tracer_free(&trace.loop.tracer);
    st_vec_free(&trace.roots);
    if (trace.signal_fd >= 0) {
        close(trace.signal_fd);
    }
    return ok;
}
