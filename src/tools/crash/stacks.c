#include "tools/crash/stacks.h"

#include <inttypes.h>

#include "module/build_check.h"
#include "rust/memory_cache.h"
#include "symbolize/process.h"
#include "target/core/core.h"
#include "tools/crash/cause/cause.h"
#include "tools/crash/threads.h"
#include "unwind/walk.h"

#define MOST_FRAMES_CHECKED 256

/* The main thread, then the others by their ids. */
static int compare_threads(const void *left, const void *right, void *pid)
{
    uint32_t a = (uint32_t)(((const struct st_crash_thread *)left)->tid - *(uint64_t *)pid);
    uint32_t b = (uint32_t)(((const struct st_crash_thread *)right)->tid - *(uint64_t *)pid);
    return st_compare(a, b);
}

/* For st_target_stop. One that shows only its pc and sp is blocked in the kernel. */
static void add_stopped_threads(void *context)
{
    struct st_thread_reader *reader = context;
    struct st_target *target = reader->crash->target;
    ST_CLEANUP(st_memory_cache_free) struct st_memory_cache memory;
    st_memory_cache_init(&memory, st_target_memory(target), ST_CACHED_PAGE);

    struct st_thread_stack stack = {.view = st_target_unwind_view(target)};
    stack.view.memory = (struct st_memory){.read = st_memory_cache_read, .context = &memory};
    ST_VEC_EACH (thread, &target->threads) {
        bool is_blocked = thread->registers.known == 1U << target->arch->sp;
        stack.thread = thread;
        stack.state = is_blocked ? ST_THREAD_BLOCKED : ST_THREAD_STOPPED;
        stack.view.signature_mask = thread->signature_mask;
        st_add_thread(reader, &stack);
    }
}

/* Sets *has_cycle to whether the threads seem to be in a deadlock. */
static bool finish_process(struct st_thread_reader *reader, bool *has_cycle, struct st_error *err)
{
    struct st_crash *crash = reader->crash;
    if (crash->threads.count == 0 || st_process_source_is_outdated(crash->target->source)) {
        return st_fail_as(err, ESRCH, "process %" PRIu64 ": it has ended, or run another program",
                          crash->pid);
    }

    qsort_r(crash->threads.items, crash->threads.count, sizeof *crash->threads.items,
            compare_threads, &crash->pid);
    crash->program = crash->threads.items[0].name;
    st_name_threads(reader);
    *has_cycle = st_find_lock_waits(crash, &reader->waits);
    return true;
}

/* The first reading has opened the files and read their debug data, so the second stop is short. */
bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err)
{
    struct st_target *target = st_target_open_process(symbolizer, pid, NULL, err);
    if (!target) {
        return false;
    }
    crash->target = target;
    crash->pid = target->pid;

    bool has_cycle;
    ST_CLEANUP(st_thread_reader_free) struct st_thread_reader reader;
    st_thread_reader_init(&reader, crash);
    if (!st_target_visit_stacks(target, st_add_thread, &reader, err) ||
        !finish_process(&reader, &has_cycle, err)) {
        return false;
    }
    if (!has_cycle && !crash->has_locals) {
        return true;
    }

    st_thread_reader_restart(&reader);
    return st_target_stop(target, add_stopped_threads, &reader, err) &&
           finish_process(&reader, &has_cycle, err);
}

/* Unwinds a thread, and checks its return addresses in a module. */
static void check_returns(struct st_build_check *check, struct st_target *target,
                          const struct st_thread *thread, const struct st_module *module)
{
    struct st_unwind_target view = st_target_unwind_view(target);
    view.checks_all_calls = false; /* to get past the first return address that follows no call */

    struct st_walk walk;
    st_walk_start(&walk, &view, &thread->registers);
    while (walk.frame_count < MOST_FRAMES_CHECKED && st_walk_next(&walk)) {
        uint64_t pc = walk.frame.registers.pc;
        const struct st_code_range *code = st_walk_find_code(&walk, pc - 1);
        struct st_call call;
        if (st_frame_lookup_pc(&walk.frame) == pc || !code || code->module != module) {
            continue;
        }
        uint64_t elf_addr = pc - code->bias;
        if (!st_walk_call_before(&walk, pc, &call) || call.is_call) {
            st_check_call(check);
        } else if (!walk.stop.reason) {
            st_check_stray(check, elf_addr, true);
        }
    }
    if (check->strays == 1) {
        st_check_call(check); /* one alone, as an overwritten stack has, is no majority */
    }
}

/* A return address that follows no call casts doubt on a file that no build id vouches for. */
static void check_stray(struct st_crash *crash, struct st_target *target,
                        const struct st_thread *thread, uint64_t return_addr)
{
    struct st_location place;
    if (!st_address_space_locate(target->space, return_addr - 1, &place) ||
        place.vma.file->mapping.build_id.size > 0) {
        return;
    }

    struct st_build_check check;
    struct st_error why;
    st_build_check_begin(&check, place.query.module);
    check_returns(&check, target, thread, place.query.module);
    if (st_build_verdict(&check, &why) != ST_FIT_REFUTED) {
        return;
    }

    const char *path = place.vma.file->path;
    ST_VEC_EACH (known, &crash->modules) {
        if (strcmp(known->path, path) == 0) {
            return;
        }
    }
    ST_VEC_EACH (frame, &crash->frames) {
        if (frame->result.module && strcmp(frame->result.module, path) == 0) {
            frame->result = (struct symtrail_result){.module = frame->result.module,
                                                     .elf_address = frame->result.elf_address,
                                                     .reason = SYMTRAIL_MODULE_MISMATCHED};
            frame->has_variables = false;
            frame->variable_count = 0;
        }
    }
    const char *problem = st_crash_string(crash, st_slice_of(why.message));
    st_vec_add(&crash->modules, (struct st_crash_module){.path = path, .problem = problem});
}

/* A file that has been refused proves no tail call. */
static void drop_refused_tail_calls(struct st_crash *crash)
{
    size_t kept = 0;
    ST_VEC_EACH (thread, &crash->threads) {
        const struct st_crash_frame *frames = st_crash_frames(crash, thread);
        thread->first_frame = kept;
        for (size_t i = 0; i < thread->frame_count; i++) {
            if (!frames[i].is_tail_call || frames[i].result.reason != SYMTRAIL_MODULE_MISMATCHED) {
                crash->frames.items[kept++] = frames[i];
            }
        }
        thread->frame_count = kept - thread->first_frame;
    }
    crash->frames.count = kept;
}

static void check_strays(struct st_crash *crash)
{
    size_t problem_count = crash->modules.count;
    for (size_t i = 0; i < crash->threads.count; i++) {
        uint64_t stray = crash->threads.items[i].stray_return;
        if (stray) {
            check_stray(crash, crash->target, &crash->target->threads.items[i], stray);
        }
    }
    if (crash->modules.count > problem_count) {
        drop_refused_tail_calls(crash);
    }
}

/* `target` may be NULL, with its error in err. */
static bool read_dump(struct symtrail *symbolizer, struct st_target *target, struct st_crash *crash,
                      struct st_error *err)
{
    if (!target) {
        return false;
    }
    const struct st_core *core = target->core;
    if (core->missing_size > 0) {
        st_warn(&symbolizer->settings.warner,
                "%s: truncated: its last %" PRIu64 " bytes are missing", crash->input,
                core->missing_size);
    }
    crash->target = target;
    crash->pid = target->pid;
    crash->program = target->program;
    crash->signal = core->signal.number;

    ST_CLEANUP(st_thread_reader_free) struct st_thread_reader reader;
    st_thread_reader_init(&reader, crash);
    if (!st_target_visit_stacks(target, st_add_thread, &reader, err)) {
        return false;
    }
    crash->threads.items[0].crashed = core->signal.number != 0;
    st_name_threads(&reader);
    check_strays(crash);
    st_explain_death(crash);
    st_find_lock_waits(crash, &reader.waits);
    return true;
}

bool st_crash_read_core(struct symtrail *symbolizer, const char *path, const char *exe,
                        struct st_crash *crash, struct st_error *err)
{
    return read_dump(symbolizer, st_target_open_core(symbolizer, path, exe, err), crash, err);
}

bool st_crash_read_minidump(struct symtrail *symbolizer, const char *path, const char *exe,
                            struct st_crash *crash, struct st_error *err)
{
    return read_dump(symbolizer, st_target_open_minidump(symbolizer, path, exe, err), crash, err);
}
