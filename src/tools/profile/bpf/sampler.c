/* The programs that run in the kernel: at each tick, and for --wall in the scheduler. Linux 5.17.
 */
#include "tools/profile/bpf/capture.h"

/* The kernel lends bpf_get_stack only to programs that declare such a licence. */
char licence[] SEC("license") = "Dual MIT/GPL";

/* The entry points, which the loader finds by name. */
int on_fork(__u64 *arguments);
int on_tick(void *context);
int on_switch(__u64 *arguments);
int on_waking(__u64 *arguments);
int on_resume(void *context);
int on_resume_by_kprobe(void *context);
int on_birth(__u64 *arguments);
int list_waits(struct bpf_iter__task *context);

/* A child is followed if its parent is. That also clears the bit of a number that is used again. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    struct st_bpf_state *shared = shared_state();
    if (!shared) {
        return 0;
    }
    __u32 parent = process_of((struct task_struct *)arguments[0], shared);
    __u32 child = process_of((struct task_struct *)arguments[1], shared);
    __s64 change = is_listed(shared, parent) - is_listed(shared, child);
    if (child && change) {
        __sync_fetch_and_add(word_of(shared, child), (__u64)change << child % 64);
    }
    return 0;
}

/* The kernel drops ticks when it throttles the event, and when they come faster than it can take.
 */
static __always_inline void count_skipped_ticks(struct scratch *scratch,
                                                const struct st_bpf_state *shared)
{
    struct st_bpf_lane *lane = own_lane();
    __u64 gap_ns = scratch->sample.time_ns - scratch->followed_ns;
    if (lane && scratch->followed_ns && gap_ns > shared->period_ns * 3 / 2) {
        lane->unsampled_ns += gap_ns - shared->period_ns;
    }
    scratch->followed_ns = scratch->sample.time_ns;
}

SEC("perf_event")
int on_tick(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct st_bpf_state *shared = shared_state();
    struct scratch *scratch = shared ? take_scratch() : 0;
    if (!scratch) {
        return 0;
    }

    __u32 pid = followed_process(task, shared);
    if (pid) {
        scratch->sample = (struct st_bpf_sample){
            .time_ns = bpf_ktime_get_ns(), .pid = pid, .tid = thread_of(task, shared)};
        count_skipped_ticks(scratch, shared);
        capture(context, scratch, shared, ST_BPF_TICK, 1);
    } else {
        scratch->followed_ns = 0;
    }
    release_scratch(scratch);
    return 0;
}

/*
 * Time that is not on a processor. A switch only notes the time. When a wait ends, its length tells
 * whether it is sampled, and the thread's stack is still the one that it waited with.
 */

static __always_inline __u64 ticks_between(__u64 from_ns, __u64 to_ns,
                                           const struct st_bpf_state *shared)
{
    return st_wall_ticks(to_ns, shared->period_ns) - st_wall_ticks(from_ns, shared->period_ns);
}

static __always_inline int is_runnable(struct task_struct *task)
{
    return task->__state == TASK_RUNNING || task->__state == TASK_WAKING;
}

/* The field has four bytes in some kernels and one in others. */
static __always_inline int is_on_cpu(struct task_struct *task)
{
    return READ(*(__u8 *)&task->on_cpu);
}

/* The notes of a task that is followed, or that has been; else NULL. */
static __always_inline struct thread_notes *followed_notes(struct task_struct *task,
                                                           struct st_bpf_state *shared)
{
    struct thread_notes *notes = notes_of(task);
    return notes || !has_user_space(task) || !followed_process(task, shared) ? notes
                                                                             : new_notes_of(task);
}

/* Its user stack cannot be read before the switch is over, so the rest is left to on_resume. */
static __always_inline void end_wait(struct task_struct *task, const struct thread_notes *notes,
                                     __u64 now, struct st_bpf_state *shared)
{
    struct scratch *scratch = own_scratch();
    __u32 pid = followed_process(task, shared);
    if (!scratch || !pid) {
        return;
    }
    int is_newborn = task->nvcsw + task->nivcsw == 0;
    long size = is_newborn ? 0 : bpf_get_task_stack(task, scratch->wait_chain, CHAIN_BYTES, 0);
    scratch->wait = (struct st_bpf_sample){
        .time_ns = now,
        .pid = pid,
        .tid = thread_of(task, shared),
        .off_ns = notes->off_ns,
        .woken_ns = notes->woken_ns,
        .kernel_depth = (__u16)chain_depth(size),
        .is_newborn = (__u8)is_newborn,
    };
    scratch->resuming = address_of(task);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct task_struct *previous = (struct task_struct *)arguments[1];
    struct task_struct *next = (struct task_struct *)arguments[2];
    struct st_bpf_state *shared = shared_state();
    struct thread_notes *leaving = shared ? followed_notes(previous, shared) : 0;
    struct thread_notes *coming = notes_of(next);
    if (!shared || (!leaving && !coming)) {
        return 0;
    }

    __u64 now = bpf_ktime_get_ns();
    if (leaving) {
        int is_preempted = (__u8)arguments[0];
        leaving->woken_ns = is_preempted || is_runnable(previous) ? now : 0;
        leaving->off_ns = now;
    }
    if (coming && coming->off_ns) {
        if (ticks_between(coming->off_ns, now, shared)) {
            end_wait(next, coming, now, shared);
        }
        coming->off_ns = 0;
    }
    return 0;
}

static __always_inline int resume(void *context)
{
    struct scratch *scratch = own_scratch();
    if (!scratch || !scratch->resuming) {
        return 0;
    }
    int is_ours = scratch->resuming == bpf_get_current_task();
    struct st_bpf_state *shared = shared_state();
    scratch->resuming = 0;
    if (is_ours && shared && take_scratch()) {
        __u64 ticks = ticks_between(scratch->wait.off_ns, scratch->wait.time_ns, shared);
        scratch->sample = scratch->wait;
        capture(context, scratch, shared, ST_BPF_WAIT, ticks);
        release_scratch(scratch);
    }
    return 0;
}

SEC("raw_tp/sched_exit_tp")
int on_resume(void *context)
{
    return resume(context);
}

/* Before Linux 6.16, which has that tracepoint. */
SEC("kprobe")
int on_resume_by_kprobe(void *context)
{
    return resume(context);
}

/*
 * Whether the current thread itself is at work, and not an interrupt that has met it. One that
 * comes in the kernel has a stack of its own, which would hold the tracepoint's arguments.
 */
static __always_inline int is_in_system_call(struct task_struct *task, const __u64 *arguments)
{
    struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
    __u64 here = address_of(arguments);
    if (HAS_FIELD(registers->orig_ax) && (long)READ(registers->orig_ax) < 0) {
        return 0;
    }
    return address_of(task->stack) <= here && here < address_of(registers);
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    struct task_struct *woken = (struct task_struct *)arguments[0];
    struct thread_notes *notes = notes_of(woken);
    struct st_bpf_state *shared = shared_state();
    if (!shared || !notes || !notes->off_ns || notes->woken_ns) {
        return 0;
    }
    __u64 now = bpf_ktime_get_ns();
    __u64 ticks = ticks_between(notes->off_ns, now, shared);
    notes->woken_ns = now;

    struct task_struct *task = bpf_get_current_task_btf();
    __u32 pid = ticks && is_in_system_call(task, arguments) ? followed_process(task, shared) : 0;
    struct scratch *scratch = pid ? take_scratch() : 0;
    if (scratch) {
        scratch->sample = (struct st_bpf_sample){
            .time_ns = now,
            .pid = pid,
            .tid = thread_of(task, shared),
            .woken_tid = thread_of(woken, shared),
        };
        capture(arguments, scratch, shared, ST_BPF_WAKER, ticks);
        release_scratch(scratch);
    }
    return 0;
}

/* A new thread begins by waiting for a processor. */
SEC("tp_btf/sched_wakeup_new")
int on_birth(__u64 *arguments)
{
    struct st_bpf_state *shared = shared_state();
    struct thread_notes *notes =
        shared ? followed_notes((struct task_struct *)arguments[0], shared) : 0;
    if (notes) {
        notes->off_ns = notes->woken_ns = bpf_ktime_get_ns();
    }
    return 0;
}

/* Lists the waits that have not ended. One that is older than these programs begins now. */
SEC("iter/task")
int list_waits(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct st_bpf_state *shared = shared_state();
    struct st_bpf_open_wait *wait = entry_of(&listing, 0);
    if (!task || !shared || !wait || is_on_cpu(task) || task->exit_state || !has_user_space(task)) {
        return 0;
    }
    __u32 pid = followed_process(task, shared);
    struct thread_notes *notes = pid ? new_notes_of(task) : 0;
    if (!notes) {
        return 0;
    }

    __u64 now = bpf_ktime_get_ns();
    if (!notes->off_ns) {
        notes->woken_ns = is_runnable(task) ? now : 0;
        notes->off_ns = now;
    }
    wait->head = (struct st_bpf_sample){
        .header = {ST_BPF_WAIT, 0},
        .weight = 1,
        .time_ns = now,
        .pid = pid,
        .tid = thread_of(task, shared),
        .off_ns = notes->off_ns,
        .woken_ns = notes->woken_ns,
    };
    wait->head.kernel_depth =
        (__u16)chain_depth(bpf_get_task_stack(task, wait->kernel, CHAIN_BYTES, 0));
    wait->head.register_count = take_registers(task, wait->registers, &wait->head, &shared->slots);
    bpf_seq_write(context->meta->seq, wait, sizeof *wait);
    return 0;
}
