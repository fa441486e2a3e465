#include "tools/crash/model.h"

#include "target/target.h"

#define LONGEST_PERIOD 32
#define SHORTEST_FOLD 500

void st_crash_init(struct st_crash *crash, const char *input, const char *format)
{
    *crash = (struct st_crash){.input = input, .format = format};
    st_arena_init(&crash->arena);
}

void st_crash_free(struct st_crash *crash)
{
    st_target_close(crash->target);
    st_vec_free(&crash->threads);
    st_vec_free(&crash->frames);
    st_vec_free(&crash->modules);
    st_vec_free(&crash->findings);
    st_arena_free(&crash->arena);
}

struct st_crash_thread *st_crash_add_thread(struct st_crash *crash)
{
    st_vec_add(&crash->threads, (struct st_crash_thread){.first_frame = crash->frames.count});
    return st_vec_last(&crash->threads);
}

struct st_crash_frame *st_crash_add_frame(struct st_crash *crash)
{
    st_vec_add(&crash->frames, (struct st_crash_frame){0});
    st_vec_last(&crash->threads)->frame_count++;
    return st_vec_last(&crash->frames);
}

const char *st_crash_problem_of(const struct st_crash *crash, const struct st_crash_frame *frame)
{
    const char *problem = NULL;
    ST_VEC_EACH (module, &crash->modules) {
        if (module->path == frame->result.module) {
            return module->problem;
        }
        if (frame->result.module && strcmp(module->path, frame->result.module) == 0) {
            problem = module->problem;
        }
    }
    return problem;
}

const struct st_crash_thread *st_crash_primary_thread(const struct st_crash *crash)
{
    ST_VEC_EACH (thread, &crash->threads) {
        if (thread->crashed) {
            return thread;
        }
    }
    return crash->threads.count ? crash->threads.items : NULL;
}

const struct st_crash_thread *st_crash_thread_at(const struct st_crash *crash,
                                                 const struct st_crash_thread *primary,
                                                 size_t position)
{
    if (position == 0) {
        return primary;
    }
    const struct st_crash_thread *thread = &crash->threads.items[position];
    return thread <= primary ? thread - 1 : thread;
}

struct st_repeat st_crash_repeat_at(const struct st_crash *crash,
                                    const struct st_crash_thread *thread, size_t index)
{
    const struct st_crash_frame *frames = st_crash_frames(crash, thread) + index;
    size_t left = thread->frame_count - index;
    for (size_t period = 1; left >= SHORTEST_FOLD && period <= st_min(index, LONGEST_PERIOD);
         period++) {
        const struct st_crash_frame *earlier = frames - period;
        size_t length = 0;
        while (length < left && frames[length].address == earlier[length].address &&
               frames[length].address != 0) {
            length++;
        }
        if (length >= SHORTEST_FOLD) {
            return (struct st_repeat){length - length % period, period};
        }
    }
    return (struct st_repeat){0};
}
