/* Where the current thread's stack ends. The kernel does not know, but it has hints. */
#pragma once

#include "tools/profile/bpf/maps.h"

#define FIRST_STACK_SIZE (128 << 20) /* the kernel keeps this much free for it */
#define MOST_ARGUMENTS 8192
#define LARGEST_GOROUTINE (1 << 30)
#define OWN_MAPPING (256 << 10) /* so near its mapping's end, a stack is taken to end with it */
#define SIGNAL_FRAME_REACH (16 << 10)
#define SIGNAL_FRAME_ALIGNMENT 16

/* A stack, from `low` up to `high`. */
struct extent {
    __u64 low;
    __u64 high;
    __u64 is_guess; /* it may go on */
};

/* Above the first frame lie `argc` and `argv`, by which the unwinder knows that it is the first. */
static __always_inline __u64 top_of_first_stack(__u64 start)
{
    __u64 count;
    bpf_probe_read_user(&count, sizeof count, (void *)start);
    return start + ((count < MOST_ARGUMENTS ? count : 0) + 2) * WORD;
}

/* The C libraries put a thread's own data just above its stack. 0 for other threads. */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
    if (!task->clear_child_tid || task->pid == task->tgid) {
        return 0;
    }
    if (HAS_FIELD(task->thread.fsbase)) {
        return task->thread.fsbase;
    }
    if (HAS_FIELD(task->thread.uw.tp_value)) {
        return task->thread.uw.tp_value;
    }
    struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
    return HAS_FIELD(registers->tp) ? READ(registers->tp) : 0;
}

/* Go keeps a register on its `g`, which begins with the bounds of the stack. */
static __always_inline __u64 top_of_goroutine(__u64 sp, __u64 goroutine)
{
    __u64 bounds[2];
    if (goroutine < ST_BPF_PAGE || goroutine % WORD != 0 ||
        bpf_probe_read_user(bounds, sizeof bounds, (void *)goroutine) != 0) {
        return 0;
    }
    return bounds[0] <= sp && sp < bounds[1] && bounds[1] - bounds[0] <= LARGEST_GOROUTINE
               ? bounds[1]
               : 0;
}

static long take_mapping(struct task_struct *task, struct vm_area_struct *vma, void *context)
{
    (void)task;
    struct extent *mapping = context;
    mapping->low = vma->vm_start;
    mapping->high = vma->vm_end;
    return 0;
}

/* The search takes a lock, and fails if it would have to wait. So its result is kept. */
static __always_inline void find_mapping(struct task_struct *task, __u64 sp,
                                         struct thread_notes *notes)
{
    struct extent mapping = {0};
    bpf_find_vma(task, sp, take_mapping, &mapping, 0);
    notes->low = mapping.low;
    notes->high = mapping.high;
}

static __always_inline int holds(const struct thread_notes *notes, __u64 address)
{
    return notes->low <= address && address < notes->high;
}

/* Fills in the rest from `low`. It is global, so that the verifier goes through it once. */
int find_extent(struct extent *stack, __u64 goroutine);

__noinline int find_extent(struct extent *stack, __u64 goroutine)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct st_bpf_state *shared = shared_state();
    if (!stack || !shared) {
        return 0;
    }
    __u64 sp = stack->low;
    __u64 start = task->mm->start_stack;
    if (start - sp < FIRST_STACK_SIZE) {
        stack->high = top_of_first_stack(start);
        return 0;
    }

    struct thread_notes unsaved = {0};
    struct thread_notes *notes = new_notes_of(task);
    notes = notes ? notes : &unsaved;
    __u64 data = thread_pointer(task);
    if (!holds(notes, sp) || !holds(notes, data)) {
        stack->high = top_of_goroutine(sp, goroutine);
        if (stack->high) {
            notes->runs_go = 1;
            return 0;
        }
    }
    if (!holds(notes, sp)) {
        find_mapping(task, sp, notes);
    }

    if (sp < data && (holds(notes, sp) ? holds(notes, data) : data - sp < OWN_MAPPING)) {
        stack->high = data;
    } else if (holds(notes, sp) &&
               (notes->high - sp <= OWN_MAPPING || notes->high - sp <= shared->guessed_stack)) {
        stack->high = notes->high;
    } else {
        stack->high = (sp + shared->guessed_stack) & ~(__u64)(ST_BPF_PAGE - 1);
        stack->is_guess = 1;
    }
    return 0;
}

struct signal_search {
    __u64 base; /* of the handler's stack */
    __u64 size;
    __u64 found;
};

/* The context of the first signal is near the top, and its uc_stack describes this very stack. */
static long try_signal_context(__u32 step, void *context)
{
    struct signal_search *search = context;
    __u64 top = (search->base + search->size) & ~(__u64)(SIGNAL_FRAME_ALIGNMENT - 1);
    __u64 address = top - (__u64)(step + 2) * SIGNAL_FRAME_ALIGNMENT;
    __u64 words[3];
    bpf_probe_read_user(words, sizeof words, (void *)address);
    if (words[0] == search->base && words[2] == search->size) {
        search->found = address;
        return 1;
    }
    return 0;
}

/* The stack pointer that a signal has interrupted to switch to the handler's own stack; or 0. */
static __always_inline __u64 interrupted_sp(struct task_struct *task,
                                            const struct st_bpf_state *shared)
{
    struct signal_search search = {task->sas_ss_sp, task->sas_ss_size, 0};
    __u64 sp = 0;
    bpf_loop(SIGNAL_FRAME_REACH / SIGNAL_FRAME_ALIGNMENT, try_signal_context, &search, 0);
    if (search.found) {
        bpf_probe_read_user(&sp, sizeof sp, (void *)(search.found + shared->saved_sp));
    }
    return sp;
}
