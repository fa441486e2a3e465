/* At each tick, sends the kernel's stack, the user's registers and a copy of the user's stack. */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>

/* These need the types above. */
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "sample.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 16 << 20);
} samples SEC(".maps");

int on_tick(struct bpf_perf_event_data *context);

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *context)
{
    struct sample *out = bpf_ringbuf_reserve(&samples, sizeof *out, 0);
    if (!out) {
        return 0;
    }

    bpf_user_pt_regs_t user;
    bpf_probe_read_kernel(&user, sizeof user, (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
    out->pc = PT_REGS_IP(&user);
    out->sp = PT_REGS_SP(&user);
    out->fp = PT_REGS_FP(&user);
    out->link = PT_REGS_RET(&user);
    out->kernel_size = bpf_get_stack(context, out->kernel, sizeof out->kernel, 0);

    __u64 count = 0;
    while (count < CHUNK_COUNT &&
           !bpf_probe_read_user(out->stack[count], CHUNK_SIZE,
                                (void *)(PT_REGS_SP(&user) + count * CHUNK_SIZE))) {
        count++;
    }
    out->stack_size = count * CHUNK_SIZE;
    bpf_ringbuf_submit(out, 0);
    return 0;
}

/* The kernel lends these helpers only to programs that declare such a licence. */
char licence[] SEC("license") = "Dual MIT/GPL";
