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
#define POLLING_ROUND_MS ((uint64_t)1)
#define BRISK_NS (250 * ST_NS_PER_MS) /* for how long after an exec or a new line */
#define SWEEP_NS ST_NS_PER_SECOND

/* In `waits`, the ends of the inferiors follow. */
enum {
    WAIT_SIGNAL,
    WAIT_FIRST_END,
};

enum outcome {
    GOES_ON,
    ENDS,
    ENDS_WITH_SUBJECTS, /* which have exited, or have had the terminal's Ctrl-C as we have */
};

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
    ST_VEC_EACH (inferior, &session->subjects.inferiors) {
        wait_for(session, inferior->end_fd);
    }
    wait_for(session, session->recorder.generators.watcher);
    if (sampler->bpf) {
        wait_for(session, st_bpf_doorbell(sampler->bpf));
    }
    ST_VEC_EACH (ring, &sampler->perf.rings) {
        wait_for(session, ring->fd);
    }
}

static void begin_part(struct st_profile_session *session, uint64_t start_ns)
{
    session->recorder.start_ns = start_ns;
    session->profile.start_ns = st_real_time_of_event(start_ns);
}

/* The command is forked first, so that it inherits none of what we set up for ourselves. */
static bool start(struct st_profile_session *session, struct st_error *err)
{
    const struct st_profile_session_options *options = session->options;
    if (!st_subjects_open(&session->subjects, &options->subjects, err) ||
        !catch_signals(session, err) ||
        !st_sampler_start(&session->sampler, options->backend, err)) {
        return false;
    }
    session->recorder.first_ns = session->swept_ns = session->sampler.start_ns;
    begin_part(session, session->sampler.start_ns);
    list_waits(session);

    struct st_inferior *command = st_subjects_command(&session->subjects);
    if (command && !st_inferior_release(command, err)) {
        return false;
    }
    ST_VEC_EACH (inferior, &session->subjects.inferiors) {
        if (options->on_start) {
            options->on_start(options->context, inferior->pid);
        }
    }
    return true;
}

static uint64_t round_ms(const struct st_profile_session *session)
{
    const struct st_recorder *recorder = &session->recorder;
    if (st_sampler_polls_waits(&session->sampler)) {
        return POLLING_ROUND_MS;
    }
    uint64_t active_ns = st_max(recorder->tasks.exec_ns, recorder->generators.active_ns);
    bool is_brisk =
        st_event_clock_ns() - active_ns < BRISK_NS || session->sampler.watcher.newcomers.count > 0;
    return is_brisk ? BRISK_ROUND_MS : ROUND_MS;
}

/* An end that has come is taken out of the next polls. */
static bool have_subjects_ended(struct st_profile_session *session)
{
    size_t count = session->subjects.inferiors.count;
    size_t ended = 0;
    for (size_t i = 0; i < count; i++) {
        struct pollfd *end = &session->waits.items[WAIT_FIRST_END + i];
        end->fd = end->revents ? -1 : end->fd;
        ended += end->fd < 0;
    }
    uint32_t tid = session->options->subjects.tid;
    return (count > 0 && ended == count) || (tid && st_task_is_gone(tid));
}

/* When a time that counts from `start_ns` is up; never if it is 0. */
static uint64_t due_ns(uint64_t start_ns, uint64_t length_ns)
{
    return length_ns ? start_ns + length_ns : UINT64_MAX;
}

static uint64_t end_of_part(const struct st_profile_session *session)
{
    return due_ns(session->recorder.start_ns, session->options->rotation_ns);
}

static enum outcome wait_a_round(struct st_profile_session *session)
{
    uint64_t end_ns = due_ns(session->sampler.start_ns, session->options->duration_ns);
    uint64_t deadline_ns = st_min(end_ns, end_of_part(session));
    uint64_t left_ns = deadline_ns - st_min(st_event_clock_ns(), deadline_ns);
    struct pollfd *waits = session->waits.items;
    poll(waits, session->waits.count, (int)st_min(left_ns / ST_NS_PER_MS + 1, round_ms(session)));

    struct signalfd_siginfo signal;
    if (waits[WAIT_SIGNAL].revents && read(session->signal_fd, &signal, sizeof signal) > 0) {
        return signal.ssi_code == SI_KERNEL ? ENDS_WITH_SUBJECTS : ENDS;
    }
    if (have_subjects_ended(session)) {
        return ENDS_WITH_SUBJECTS;
    }
    return st_event_clock_ns() >= end_ns ? ENDS : GOES_ON;
}

static void take_events(struct st_profile_session *session, void (*take)(struct st_sampler *))
{
    struct st_recorder *recorder = &session->recorder;
    uint64_t before_ns = st_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    take(&session->sampler);
    session->costs.reading_ns += st_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;

    if (session->sampler.bpf && recorder->cuts[ST_CUT_GUESS] > session->wrong_guesses) {
        st_bpf_copy_more(session->sampler.bpf);
    }
    session->wrong_guesses = recorder->cuts[ST_CUT_GUESS];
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

static bool complete_part(struct st_profile_session *session, uint64_t end_ns, struct st_error *err)
{
    const struct st_losses *losses = &session->sampler.losses;
    struct st_profile *profile = &session->profile;
    st_sampler_count_losses(&session->sampler);
    profile->duration_ns = end_ns - session->recorder.start_ns;
    session->costs.memory += st_profile_memory(profile);
    profile->lost = losses->samples;
    profile->throttled = losses->is_too_fast ? losses->unsampled_ns / profile->period_ns : 0;

    bool ok = name_new_locations(session, err);
    st_note_gaps(&session->recorder, &session->sampler, session->options->symbolizes);
    return ok;
}

static bool rotate(struct st_profile_session *session, struct st_error *err)
{
    const struct st_profile_session_options *options = session->options;
    uint64_t end_ns = st_event_clock_ns();
    take_events(session, st_sampler_settle);
    if (!complete_part(session, end_ns, err) ||
        !options->write_part(options->part_context, &session->profile, err)) {
        return false;
    }
    st_recorder_restart(&session->recorder, end_ns);
    begin_part(session, end_ns);
    return true;
}

/* Names wait for the end, unless the samples are printed as they come. */
static bool take_a_round(struct st_profile_session *session, struct st_error *err)
{
    const struct st_sample_stream *stream = session->options->stream;
    uint64_t now = st_event_clock_ns();
    bool sweeps = now - session->swept_ns >= SWEEP_NS;
    take_events(session, sweeps && stream ? st_sampler_settle : st_sampler_read);
    if (sweeps) {
        st_tasks_sweep(&session->recorder.tasks);
        st_sampler_sweep(&session->sampler);
        session->swept_ns = st_event_clock_ns();
    }
    if (now >= end_of_part(session)) {
        return rotate(session, err);
    }
    return !stream || name_new_locations(session, err);
}

static bool sample(struct st_profile_session *session, struct st_error *err)
{
    bool ok = true;
    enum outcome outcome = GOES_ON;
    while (ok && (outcome = wait_a_round(session)) == GOES_ON) {
        ok = take_a_round(session, err);
    }
    session->recorder.last_ns = st_event_clock_ns();
    take_events(session, st_sampler_finish);
    session->costs.reading_ns += session->sampler.readers.helper_ns;
    session->costs.samples = session->recorder.heard;
    session->costs.bytes = st_sampler_bytes(&session->sampler);

    struct st_inferior *command = st_subjects_command(&session->subjects);
    if (command && outcome != ENDS_WITH_SUBJECTS) {
        st_inferior_terminate(command);
    }
    return ok;
}

/* A runtime may write its perf map only as it exits, which a command of ours is about to do. */
static bool finish(struct st_profile_session *session, struct st_error *err)
{
    struct st_generators *generators = &session->recorder.generators;
    struct st_inferior *command = st_subjects_command(&session->subjects);
    if (command && session->options->symbolizes && st_generators_await_names(generators)) {
        st_inferior_await(command);
    }
    st_generators_refresh(generators);
    return complete_part(session, session->recorder.last_ns, err);
}

bool st_profile_session_run(struct st_profile_session *session, struct symtrail *symbolizer,
                            const struct st_profile_session_options *options, struct st_error *err)
{
    *session = (struct st_profile_session){
        .options = options,
        .sampling = {.frequency = options->frequency,
                     .unwinding = options->unwinding,
                     .is_wall = options->is_wall},
        .sampler = {.sampling = &session->sampling,
                    .subjects = &session->subjects,
                    .tasks = &session->recorder.tasks,
                    .listener = st_recorder_listener(&session->recorder),
                    .warner = &symbolizer->settings.warner,
                    .jobs = symbolizer->settings.jobs},
        .signal_fd = -1,
    };
    st_profile_init(&session->profile);
    session->profile.period_ns = st_period_ns(&session->sampling);
    session->profile.is_wall = options->is_wall;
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
    return st_subjects_close(&session->subjects);
}
