/*
 * A thread stands still only while its registers and the top of its stack are copied. Files are
 * opened and the copy is unwound after it has gone on. If a walk leads out of the copy, as on a
 * deep stack or a signal stack, that thread is paused once more and unwound in place.
 */
#include "tools/crash/process.h"

#include "symbolize/process.h"
#include "target/ptrace_stop.h"
#include "tools/crash/stacks.h"

#define RED_ZONE 128
#define MOST_COPIED (128 * ST_KIB)

struct stack_copy {
    bool is_taken;
    enum st_ptrace_outcome outcome;
    uint64_t start;
    st_bytes bytes;
};

struct snapshot {
    struct st_crash *crash;
    struct st_address_space *space;
    st_threads threads;
    struct stack_copy *copies; /* per thread */
    st_threads unfinished;
    uint64_t tid; /* of the thread that is being unwound */
};

static void copy_stack(void *context, struct st_thread *thread, enum st_ptrace_outcome outcome)
{
    struct snapshot *self = context;
    struct stack_copy *copy = &self->copies[thread - self->threads.items];
    uint64_t sp = thread->registers.values[st_arch_of(st_native_machine())->sp];
    struct st_vma stack = st_address_space_vma(self->space, sp);
    copy->is_taken = true;
    copy->outcome = outcome;
    copy->start = st_max(sp - RED_ZONE, stack.start);

    size_t size = stack.end > copy->start ? st_min(stack.end - copy->start, MOST_COPIED) : 0;
    if (st_vec_reserve(&copy->bytes, size)) {
        copy->bytes.count = st_copy_from_thread(thread->tid, copy->start, copy->bytes.items, size);
    }
}

/* Once a thread has gone on, only its code is still what it was. */
static enum st_memory_status read_code(void *context, uint64_t runtime_addr, void *to, size_t size)
{
    const struct snapshot *self = context;
    return (st_address_space_vma(self->space, runtime_addr).flags & ST_MAPPING_EXECUTE) &&
                   st_copy_from_thread(self->tid, runtime_addr, to, size) == size
               ? ST_MEMORY_READ
               : ST_MEMORY_NOT_SAVED;
}

static enum st_stop_reason add_thread(struct snapshot *self, const struct st_thread *thread,
                                      enum st_ptrace_outcome outcome, struct st_memory memory)
{
    struct st_crash *crash = self->crash;
    struct st_crash_thread *added = st_crash_begin_thread(crash, thread);
    if (!added) {
        return ST_STOP_OUT_OF_MEMORY;
    }
    if (outcome == ST_PTRACE_NO_ANSWER) {
        added->note = st_crash_text(crash, st_slice_of("the thread did not stop when asked"));
        return ST_STOP_NOT_YET;
    }

    struct st_unwind_target target = {
        .arch = st_arch_of(st_native_machine()),
        .memory = memory,
        .find_code = st_space_find_code,
        .context = self->space,
        .signature_mask = thread->signature_mask,
        .checks_all_calls = true,
    };
    enum st_stop_reason reason = st_crash_unwind(crash, &target, &thread->registers).reason;
    if (outcome == ST_PTRACE_BLOCKED && added->note) {
        added->note = st_crash_format_text(
            crash, "%s (the thread is blocked in the kernel, and shows only its pc and sp)",
            added->note);
    }
    return reason;
}

static void unwind_copy(struct snapshot *self, const struct st_thread *thread,
                        const struct stack_copy *copy)
{
    struct st_crash *crash = self->crash;
    struct st_memory memory = {copy->start, copy->bytes.count, copy->bytes.items, read_code, self};
    size_t frame_count = crash->frames.count;
    self->tid = thread->tid;
    enum st_stop_reason reason = add_thread(self, thread, copy->outcome, memory);
    if ((reason == ST_STOP_NOT_SAVED || reason == ST_STOP_OTHER_STACK) &&
        st_vec_push(&self->unfinished, *thread)) {
        crash->threads.count--;
        crash->frames.count = frame_count;
    }
}

static void unwind_in_place(void *context, struct st_thread *thread, enum st_ptrace_outcome outcome)
{
    struct st_paused_memory paused = {.tid = thread->tid};
    add_thread(context, thread, outcome,
               (struct st_memory){.read = st_paused_memory_read, .context = &paused});
}

static bool unwind_all(struct snapshot *self, pid_t pid, struct st_error *err)
{
    self->copies = calloc(self->threads.count + 1, sizeof *self->copies);
    if (!self->copies) {
        return st_fail_memory(err);
    }

    bool ok = st_ptrace_stop_threads(pid, &self->threads, copy_stack, self, err);
    for (size_t i = 0; i < self->threads.count; i++) {
        if (ok && self->copies[i].is_taken) {
            unwind_copy(self, &self->threads.items[i], &self->copies[i]);
        }
        st_vec_free(&self->copies[i].bytes);
    }
    free(self->copies);
    return ok && (self->unfinished.count == 0 ||
                  st_ptrace_stop_threads(pid, &self->unfinished, unwind_in_place, self, err));
}

/* The main thread, then the others by their ids. */
static int compare_threads(const void *left, const void *right, void *pid)
{
    uint32_t a = (uint32_t)(((const struct st_crash_thread *)left)->tid - *(uint64_t *)pid);
    uint32_t b = (uint32_t)(((const struct st_crash_thread *)right)->tid - *(uint64_t *)pid);
    return (a > b) - (a < b);
}

static void release(void *owner)
{
    symtrail_close(owner);
}

bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err)
{
    struct symtrail_source *source = st_process_source_open(symbolizer, pid, err);
    if (!source) {
        return false;
    }
    crash->owner = source;
    crash->release = release;
    crash->pid = (uint64_t)pid;

    struct snapshot self = {crash, st_process_source_space(source)};
    bool ok = st_list_threads(pid, &self.threads, err) && unwind_all(&self, pid, err);
    st_vec_free(&self.threads);
    st_vec_free(&self.unfinished);
    if (!ok) {
        return false;
    }
    if (crash->threads.count == 0 || st_process_source_is_outdated(source)) {
        return st_fail_as(err, ESRCH, "process %d: it has ended, or run another program", pid);
    }

    qsort_r(crash->threads.items, crash->threads.count, sizeof *crash->threads.items,
            compare_threads, &crash->pid);
    crash->program = crash->threads.items[0].name;
    return st_crash_name_frames(crash, source, self.space, err);
}
