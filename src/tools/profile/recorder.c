#include "tools/profile/recorder.h"

#include "base/must.h"
#include "tools/profile/bpf/protocol.h"
#include "tools/profile/gaps.h"

/* A sample on its way into the profile. */
struct recording {
    struct st_recorder *recorder;
    const struct st_sample *sample;
    struct st_task *process;
    struct st_task *thread;
    enum st_cut cut;
    struct st_profile_stack stack;
};

void st_recorder_init(struct st_recorder *recorder, struct symtrail *symbolizer,
                      struct st_profile *profile, struct st_sample_stream *stream,
                      const struct st_sampling *sampling)
{
    bool is_replay = sampling->replay != NULL;
    *recorder = (struct st_recorder){
        .tasks = {&recorder->segments, &recorder->generators, is_replay},
        .profile = profile,
        .stream = stream,
        .sampling = sampling,
    };
    st_generators_init(&recorder->generators, profile, &symbolizer->settings.warner, is_replay);
    st_segments_init(&recorder->segments, symbolizer, profile, sampling->replay);
}

void st_recorder_free(struct st_recorder *recorder)
{
    st_tasks_free(&recorder->tasks);
    st_generators_free(&recorder->generators);
    st_segments_free(&recorder->segments);
    st_vec_free(&recorder->user.pcs);
    st_vec_free(&recorder->streamed);
}

void st_recorder_restart(struct st_recorder *recorder, uint64_t start_ns)
{
    st_profile_restart(recorder->profile);
    recorder->start_ns = start_ns;
    recorder->sample_count = 0;
    memset(recorder->cuts, 0, sizeof recorder->cuts);
    ST_VEC_EACH (version, &recorder->generators.versions) {
        version->self = 0;
    }
}

static uint64_t kernel_pc(const struct st_sample *sample, size_t depth)
{
    return sample->kernel[depth] - (depth > 0 || sample->kind != ST_SAMPLE_TICK);
}

/* They get their mapping with their names. */
static uint32_t kernel_location(struct st_recorder *recorder, uint64_t pc)
{
    recorder->has_kernel_frames = true;
    return st_profile_add_location(recorder->profile, ST_PROFILE_NONE, pc, true);
}

static struct st_recorded_frame user_frame(const struct recording *self, uint64_t pc,
                                           bool is_innermost)
{
    struct st_recorder *recorder = self->recorder;
    struct st_recorded_frame frame = {.pc = pc, .may_change = true};
    const struct st_vma *code = st_vmas_find(&self->process->code, pc);
    if (!code) {
        frame.location = st_profile_add_location(recorder->profile, ST_PROFILE_NONE, pc, false);
        return frame;
    }

    struct st_segment *segment = code->owner;
    uint64_t segment_addr = st_segment_addr(code, pc);
    st_segment_use(&recorder->segments, segment);
    if (!segment->is_generated) {
        frame.location =
            st_profile_add_location(recorder->profile, segment->mapping, segment_addr, false);
        frame.may_change = false;
        return frame;
    }

    struct st_generated_frame generated = {
        .generator = st_tasks_generator(&recorder->tasks, self->process),
        .time_ns = self->sample->time_ns,
        .runtime_addr = pc,
        .location = {.runtime_addr = segment_addr, .mapping = segment->mapping},
        .self = is_innermost && self->sample->kind == ST_SAMPLE_TICK ? self->stack.count : 0,
    };
    frame.location = st_generators_locate(&recorder->generators, &generated);
    return frame;
}

/* A stream needs no calls, and they would only pile up. */
static uint32_t add_call(const struct st_recorder *recorder, uint32_t caller, uint32_t location)
{
    return recorder->stream ? 0 : st_profile_add_call(recorder->profile, caller, location);
}

static uint32_t mark_of(const struct recording *self)
{
    return st_profile_add_mark(self->recorder->profile, st_reason_of_cut(self->cut));
}

/* Makes the thread's last stack this one, and returns its call. Most of the two is the same. */
static uint32_t add_user_calls(struct recording *self, const st_u64s *pcs)
{
    struct st_task_record *record = &self->thread->record;
    uint32_t root = self->cut ? add_call(self->recorder, 0, mark_of(self)) : 0;
    bool is_valid = record->code_version == self->process->code_version && record->root == root;
    size_t known = is_valid ? record->frames.count : 0;
    record->code_version = self->process->code_version;
    record->root = root;
    st_must(st_vec_extend(&record->frames, pcs->count));
    record->frames.count = pcs->count;

    /* The locations come first, since their lookups do not wait for each other as calls do. */
    struct st_recorded_frame *frames = record->frames.items;
    for (size_t i = 0; i < pcs->count; i++) {
        uint64_t pc = pcs->items[pcs->count - 1 - i];
        if (i >= known || frames[i].pc != pc || frames[i].may_change) {
            struct st_recorded_frame found = user_frame(self, pc, i + 1 == pcs->count);
            known = i < known && frames[i].location != found.location ? i : known;
            found.call = frames[i].call;
            frames[i] = found;
        }
    }
    for (size_t i = st_min(known, pcs->count); i < pcs->count; i++) {
        frames[i].call =
            add_call(self->recorder, i ? frames[i - 1].call : root, frames[i].location);
    }
    return pcs->count ? frames[pcs->count - 1].call : root;
}

static void forget_other_part(const struct st_recorder *recorder, struct st_task_record *record)
{
    if (record->restarts != recorder->profile->restarts) {
        record->restarts = recorder->profile->restarts;
        record->frames.count = 0;
        record->thread = 0;
        record->woken_ns = 0;
    }
}

static const char *name_of(const struct st_task *thread)
{
    return thread->name[0] ? thread->name : "[unknown]";
}

static void find_thread(struct recording *self)
{
    struct st_recorder *recorder = self->recorder;
    struct st_task *thread = self->thread;
    struct st_task_record *record = &thread->record;
    forget_other_part(recorder, record);
    if (!recorder->stream &&
        (!record->thread || record->names_version != recorder->tasks.names_version)) {
        struct st_profile_thread named = {self->sample->pid, thread->tid, name_of(thread),
                                          self->process->name};
        record->thread = st_profile_add_thread(recorder->profile, &named);
        record->names_version = recorder->tasks.names_version;
    }
    self->stack.thread = record->thread;
}

static void find_stack(struct recording *self)
{
    static const struct st_user_frames too_deep = {.cut = ST_CUT_KERNEL};
    struct st_recorder *recorder = self->recorder;
    const struct st_sample *sample = self->sample;
    const struct st_user_frames *user = sample->is_kernel_cut ? &too_deep : sample->frames;
    if (!user) {
        st_unwind_sample(&recorder->tasks, sample, recorder->sampling, &recorder->user);
        user = &recorder->user;
    }

    find_thread(self);
    self->cut = user->cut;
    uint32_t call = add_user_calls(self, &user->pcs);
    for (size_t i = sample->kernel_depth; i-- > 0;) {
        call = add_call(recorder, call, kernel_location(recorder, kernel_pc(sample, i)));
    }
    self->stack.call = call;
}

static void stream_sample(const struct recording *self, uint64_t time_ns)
{
    struct st_recorder *recorder = self->recorder;
    const struct st_sample *sample = self->sample;
    const struct st_task_record *record = &self->thread->record;
    recorder->streamed.count = 0;
    for (size_t i = 0; i < sample->kernel_depth; i++) {
        uint64_t pc = kernel_pc(sample, i);
        st_vec_add(&recorder->streamed,
                   (struct st_waiting_frame){pc, kernel_location(recorder, pc)});
    }
    for (size_t i = record->frames.count; i-- > 0;) {
        const struct st_recorded_frame *frame = &record->frames.items[i];
        st_vec_add(&recorder->streamed, (struct st_waiting_frame){frame->pc, frame->location});
    }
    if (self->cut) {
        st_vec_add(&recorder->streamed, (struct st_waiting_frame){0, mark_of(self)});
    }

    struct st_waiting_sample waiting = {
        .time_ns = time_ns,
        .count = self->stack.count,
        .state = self->stack.state,
        .pid = sample->pid,
        .tid = sample->tid,
        .cpu = sample->cpu,
        .kernel_depth = (uint32_t)sample->kernel_depth,
        .depth = (uint32_t)recorder->streamed.count,
    };
    const char *name = name_of(self->thread);
    memcpy(waiting.command, name, strnlen(name, sizeof waiting.command - 1));
    st_sample_stream_add(recorder->stream, &waiting, recorder->streamed.items);
}

static void add_count(struct recording *self, enum st_run_state state, uint64_t count,
                      uint64_t time_ns)
{
    struct st_recorder *recorder = self->recorder;
    self->stack.state = state;
    self->stack.count = count;
    recorder->sample_count += count;
    recorder->cuts[self->cut] += count;
    if (count && recorder->stream) {
        stream_sample(self, time_ns);
    } else if (count) {
        st_profile_add_sample(recorder->profile, self->stack,
                              time_ns - st_min(time_ns, recorder->start_ns));
    }
}

static uint64_t weight_of(const struct st_sample *sample)
{
    return st_max(sample->weight, 1);
}

static void take_tick(struct recording *self)
{
    self->stack.count = weight_of(self->sample);
    find_stack(self);
    add_count(self, ST_RUN_RUNNING, self->stack.count, self->sample->time_ns);
}

static uint64_t count_between(const struct recording *self, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t period_ns = st_period_ns(self->recorder->sampling);
    uint64_t ticks = st_wall_ticks(to_ns, period_ns) - st_wall_ticks(from_ns, period_ns);
    return ticks * weight_of(self->sample);
}

/* A part of the wait may have been reported while it was still open. */
static void take_wait(struct recording *self)
{
    struct st_recorder *recorder = self->recorder;
    const struct st_sample *sample = self->sample;
    struct st_task_record *record = &self->thread->record;
    uint64_t from_ns = st_max(sample->off_ns, st_max(record->counted_ns, recorder->first_ns));
    uint64_t to_ns = st_min(sample->time_ns, recorder->last_ns ? recorder->last_ns : UINT64_MAX);
    if (from_ns >= to_ns || count_between(self, from_ns, to_ns) == 0) {
        return;
    }
    record->counted_ns = to_ns;
    find_stack(self);

    uint64_t woken_ns = sample->woken_ns ? st_min(st_max(sample->woken_ns, from_ns), to_ns) : to_ns;
    add_count(self, ST_RUN_BLOCKED, count_between(self, from_ns, woken_ns), from_ns);
    if (self->stack.count && sample->woken_ns && sample->woken_ns == record->woken_ns) {
        struct st_profile_wakeup wakeup = {self->stack, record->waker_thread, record->waker_call};
        st_profile_add_wakeup(recorder->profile, &wakeup);
    }
    add_count(self, ST_RUN_RUNNABLE, count_between(self, woken_ns, to_ns), woken_ns);
}

/* The wait that it has ended comes next, once the woken thread has a processor. */
static void take_waker(struct recording *self)
{
    struct st_recorder *recorder = self->recorder;
    if (recorder->stream) {
        return;
    }
    find_stack(self);

    struct st_task_record *woken =
        &st_tasks_peek(&recorder->tasks, self->sample->woken_tid)->record;
    forget_other_part(recorder, woken);
    woken->woken_ns = self->sample->time_ns;
    woken->waker_thread = self->stack.thread;
    woken->waker_call = self->stack.call;
}

static void take_sample(void *context, const struct st_sample *sample)
{
    /* Number 0 is the idle task, and -1 is one that has been waited for. */
    if ((int32_t)sample->pid <= 0 || (int32_t)sample->tid <= 0) {
        return;
    }
    struct st_recorder *recorder = context;
    struct recording self = {
        .recorder = recorder,
        .sample = sample,
        .process = st_tasks_get(&recorder->tasks, sample->pid, sample->pid),
        .thread = st_tasks_get(&recorder->tasks, sample->pid, sample->tid),
    };
    if (self.process->awaits_exec) {
        return;
    }

    recorder->heard++;
    if (sample->kind == ST_SAMPLE_TICK) {
        take_tick(&self);
    } else if (sample->kind == ST_SAMPLE_WAIT) {
        take_wait(&self);
    } else if (sample->kind == ST_SAMPLE_WAKER) {
        take_waker(&self);
    }
}

static void take_change(void *context, const struct st_change *change)
{
    struct st_recorder *recorder = context;
    if (change->kind == ST_CHANGE_LOST || (int32_t)change->pid > 0) {
        st_tasks_apply(&recorder->tasks, change);
    }
}

struct st_listener st_recorder_listener(struct st_recorder *recorder)
{
    return (struct st_listener){take_sample, take_change, recorder};
}
