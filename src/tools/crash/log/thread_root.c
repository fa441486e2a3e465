#include "tools/crash/log/thread_root.h"

#include "tools/crash/group/frame_class.h"

#define LEAST_DISTANCE_TO_CLONE (256 * ST_KIB)
#define TRAMPOLINE_ALIGNMENT 16

/* A frame, by the number of frames that follow it. */
struct outer_frame {
    const char *function;
    const char *file;
    uint64_t address;
};

static struct outer_frame frame_from_end(const struct st_parsed_crash *parsed, size_t distance)
{
    if (distance >= st_vec_last(&parsed->crash.threads)->frame_count) {
        return (struct outer_frame){0};
    }
    size_t index = parsed->raw_frames.count - 1 - distance;
    const struct st_crash_frame *frame = &parsed->crash.frames.items[index];
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    return (struct outer_frame){
        .function = raw->symbol ? raw->symbol : frame->result.frame.function,
        .file = raw->file ? parsed->files.items[raw->file - 1].path : NULL,
        .address = frame->address,
    };
}

/*
 * Since 2.34, glibc exports neither start_thread nor clone3, which lies far beyond it. The only
 * other such pair is a signal's return, which is aligned or not in libc on 64-bit machines.
 */
static bool is_unnamed_clone(const struct st_parsed_crash *parsed, struct outer_frame last,
                             struct outer_frame callee)
{
    return callee.address > UINT32_MAX && callee.address % TRAMPOLINE_ALIGNMENT != 0 &&
           last.address > callee.address + LEAST_DISTANCE_TO_CLONE && !last.function &&
           !callee.function && st_is_libc(last.file) && st_is_libc(callee.file) &&
           !st_is_libc(frame_from_end(parsed, 2).file);
}

bool st_reaches_thread_root(const struct st_parsed_crash *parsed)
{
    static const char *const roots[] = {
        "_start",       "__start_thread",   "__libc_init",
        "__clone",      "__clone3",         "clone3",
        "thread_start", "ret_from_fork",    "entry_SYSCALL_64*",
        "el0t_64_sync", "ret_fast_syscall", NULL,
    };
    static const char *const before_roots[] = {"__libc_start_main*", NULL};
    static const char *const in_libc[] = {"clone", NULL};
    if (parsed->crash.threads.count == 0 || parsed->crash.failed) {
        return false;
    }

    struct outer_frame last = frame_from_end(parsed, 0);
    struct outer_frame callee = frame_from_end(parsed, 1);
    return st_is_listed(last.function, roots) || st_is_listed(callee.function, before_roots) ||
           (st_is_listed(last.function, in_libc) && st_is_libc(last.file)) ||
           is_unnamed_clone(parsed, last, callee);
}
