#include "profile/recorder.h"

#include "elf/notes.h"
#include "live/host.h"
#include "target/sysfs.h"

void st_recorder_init(struct st_recorder *recorder, struct symtrail *symbolizer,
                      struct st_profile *profile, struct st_sample_stream *stream,
                      uint32_t stack_bytes)
{
    *recorder = (struct st_recorder){
        .tasks = {.segments = &recorder->segments},
        .profile = profile,
        .stream = stream,
        .stack_bytes = stack_bytes,
        .kernel_mapping = ST_PROFILE_NONE,
    };
    st_segments_init(&recorder->segments, symbolizer, profile);
}

void st_recorder_free(struct st_recorder *recorder)
{
    st_tasks_free(&recorder->tasks);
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

/* pprof knows the kernel by this name, which says what symbol the mapping starts at. */
static bool add_kernel_mapping(struct st_recorder *recorder)
{
    struct st_build_id id;
    char text[ST_BUILD_ID_TEXT_SIZE];
    st_sysfs_build_id((struct st_slice){0}, &id);
    struct st_profile_mapping mapping = {
        .start = st_kernel_start(),
        .end = UINT64_MAX,
        .path = "[kernel.kallsyms]_stext",
        .build_id = id.size ? st_build_id_format(&id, text) : NULL,
    };
    recorder->kernel_mapping = st_profile_add_mapping(recorder->profile, &mapping);
    return recorder->kernel_mapping != ST_PROFILE_NONE;
}

/* On AArch64 and RISC-V, modules and BPF programs lie below the kernel, and outside its mapping. */
static uint32_t kernel_location(struct st_recorder *recorder, uint64_t site)
{
    uint32_t mapping = recorder->kernel_mapping;
    bool is_inside = site >= recorder->profile->mappings.items[mapping].start;
    return st_profile_add_location(recorder->profile, is_inside ? mapping : ST_PROFILE_NONE, site,
                                   true);
}

static bool add_kernel_frames(struct st_recorder *recorder, const struct st_sample *sample)
{
    bool ok = sample->kernel_depth == 0 || recorder->kernel_mapping != ST_PROFILE_NONE ||
              add_kernel_mapping(recorder);
    for (size_t i = 0; ok && i < sample->kernel_depth; i++) {
        uint64_t site = sample->kernel[i] - (i > 0);
        ok = add_frame(recorder, site, kernel_location(recorder, site));
    }
    return ok;
}

static uint32_t user_location(struct st_recorder *recorder, const struct st_task *process,
                              uint64_t site)
{
    const struct st_code_mapping *code = st_task_code_at(process, site);
    if (!code) {
        return st_profile_add_location(recorder->profile, ST_PROFILE_NONE, site, false);
    }
    if (!st_segment_use(&recorder->segments, code->segment)) {
        return ST_PROFILE_NONE;
    }
    return st_profile_add_location(recorder->profile, code->segment->mapping, site + code->shift,
                                   false);
}

static bool add_user_frames(struct st_recorder *recorder, const struct st_sample *sample,
                            const struct st_task *process)
{
    bool ok = st_find_user_frames(sample, process, recorder->stack_bytes, &recorder->user);
    recorder->cut_short += recorder->user.is_cut_short;
    ST_VEC_EACH (site, &recorder->user.sites) {
        ok = ok && add_frame(recorder, *site, user_location(recorder, process, *site));
    }
    return ok;
}

static bool take_sample(void *context, const struct st_sample *sample)
{
    /* Number 0 is the idle task, and -1 is one that has been waited for. */
    if ((int32_t)sample->pid <= 0 || (int32_t)sample->tid <= 0) {
        return true;
    }
    struct st_recorder *recorder = context;
    const struct st_task *process = st_tasks_get(&recorder->tasks, sample->pid, sample->pid);
    const struct st_task *thread = st_tasks_get(&recorder->tasks, sample->pid, sample->tid);
    if (!process || !thread || process->awaits_exec) {
        return process && thread;
    }

    recorder->locations.count = recorder->sites.count = 0;
    if (!add_kernel_frames(recorder, sample) || !add_user_frames(recorder, sample, process)) {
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
