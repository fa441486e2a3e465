/* The program that runs in the kernel at each tick of each processor. It needs Linux 5.15. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "tools/profile/bpf/protocol.h"

#define PAGE 4096
#define WORD sizeof(__u64)
#define CHAIN_BYTES (ST_BPF_MAX_DEPTH * WORD)
#define MAX_CHAINS (CHAIN_BYTES + ST_BPF_MAX_USER_DEPTH * WORD)
#define RECORDS_AT_ONCE 32
#define MAX_BODY (MAX_CHAINS + ST_BPF_MAX_REGISTERS * WORD + ST_BPF_MAX_STACK)
#define FIRST_STACK_SIZE (8 << 20) /* the kernel keeps more than this free for it */
#define MAX_NAMESPACE_LEVEL 32

/* The kernel lends bpf_get_stack only to programs that declare such a licence. */
char licence[] SEC("license") = "Dual MIT/GPL";

/* The fields that we read. libbpf finds where the running kernel has them. */
#ifdef __bpf__ /* the linter reads this file as the host's */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
#endif
struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
struct mm_struct {
    unsigned long start_stack;
};
struct task_struct {
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
};
#ifdef __bpf__
#pragma clang attribute pop
#endif

#define READ(field)                                                                                \
    ({                                                                                             \
        __typeof__(field) value_;                                                                  \
        bpf_probe_read_kernel(&value_, sizeof value_, &(field));                                   \
        value_;                                                                                    \
    })

struct sample_scratch {
    __u64 followed_ns; /* the time of the last tick, if that was in a followed process; or 0 */
    __u64 record;      /* the next frame record, while we follow them; or 0 */
    __u64 depth;       /* its place in the chain */
    __u64 is_first_stack;
    __u64 registers[ST_BPF_MAX_REGISTERS];
    struct st_bpf_sample head;
    __u8 body[MAX_BODY + PAGE]; /* the verifier allows for a whole page at the last offset */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct st_bpf_state));
} state SEC(".maps");

/* One for each processor; a per-CPU map cannot hold values this large. The loader sizes it. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sample_scratch));
} scratches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

/* The entry points, which the loader finds by name. */
int follow(struct bpf_raw_tracepoint_args *context);
int sample(void *context);

/* It is global, so that the verifier goes through it once and not for each call. */
int follow_records(void);

/* The task's number as the profiler sees it; 0 if that is not at all. */
static __always_inline __u32 number_of(struct task_struct *task, __u32 pid_namespace)
{
    struct pid *pid = READ(task->thread_pid);
    __u32 deepest = READ(pid->level);
    struct upid *number = pid->numbers;
    for (__u32 level = 0; level <= MAX_NAMESPACE_LEVEL && level <= deepest; level++) {
        struct pid_namespace *space = READ(number->ns);
        if (READ(space->ns.inum) == pid_namespace) {
            return (__u32)READ(number->nr);
        }
        number = (void *)number + sizeof *number;
    }
    return 0;
}

static __always_inline __u32 process_of(struct task_struct *task, const struct st_bpf_state *shared)
{
    return number_of(READ(task->group_leader), shared->pid_namespace);
}

static __always_inline __u64 *word_of(struct st_bpf_state *shared, __u32 pid)
{
    return &shared->followed[pid % ST_BPF_MAX_PIDS / 64];
}

static __always_inline int is_followed(struct st_bpf_state *shared, __u32 pid)
{
    return (int)(*word_of(shared, pid) >> pid % 64 & 1);
}

static __always_inline struct st_bpf_state *shared_state(void)
{
    __u32 first = 0;
    return bpf_map_lookup_elem(&state, &first);
}

static __always_inline struct sample_scratch *own_scratch(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&scratches, &cpu);
}

/* A child is followed if its parent is. That also clears the bit of a number that is used again. */
SEC("raw_tp/sched_process_fork")
int follow(struct bpf_raw_tracepoint_args *context)
{
    struct st_bpf_state *shared = shared_state();
    if (!shared) {
        return 0;
    }
    __u32 parent = process_of((struct task_struct *)context->args[0], shared);
    __u32 child = process_of((struct task_struct *)context->args[1], shared);
    __s64 change = is_followed(shared, parent) - is_followed(shared, child);
    if (child && change) {
        __sync_fetch_and_add(word_of(shared, child), (__u64)change << child % 64);
    }
    return 0;
}

static __always_inline __u64 take_chain(void *context, void *to, __u64 flags)
{
    long size = bpf_get_stack(context, to, CHAIN_BYTES, flags);
    barrier_var(size);
    return size < 0 || size > (long)CHAIN_BYTES ? 0 : (__u64)size;
}

/*
 * Copies page by page, because a stack ends where a page does. Where it is known to go on, a page
 * that cannot be read is an untouched part of a large array, and the helper leaves zeros for it.
 * Returns the body's new size.
 */
static __always_inline __u64 take_stack(struct sample_scratch *scratch, __u64 size, __u64 from,
                                        __u64 end)
{
    for (int page = 0; page <= ST_BPF_MAX_STACK / PAGE && from < end; page++) {
        __u64 part = PAGE - from % PAGE;
        part = part < end - from ? part : end - from;
        barrier_var(part);
        barrier_var(size);
        if (part > PAGE || size > MAX_BODY ||
            (bpf_probe_read_user(scratch->body + size, (__u32)part, (void *)from) != 0 &&
             !scratch->is_first_stack)) {
            break;
        }
        scratch->head.stack_size += (__u32)part;
        size += part;
        from += part;
    }
    return size;
}

static __always_inline __u64 register_at(const struct sample_scratch *scratch, __u64 slot)
{
    barrier_var(slot);
    return slot < ST_BPF_MAX_REGISTERS ? scratch->registers[slot] : 0;
}

/* False for 32-bit code, whose registers and frame records we do not know. */
static __always_inline int take_registers(struct sample_scratch *scratch,
                                          const struct st_bpf_state *shared)
{
    void *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 count = shared->register_count;
    barrier_var(count);
    if (count == 0 || count > ST_BPF_MAX_REGISTERS ||
        bpf_probe_read_kernel(scratch->registers, (__u32)(count * WORD), registers) != 0) {
        return 0;
    }
    scratch->head.is_32_bit =
        (register_at(scratch, shared->mode_slot) & shared->mode_mask) == shared->mode_32_bit;
    return !scratch->head.is_32_bit;
}

/* Takes some more steps along the chain. Those that the kernel has taken must agree with its own.
 */
__noinline int follow_records(void)
{
    struct sample_scratch *scratch = own_scratch();
    for (int step = 0; scratch && step < RECORDS_AT_ONCE; step++) {
        __u64 record[2];
        __u64 offset = (scratch->head.kernel_depth + scratch->depth) * WORD;
        barrier_var(offset);
        if (scratch->depth >= ST_BPF_MAX_USER_DEPTH || offset >= MAX_CHAINS) {
            return 0;
        }
        if (bpf_probe_read_user(record, sizeof record, (void *)scratch->record) != 0) {
            scratch->head.is_user_cut = scratch->depth < scratch->head.user_depth;
            return 0;
        }
        __u64 *place = (__u64 *)(scratch->body + offset);
        if (scratch->depth < scratch->head.user_depth && *place != record[1]) {
            return 0;
        }
        *place = record[1];
        scratch->record = record[0];
        scratch->depth++;
    }
    return scratch != 0;
}

static __always_inline void lengthen_chain(struct sample_scratch *scratch,
                                           const struct st_bpf_state *shared)
{
    scratch->record = register_at(scratch, shared->fp_slot);
    scratch->depth = 1;
    for (int i = 0; i < ST_BPF_MAX_USER_DEPTH / RECORDS_AT_ONCE && follow_records(); i++) {
    }
    if (scratch->depth > scratch->head.user_depth) {
        scratch->head.user_depth = (__u16)scratch->depth;
    }
}

/* Appends the registers and the stack. Returns the body's new size. */
static __always_inline __u64 take_user_state(struct sample_scratch *scratch, __u64 size,
                                             const struct st_bpf_state *shared)
{
    __u64 count = shared->register_count;
    barrier_var(count);
    barrier_var(size);
    if (count > ST_BPF_MAX_REGISTERS || size > MAX_CHAINS ||
        bpf_probe_read_kernel(scratch->body + size, (__u32)(count * WORD), scratch->registers) !=
            0) {
        return size;
    }
    scratch->head.register_count = (__u16)count;

    /* Above the first frame lie only the arguments and the environment. */
    struct mm_struct *memory = READ(((struct task_struct *)bpf_get_current_task())->mm);
    __u64 sp = register_at(scratch, shared->sp_slot);
    __u64 used = READ(memory->start_stack) - sp;
    scratch->is_first_stack = used < FIRST_STACK_SIZE;
    __u64 wanted = used < shared->stack_bytes ? used : shared->stack_bytes;
    return take_stack(scratch, size + count * WORD, sp, sp + wanted);
}

/* Fills the body, and returns its size. */
static __always_inline __u64 take_stacks(void *context, struct sample_scratch *scratch,
                                         const struct st_bpf_state *shared)
{
    __u64 kernel_size = take_chain(context, scratch->body, 0);
    __u64 user_size = take_chain(context, scratch->body + kernel_size, BPF_F_USER_STACK);
    scratch->head.kernel_depth = (__u16)(kernel_size / WORD);
    scratch->head.user_depth = (__u16)(user_size / WORD);
    scratch->head.is_user_cut = user_size / WORD >= shared->chain_limit;

    int has_registers = user_size && take_registers(scratch, shared);
    if (has_registers && scratch->head.is_user_cut && shared->fp_slot) {
        lengthen_chain(scratch, shared);
    }
    __u64 size = ((__u64)scratch->head.kernel_depth + scratch->head.user_depth) * WORD;
    return has_registers && shared->stack_bytes ? take_user_state(scratch, size, shared) : size;
}

/* The kernel drops ticks when it throttles the event, and when they come faster than it can take.
 */
static __always_inline void count_skipped_ticks(struct sample_scratch *scratch,
                                                struct st_bpf_state *shared)
{
    __u64 gap_ns = scratch->head.time_ns - scratch->followed_ns;
    if (scratch->followed_ns && gap_ns > shared->period_ns * 3 / 2) {
        __sync_fetch_and_add(&shared->unsampled_ns, gap_ns - shared->period_ns);
    }
    scratch->followed_ns = scratch->head.time_ns;
}

SEC("perf_event")
int sample(void *context)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct st_bpf_state *shared = shared_state();
    struct sample_scratch *scratch = own_scratch();
    if (!shared || !scratch) {
        return 0;
    }
    __u32 pid = process_of(task, shared);
    if (!pid || !(shared->follows_all || is_followed(shared, pid))) {
        scratch->followed_ns = 0;
        return 0;
    }
    scratch->head = (struct st_bpf_sample){
        .time_ns = bpf_ktime_get_ns(),
        .pid = pid,
        .tid = number_of(task, shared->pid_namespace),
        .cpu = bpf_get_smp_processor_id(),
    };
    count_skipped_ticks(scratch, shared);

    /* If small samples could still get in where large ones cannot, shallow stacks would gain. */
    __u64 used = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
    __u64 size = used + sizeof *scratch > shared->ring_size ? MAX_BODY + 1
                                                            : take_stacks(context, scratch, shared);

    /* The reader comes by on a timer; waking it costs more than a sample does. */
    __u64 flags = used >= shared->ring_size / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    barrier_var(size);
    if (size > MAX_BODY ||
        bpf_ringbuf_output(&samples, &scratch->head, sizeof scratch->head + size, flags) != 0) {
        __sync_fetch_and_add(&shared->lost, 1);
    }
    return 0;
}
