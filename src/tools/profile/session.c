#include "tools/profile/session.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/must.h"
#include "procfs/host.h"
#include "target/signals.h"
#include "tools/profile/gaps.h"

/* A new file must last for a round to be opened, and a perf map's lines are timed by the rounds. */
#define ROUND_MS ((uint64_t)50)
#define BRISK_ROUND_MS ((uint64_t)5)
#define BRISK_NS (250 * ST_NS_PER_MS) /* for how long after an exec or a new line */
#define SWEEP_NS ST_NS_PER_SECOND

enum {
    WAIT_SIGNAL,
    WAIT_END,
};

enum outcome {
    GOES_ON,
    ENDS,
    ENDS_WITH_INFERIOR, /* which has exited, or has had the terminal's Ctrl-C as we have */
};

static uint32_t stack_bytes_for(enum st_unwinding unwinding)
{
    static const uint32_t sizes[] = {
        [ST_UNWIND_AUTO] = 32 * ST_KIB, [ST_UNWIND_FP] = 0, [ST_UNWIND_DWARF] = 64 * ST_KIB};
    return st_sampled_arch() ? sizes[unwinding] : 0;
}

static bool catch_signals(struct st_profile_session *session, struct st_error *err)
{
    sigset_t signals;
    st_ending_signals(&signals);
    sigaddset(&signals, SIGPIPE);
    session->signal_fd = st_catch_signals(&signals, err);
    return session->signal_fd >= 0;
}

static void wait_for(struct st_profile_session *session, int fd)
{
    st_vec_add(&session->waits, (struct pollfd){fd, POLLIN});
}

static void list_waits(struct st_profile_session *session)
{
    const struct st_sampler *sampler = &session->sampler;
    wait_for(session, session->signal_fd);
    wait_for(session, session->inferior.end_fd);
    wait_for(session, session->recorder.generators.watcher);
    if (sampler->bpf) {
        wait_for(session, st_bpf_fd(sampler->bpf));
    }
    ST_VEC_EACH (ring, &sampler->perf.rings) {
        wait_for(session, ring->fd);
    }
}

/* The command is forked first, so that it inherits none of what we set up for ourselves. */
static bool start(struct st_profile_session *session, struct st_error *err)
{
    const struct st_profile_session_options *options = session->options;
    struct st_inferior *inferior = &session->inferior;
    bool ok = options->command
                  ? st_inferior_fork(inferior, options->command,
                                     options->diverts_output ? ST_INFERIOR_DIVERTED : 0, err)
                  : st_inferior_find(inferior, options->pid, err);
    return ok && catch_signals(session, err) &&
           st_sampler_start(&session->sampler, options->backend, inferior, err) &&
           (!options->command || st_inferior_release(inferior, err));
}

static uint64_t round_ms(const struct st_profile_session *session)
{
    const struct st_recorder *recorder = &session->recorder;
    uint64_t active_ns = st_max(recorder->tasks.exec_ns, recorder->generators.active_ns);
    bool is_brisk =
        st_event_clock_ns() - active_ns < BRISK_NS || session->sampler.newcomers.count > 0;
    return is_brisk ? BRISK_ROUND_MS : ROUND_MS;
}

static enum outcome wait_a_round(struct st_profile_session *session, uint64_t deadline_ns)
{
    uint64_t now = st_clock_ns(CLOCK_MONOTONIC);
    if (now >= deadline_ns) {
        return ENDS;
    }
    struct pollfd *waits = session->waits.items;
    poll(waits, session->waits.count,
         (int)st_min((deadline_ns - now) / ST_NS_PER_MS + 1, round_ms(session)));

    struct signalfd_siginfo signal;
    if (waits[WAIT_SIGNAL].revents && read(session->signal_fd, &signal, sizeof signal) > 0) {
        return signal.ssi_code == SI_KERNEL ? ENDS_WITH_INFERIOR : ENDS;
    }
    return waits[WAIT_END].revents ? ENDS_WITH_INFERIOR : GOES_ON;
}

static void take_events(struct st_profile_session *session, bool is_last)
{
    struct st_recorder *recorder = &session->recorder;
    if (is_last) {
        st_sampler_finish(&session->sampler);
    } else {
        st_sampler_read(&session->sampler);
    }
    if (recorder->has_kernel_frames) {
        st_namer_expect_kernel(&session->namer);
    }
    st_generators_refresh(&recorder->generators);
}

static bool name_new_locations(struct st_profile_session *session, struct st_error *err)
{
    const struct st_profile_session_options *options = session->options;
    st_name_locations(&session->namer);
    if (options->symbolizes) {
        st_generators_name(&session->recorder.generators);
    }
    return !options->stream || st_sample_stream_flush(options->stream, &session->profile, err);
}

static bool sample(struct st_profile_session *session, struct st_error *err)
{
    uint64_t duration_ns = session->options->duration_ns;
    uint64_t started = st_clock_ns(CLOCK_MONOTONIC);
    uint64_t swept = started;
    session->profile.start_ns = st_clock_ns(CLOCK_REALTIME);
    list_waits(session);

    bool ok = true;
    enum outcome outcome = GOES_ON;
    while (ok && outcome == GOES_ON) {
        outcome = wait_a_round(session, duration_ns ? started + duration_ns : UINT64_MAX);
        uint64_t now = st_clock_ns(CLOCK_MONOTONIC);
        session->profile.duration_ns = now - started;
        take_events(session, outcome != GOES_ON);

        /* Names wait for the end, unless the samples are printed as they come. */
        ok = outcome != GOES_ON || !session->options->stream || name_new_locations(session, err);
        if (ok && outcome == GOES_ON && now - swept >= SWEEP_NS) {
            st_tasks_sweep(&session->recorder.tasks);
            swept = st_clock_ns(CLOCK_MONOTONIC);
        }
    }
    if (outcome != ENDS_WITH_INFERIOR) {
        st_inferior_terminate(&session->inferior);
    }
    session->profile.lost = session->sampler.lost;
    return ok;
}

/* A runtime may write its perf map only as it exits, which a command of ours is about to do. */
static bool finish(struct st_profile_session *session, struct st_error *err)
{
    bool symbolizes = session->options->symbolizes;
    struct st_generators *generators = &session->recorder.generators;
    if (symbolizes && st_generators_await_names(generators)) {
        st_inferior_await(&session->inferior);
    }
    st_generators_refresh(generators);
    bool ok = name_new_locations(session, err);
    st_note_gaps(&session->recorder, &session->sampler, symbolizes);
    return ok;
}

bool st_profile_session_run(struct st_profile_session *session, struct symtrail *symbolizer,
                            const struct st_profile_session_options *options, struct st_error *err)
{
    *session = (struct st_profile_session){
        .options = options,
        .sampling = {options->frequency, stack_bytes_for(options->unwinding)},
        .sampler = {.sampling = &session->sampling,
                    .tasks = &session->recorder.tasks,
                    .listener = st_recorder_listener(&session->recorder),
                    .warner = &symbolizer->settings.warner},
        .signal_fd = -1,
    };
    st_profile_init(&session->profile);
    session->profile.period_ns = st_period_ns(&session->sampling);
    st_recorder_init(&session->recorder, symbolizer, &session->profile, options->stream,
                     &session->sampling);
    st_namer_init(&session->namer, symbolizer, &session->profile, &session->recorder.segments,
                  options->symbolizes);

    return start(session, err) && sample(session, err) && finish(session, err);
}

int st_profile_session_close(struct st_profile_session *session)
{
    st_sampler_close(&session->sampler);
    st_namer_free(&session->namer);
    st_recorder_free(&session->recorder);
    st_profile_free(&session->profile);
    st_vec_free(&session->waits);
    if (session->signal_fd >= 0) {
        close(session->signal_fd);
    }
    return st_inferior_close(&session->inferior);
}
