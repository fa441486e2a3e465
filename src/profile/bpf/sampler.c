/* The program that runs in the kernel at each tick of each processor. It needs Linux 5.15. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "profile/bpf/protocol.h"

#define PAGE 4096
#define WORD sizeof(__u64)
#define CHAIN_BYTES (ST_BPF_MAX_DEPTH * WORD)
#define MAX_BODY (2 * CHAIN_BYTES + ST_BPF_MAX_REGISTERS * WORD + ST_BPF_MAX_STACK)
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

struct draft {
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
    __uint(value_size, sizeof(struct draft));
} drafts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

/* The entry points, which the loader finds by name. */
int follow(struct bpf_raw_tracepoint_args *context);
int sample(void *context);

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

/* Copies page by page, because a stack ends where a page does. Returns the body's new size. */
static __always_inline __u64 take_stack(struct draft *draft, __u64 size, __u64 from, __u64 end)
{
    for (int page = 0; page <= ST_BPF_MAX_STACK / PAGE && from < end; page++) {
        __u64 part = PAGE - from % PAGE;
        part = part < end - from ? part : end - from;
        barrier_var(part);
        barrier_var(size);
        if (part > PAGE || size > MAX_BODY ||
            bpf_probe_read_user(draft->body + size, (__u32)part, (void *)from) != 0) {
            break;
        }
        draft->head.stack_size += (__u32)part;
        size += part;
        from += part;
    }
    return size;
}

static __always_inline __u64 take_user_state(struct draft *draft, __u64 size,
                                             const struct st_bpf_state *shared)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 *registers = (__u64 *)bpf_task_pt_regs(task);
    __u64 count = shared->register_count;
    barrier_var(count);
    if (count > ST_BPF_MAX_REGISTERS ||
        bpf_probe_read_kernel(draft->body + size, (__u32)(count * WORD), registers) != 0) {
        return size;
    }
    draft->head.register_count = (__u32)count;

    __u64 sp_offset = size + shared->sp_slot * WORD;
    barrier_var(sp_offset);
    __u64 sp = sp_offset > MAX_BODY ? 0 : *(__u64 *)(draft->body + sp_offset);

    /* Above the first frame lie only the arguments and the environment. */
    struct mm_struct *memory = READ(task->mm);
    __u64 used = READ(memory->start_stack) - sp;
    __u64 wanted = used < shared->stack_bytes ? used : shared->stack_bytes;
    return take_stack(draft, size + count * WORD, sp, sp + wanted);
}

SEC("perf_event")
int sample(void *context)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct st_bpf_state *shared = shared_state();
    __u32 cpu = bpf_get_smp_processor_id();
    struct draft *draft = bpf_map_lookup_elem(&drafts, &cpu);
    if (!shared || !draft) {
        return 0;
    }
    __u32 pid = process_of(task, shared);
    if (!pid || !(shared->follows_all || is_followed(shared, pid))) {
        return 0;
    }

    __u64 kernel_size = take_chain(context, draft->body, 0);
    __u64 user_size = take_chain(context, draft->body + kernel_size, BPF_F_USER_STACK);
    draft->head = (struct st_bpf_sample){
        .time_ns = bpf_ktime_get_ns(),
        .pid = pid,
        .tid = number_of(task, shared->pid_namespace),
        .cpu = cpu,
        .kernel_depth = (__u16)(kernel_size / WORD),
        .user_depth = (__u16)(user_size / WORD),
    };
    __u64 size = kernel_size + user_size;
    if (shared->stack_bytes && user_size) {
        size = take_user_state(draft, size, shared);
    }

    /* The reader comes by on a timer; waking it costs more than a sample does. */
    int is_full = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) >= shared->wake_at;
    barrier_var(size);
    if (size > MAX_BODY ||
        bpf_ringbuf_output(&samples, draft, sizeof draft->head + size,
                           is_full ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0) {
        __sync_fetch_and_add(&shared->lost, 1);
    }
    return 0;
}
