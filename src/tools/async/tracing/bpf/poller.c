/* The program that runs in the kernel at each uprobe. It needs Linux 5.17, and changes nothing. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "tools/async/tracing/bpf/protocol.h"

#define UNKNOWN (-1)
#define MOST_ACTIVATIONS 65536
#define MOST_TURNS (1 << 23) /* of one bpf_loop */
#define MOST_LOOPS 16
#define JOBCTL_TRAP_STOP (1UL << 19) /* PTRACE_INTERRUPT sets it */

/* The kernel lends bpf_probe_read_user only to programs that declare such a licence. */
char licence[] SEC("license") = "Dual MIT/GPL";

/* The field that we read. libbpf finds where the running kernel has it. */
#ifdef __bpf__ /* the linter reads this file as the host's */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
#endif
struct task_struct {
    unsigned long jobctl;
};
#ifdef __bpf__
#pragma clang attribute pop
#endif

struct activation_key {
    __u64 sp; /* which is the same on entering a function and on returning */
    __u32 tid;
    __u32 function;
};

/* What the registers no longer have when the poll ends. */
struct activation {
    __u64 runtime_addr;
    __u64 result_addr;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct st_poller_state));
} state SEC(".maps");

/* The loader sizes this and the ring. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct st_poller_probe));
} probes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

/* A panic leaves its entries behind, and they are the ones that make room. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MOST_ACTIVATIONS);
    __uint(key_size, sizeof(struct activation_key));
    __uint(value_size, sizeof(struct activation));
} activations SEC(".maps");

/* The entry points, of which the loader takes one by name. */
int hit(void *registers);
int hit_and_hold(void *registers);

static __always_inline __u64 register_at(const void *registers, __u32 slot)
{
    __u64 value = 0;
    bpf_probe_read_kernel(&value, sizeof value, (const __u64 *)registers + (slot & 63));
    return value;
}

static __always_inline int byte_at(__u64 runtime_addr)
{
    __u8 value = 0;
    return bpf_probe_read_user(&value, sizeof value, (void *)runtime_addr) ? UNKNOWN : value;
}

static __always_inline int take_reading(const void *registers, const struct st_poller_probe *probe,
                                        const struct activation *activation)
{
    __u64 value = 0;
    __u32 size = (probe->tag_size - 1U) % sizeof value + 1;
    switch (probe->reading) {
    case ST_POLLER_STATE:
        return byte_at(activation->runtime_addr + probe->read_offset);
    case ST_POLLER_TAG_IN_REGISTER:
        value = register_at(registers, probe->result_slot) >> probe->read_offset % 8 * 8;
        return (value & probe->tag_mask) == probe->pending;
    case ST_POLLER_TAG_IN_MEMORY:
        return bpf_probe_read_user(&value, size,
                                   (void *)(activation->result_addr + probe->read_offset))
                   ? UNKNOWN
                   : (value & probe->tag_mask) == probe->pending;
    default:
        return UNKNOWN;
    }
}

static __always_inline __s64 find_caller(const void *registers,
                                         const struct st_poller_state *shared)
{
    __u64 return_addr = register_at(registers, shared->link_slot);
    if (shared->link_slot == shared->sp_slot &&
        bpf_probe_read_user(&return_addr, sizeof return_addr, (void *)return_addr)) {
        return 0;
    }
    return (__s64)(return_addr - register_at(registers, shared->pc_slot));
}

/* False if the event is to be left out: a leave whose entry came before the probes. */
static __always_inline int find_activation(const void *registers,
                                           const struct st_poller_probe *probe,
                                           const struct st_poller_event *event,
                                           struct activation *activation)
{
    struct activation_key key = {probe->is_inlined ? 0 : event->sp, event->tid, probe->function};
    if (probe->action == ST_POLLER_LEAVE) {
        const struct activation *entered = bpf_map_lookup_elem(&activations, &key);
        if (!entered) {
            return 0;
        }
        *activation = *entered;
        bpf_map_delete_elem(&activations, &key);
        return 1;
    }
    activation->runtime_addr =
        register_at(registers, probe->future_slot) + (__u64)probe->future_offset;
    activation->result_addr = register_at(registers, probe->result_slot);
    if (probe->action == ST_POLLER_ENTER && probe->is_left) {
        bpf_map_update_elem(&activations, &key, activation, BPF_ANY);
    }
    return 1;
}

struct hold {
    struct st_poller_state *shared;
    __u64 releases;
    __u64 deadline_ns;
    const void *stack;
    int is_over;
    int is_late;
};

static long wait_a_turn(__u32 turn, void *context)
{
    struct hold *hold = context;
    struct task_struct *task = bpf_get_current_task_btf();
    unsigned long jobctl = 0;

    /* No helper sleeps, but this one gives up the processor if another task is due. */
    bpf_copy_from_user_task(&turn, sizeof turn, hold->stack, task, 0);
    bpf_probe_read_kernel(&jobctl, sizeof jobctl, &task->jobctl);
    hold->is_late = !(jobctl & JOBCTL_TRAP_STOP) &&
                    *(volatile __u64 *)&hold->shared->releases == hold->releases;
    hold->is_over = !hold->is_late || bpf_ktime_get_ns() >= hold->deadline_ns;
    return hold->is_over;
}

/*
 * Keeps the thread here until ptrace asks it to stop, which it then does before it runs on. Unlike
 * a signal, this cannot be seen by the program, and ends by itself if we have been killed.
 */
static __always_inline void wait_for_snapshot(struct hold *hold)
{
    for (int i = 0; i < MOST_LOOPS && !hold->is_over; i++) {
        bpf_loop(MOST_TURNS, wait_a_turn, hold, 0);
    }
    if (hold->is_late) {
        __sync_fetch_and_add(&hold->shared->late, 1);
    }
}

static __always_inline int send(struct st_poller_state *shared, struct st_poller_event *event,
                                int is_urgent)
{
    is_urgent |= bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) >= shared->wake_at;
    event->lost = (__u32)shared->lost;
    if (bpf_ringbuf_output(&events, event, sizeof *event,
                           is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0) {
        __sync_fetch_and_add(&shared->lost, 1);
        return 0;
    }
    return 1;
}

/* Sends the events of one address, and fills `hold` if the thread is to wait. */
static __always_inline void report(void *registers, struct hold *hold)
{
    __u32 first = 0;
    struct st_poller_state *shared = bpf_map_lookup_elem(&state, &first);
    if (!shared || !shared->is_on) {
        return;
    }
    struct st_poller_event event = {
        .time_ns = bpf_ktime_get_ns(),
        .sp = register_at(registers, shared->sp_slot),
        .tid = (__u32)bpf_get_current_pid_tgid(),
        .probe = (__u32)bpf_get_attach_cookie(registers),
    };
    *hold = (struct hold){
        shared, shared->releases, event.time_ns + shared->hold_ns, (const void *)event.sp, 1, 0};

    for (int i = 0; i < ST_POLLER_MOST_AT_ONE_ADDRESS; i++, event.probe++) {
        const struct st_poller_probe *probe = bpf_map_lookup_elem(&probes, &event.probe);
        struct activation activation = {0};
        if (probe && find_activation(registers, probe, &event, &activation)) {
            int holds = probe->action == ST_POLLER_HOLD;
            event.runtime_addr = activation.runtime_addr;
            event.reading = (__s16)take_reading(registers, probe, &activation);
            event.holder_reading =
                (__s16)(probe->has_holder
                            ? byte_at(activation.runtime_addr + (__u64)probe->holder_offset)
                            : UNKNOWN);
            event.caller = probe->wants_caller ? find_caller(registers, shared) : 0;
            hold->is_over = !(send(shared, &event, holds) && holds); /* a hold is the last */
        }
        if (!probe || !probe->is_followed) {
            break;
        }
    }
}

SEC("uprobe")
int hit(void *registers)
{
    struct hold unused;
    report(registers, &unused);
    return 0;
}

/* It needs Linux 6.0. */
SEC("uprobe.s")
int hit_and_hold(void *registers)
{
    struct hold hold = {0};
    report(registers, &hold);
    if (hold.shared) {
        wait_for_snapshot(&hold);
    }
    return 0;
}
