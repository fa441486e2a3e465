#include "tools/crash/log/thread_root.h"
#include "tools/crash/file_names.h"
#include "tools/crash/log/pattern.h"

#define LEAST_DISTANCE_TO_CLONE (256 * ST_KIB)
#define TRAMPOLINE_ALIGNMENT 16

/* A frame, by the number of frames that follow it. */
struct outer_frame {
    const char *function;
    bool is_in_libc;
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
        .function = raw->symbol ? raw->symbol->chars : frame->result.frame.function,
        .is_in_libc = raw->file && st_is_libc(raw->file->path),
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
           !callee.function && last.is_in_libc && callee.is_in_libc &&
           !frame_from_end(parsed, 2).is_in_libc;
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
    if (parsed->crash.threads.count == 0) {
        return false;
    }

    struct outer_frame last = frame_from_end(parsed, 0);
    struct outer_frame callee = frame_from_end(parsed, 1);
    return st_is_listed(last.function, roots) || st_is_listed(callee.function, before_roots) ||
           (st_is_listed(last.function, in_libc) && last.is_in_libc) ||
           is_unnamed_clone(parsed, last, callee);
}
