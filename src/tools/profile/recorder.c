#include "tools/profile/recorder.h"

#include "tools/profile/gaps.h"

void st_recorder_init(struct st_recorder *recorder, struct symtrail *symbolizer,
                      struct st_profile *profile, struct st_sample_stream *stream,
                      const struct st_sampling *sampling)
{
    *recorder = (struct st_recorder){
        .tasks = {&recorder->segments, &recorder->generators},
        .profile = profile,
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
    st_vec_free(&recorder->user.sites);
    st_vec_free(&recorder->locations);
    st_vec_free(&recorder->sites);
}

static bool add_frame(struct st_recorder *recorder, uint64_t site, uint32_t location)
{
    return location != ST_PROFILE_NONE && st_vec_push(&recorder->locations, location) &&
           st_vec_push(&recorder->sites, site);
}

/* They get their mapping with their names. */
static bool add_kernel_frames(struct st_recorder *recorder, const struct st_sample *sample)
{
    bool ok = true;
    recorder->has_kernel_frames |= sample->kernel_depth > 0;
    for (size_t i = 0; ok && i < sample->kernel_depth; i++) {
        uint64_t site = sample->kernel[i] - (i > 0);
        ok = add_frame(recorder, site,
                       st_profile_add_location(recorder->profile, ST_PROFILE_NONE, site, true));
    }
    return ok;
}

static uint32_t user_location(struct st_recorder *recorder, const struct st_sample *sample,
                              struct st_task *process, const uint64_t *site)
{
    const struct st_code_mapping *code = st_task_code_at(process, *site);
    if (!code) {
        return st_profile_add_location(recorder->profile, ST_PROFILE_NONE, *site, false);
    }
    struct st_segment *segment = code->segment;
    if (!st_segment_use(&recorder->segments, segment)) {
        return ST_PROFILE_NONE;
    }
    if (!segment->is_generated) {
        return st_profile_add_location(recorder->profile, segment->mapping, *site + code->shift,
                                       false);
    }

    struct st_generated_frame frame = {
        .generator = st_tasks_generator(&recorder->tasks, process),
        .time_ns = sample->time_ns,
        .runtime_addr = *site,
        .location = {.runtime_addr = *site + code->shift, .mapping = segment->mapping},
        .is_innermost = site == recorder->user.sites.items,
    };
    return frame.generator ? st_generators_locate(&recorder->generators, &frame) : ST_PROFILE_NONE;
}

static bool mark_cut(struct st_recorder *recorder, enum st_cut cut)
{
    recorder->cuts[cut]++;
    return cut == ST_CUT_NONE ||
           add_frame(recorder, 0, st_profile_add_mark(recorder->profile, st_reason_of_cut(cut)));
}

static bool add_user_frames(struct st_recorder *recorder, const struct st_sample *sample,
                            struct st_task *process)
{
    bool is_known = sample->user_depth > 0 && st_task_code_at(process, sample->user[0]);
    process->is_starting &= !is_known && sample->kernel_depth > 0;
    if (sample->user_depth > 0 && !is_known && !process->is_starting &&
        !st_tasks_look_for(&recorder->tasks, process, sample->user[0], sample->time_ns)) {
        return false;
    }

    bool ok = st_find_user_frames(sample, process, recorder->sampling, &recorder->user);
    ST_VEC_EACH (site, &recorder->user.sites) {
        ok = ok && add_frame(recorder, *site, user_location(recorder, sample, process, site));
    }
    return ok && mark_cut(recorder, recorder->user.cut);
}

static bool take_sample(void *context, const struct st_sample *sample)
{
    /* Number 0 is the idle task, and -1 is one that has been waited for. */
    if ((int32_t)sample->pid <= 0 || (int32_t)sample->tid <= 0) {
        return true;
    }
    struct st_recorder *recorder = context;
    struct st_task *process = st_tasks_get(&recorder->tasks, sample->pid, sample->pid);
    const struct st_task *thread = st_tasks_get(&recorder->tasks, sample->pid, sample->tid);
    if (!process || !thread || process->awaits_exec) {
        return process && thread;
    }

    recorder->locations.count = recorder->sites.count = 0;
    if (!add_kernel_frames(recorder, sample) ||
        !(sample->is_kernel_cut ? mark_cut(recorder, ST_CUT_KERNEL)
                                : add_user_frames(recorder, sample, process))) {
        return false;
    }
    struct st_profile_stack stack = {
        .locations = recorder->locations.items,
        .depth = (uint32_t)recorder->locations.count,
        .pid = sample->pid,
        .command = thread->name[0] ? thread->name : "[unknown]",
        .count = 1,
    };
    return recorder->stream
               ? st_sample_stream_add(recorder->stream, sample, &stack, recorder->sites.items)
               : st_profile_add_stack(recorder->profile, &stack);
}

static bool take_change(void *context, const struct st_change *change)
{
    struct st_recorder *recorder = context;
    bool is_visible = change->kind == ST_CHANGE_LOST || (int32_t)change->pid > 0;
    return !is_visible || st_tasks_apply(&recorder->tasks, change);
}

struct st_listener st_recorder_listener(struct st_recorder *recorder)
{
    return (struct st_listener){take_sample, take_change, recorder};
}
