#include "tools/crash/thread_root.h"

#include "tools/crash/machinery.h"

#define LEAST_DISTANCE_TO_CLONE (256 * ST_KIB)
#define TRAMPOLINE_ALIGNMENT 16

/* A frame, by the number of frames that follow it. */
struct place {
    const char *function;
    const char *file;
    uint64_t address;
};

static struct place place_from_end(const struct st_parsed_crash *evidence, size_t distance)
{
    if (distance >= st_vec_last(&evidence->crash.threads)->frame_count) {
        return (struct place){0};
    }
    size_t index = evidence->clues.count - 1 - distance;
    const struct st_crash_frame *frame = &evidence->crash.frames.items[index];
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    return (struct place){
        .function = clue->symbol ? clue->symbol : frame->result.frame.function,
        .file = clue->image ? evidence->images.items[clue->image - 1].path : NULL,
        .address = frame->address,
    };
}

/*
 * Since 2.34, glibc exports neither start_thread nor clone3, which lies far beyond it. The only
 * other such pair is a signal's return, which is aligned or not in libc on 64-bit machines.
 */
static bool is_unnamed_clone(const struct st_parsed_crash *evidence, struct place last,
                             struct place callee)
{
    return callee.address > UINT32_MAX && callee.address % TRAMPOLINE_ALIGNMENT != 0 &&
           last.address > callee.address + LEAST_DISTANCE_TO_CLONE && !last.function &&
           !callee.function && st_is_libc(last.file) && st_is_libc(callee.file) &&
           !st_is_libc(place_from_end(evidence, 2).file);
}

bool st_reaches_thread_root(const struct st_parsed_crash *evidence)
{
    static const char *const roots[] = {
        "_start",       "__start_thread",   "__libc_init",
        "__clone",      "__clone3",         "clone3",
        "thread_start", "ret_from_fork",    "entry_SYSCALL_64*",
        "el0t_64_sync", "ret_fast_syscall", NULL,
    };
    static const char *const before_roots[] = {"__libc_start_main*", NULL};
    static const char *const in_libc[] = {"clone", NULL};
    if (evidence->crash.threads.count == 0 || evidence->crash.failed) {
        return false;
    }

    struct place last = place_from_end(evidence, 0);
    struct place callee = place_from_end(evidence, 1);
    return st_is_listed(last.function, roots) || st_is_listed(callee.function, before_roots) ||
           (st_is_listed(last.function, in_libc) && st_is_libc(last.file)) ||
           is_unnamed_clone(evidence, last, callee);
}
