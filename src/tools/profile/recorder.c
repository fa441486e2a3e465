#include "tools/profile/recorder.h"

#include "base/must.h"
#include "procfs/host.h"
#include "tools/profile/gaps.h"

void st_recorder_init(struct st_recorder *recorder, struct symtrail *symbolizer,
                      struct st_profile *profile, struct st_sample_stream *stream,
                      const struct st_sampling *sampling)
{
    *recorder = (struct st_recorder){
        .tasks = {&recorder->segments, &recorder->generators},
        .profile = profile,
        .start_ns = st_event_clock_ns(),
        .stream = stream,
        .sampling = sampling,
    };
    st_generators_init(&recorder->generators, profile, &symbolizer->settings.warner);
    st_segments_init(&recorder->segments, symbolizer, profile);
}

void st_recorder_free(struct st_recorder *recorder)
{
    st_tasks_free(&recorder->tasks);
    st_generators_free(&recorder->generators);
    st_segments_free(&recorder->segments);
    st_vec_free(&recorder->user.pcs);
    st_vec_free(&recorder->locations);
    st_vec_free(&recorder->pcs);
}

static void add_frame(struct st_recorder *recorder, uint64_t pc, uint32_t location)
{
    st_vec_add(&recorder->locations, location);
    st_vec_add(&recorder->pcs, pc);
}

/* They get their mapping with their names. */
static void add_kernel_frames(struct st_recorder *recorder, const struct st_sample *sample)
{
    recorder->has_kernel_frames |= sample->kernel_depth > 0;
    for (size_t i = 0; i < sample->kernel_depth; i++) {
        uint64_t pc = sample->kernel[i] - (i > 0);
        add_frame(recorder, pc,
                  st_profile_add_location(recorder->profile, ST_PROFILE_NONE, pc, true));
    }
}

static uint32_t user_location(struct st_recorder *recorder, const struct st_sample *sample,
                              struct st_task *process, const uint64_t *pc)
{
    const struct st_vma *code = st_vmas_find(&process->code, *pc);
    if (!code) {
        return st_profile_add_location(recorder->profile, ST_PROFILE_NONE, *pc, false);
    }
    struct st_segment *segment = code->owner;
    uint64_t segment_addr = st_segment_addr(code, *pc);
    st_segment_use(&recorder->segments, segment);
    if (!segment->is_generated) {
        return st_profile_add_location(recorder->profile, segment->mapping, segment_addr, false);
    }

    struct st_generated_frame frame = {
        .generator = st_tasks_generator(&recorder->tasks, process),
        .time_ns = sample->time_ns,
        .runtime_addr = *pc,
        .location = {.runtime_addr = segment_addr, .mapping = segment->mapping},
        .is_innermost = pc == recorder->user.pcs.items,
    };
    return st_generators_locate(&recorder->generators, &frame);
}

static void mark_cut(struct st_recorder *recorder, enum st_cut cut)
{
    recorder->sample_count++;
    recorder->cuts[cut]++;
    if (cut != ST_CUT_NONE) {
        add_frame(recorder, 0, st_profile_add_mark(recorder->profile, st_reason_of_cut(cut)));
    }
}

static void add_user_frames(struct st_recorder *recorder, const struct st_sample *sample,
                            struct st_task *process)
{
    bool is_known = sample->user_depth > 0 && st_vmas_find(&process->code, sample->user[0]);
    process->is_starting &= !is_known && sample->kernel_depth > 0;
    if (sample->user_depth > 0 && !is_known && !process->is_starting) {
        st_tasks_look_for(&recorder->tasks, process, sample->user[0], sample->time_ns);
    }

    st_find_user_frames(sample, process, recorder->sampling, &recorder->user);
    ST_VEC_EACH (pc, &recorder->user.pcs) {
        add_frame(recorder, *pc, user_location(recorder, sample, process, pc));
    }
    mark_cut(recorder, recorder->user.cut);
}

static void take_sample(void *context, const struct st_sample *sample)
{
    /* Number 0 is the idle task, and -1 is one that has been waited for. */
    if ((int32_t)sample->pid <= 0 || (int32_t)sample->tid <= 0) {
        return;
    }
    struct st_recorder *recorder = context;
    struct st_task *process = st_tasks_get(&recorder->tasks, sample->pid, sample->pid);
    const struct st_task *thread = st_tasks_get(&recorder->tasks, sample->pid, sample->tid);
    if (process->awaits_exec) {
        return;
    }

    recorder->locations.count = recorder->pcs.count = 0;
    add_kernel_frames(recorder, sample);
    if (sample->is_kernel_cut) {
        mark_cut(recorder, ST_CUT_KERNEL);
    } else {
        add_user_frames(recorder, sample, process);
    }

    const char *name = thread->name[0] ? thread->name : "[unknown]";
    if (recorder->stream) {
        st_sample_stream_add(recorder->stream, sample, name, &recorder->locations,
                             recorder->pcs.items);
        return;
    }

    struct st_profile *profile = recorder->profile;
    struct st_profile_thread named = {sample->pid, sample->tid, name, process->name};
    struct st_profile_stack stack = {
        .count = 1,
        .call =
            st_profile_add_calls(profile, 0, recorder->locations.items, recorder->locations.count),
        .thread = st_profile_add_thread(profile, &named),
    };
    st_profile_add_sample(profile, stack,
                          sample->time_ns - st_min(sample->time_ns, recorder->start_ns));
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
