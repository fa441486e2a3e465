#include "tools/profile/open_waits.h"

#include "base/must.h"
#include "tools/profile/live_memory.h"

static struct st_sample sample_of(const struct st_bpf_open_wait *wait,
                                  struct st_registers *registers)
{
    struct st_sample sample = st_bpf_sample_of(&wait->head, wait->registers, registers);
    sample.kernel = (const uint64_t *)wait->kernel;
    sample.is_kernel_cut = sample.kernel_depth == ST_BPF_MAX_DEPTH;
    return sample;
}

static void unwind(const struct st_bpf_open_wait *wait, struct st_tasks *tasks,
                   const struct st_sampling *sampling, struct st_user_frames *out)
{
    struct st_registers registers;
    struct st_sample sample = sample_of(wait, &registers);
    if (!sample.registers) {
        out->cut = ST_CUT_UNSEEN;
    } else if (registers.pc != 0) { /* a worker of io_uring has none */
        st_unwind_waiting_thread(tasks, &sample, sampling, out);
    }
}

void st_report_open_waits(struct st_bpf *bpf, const st_open_waits *earlier, struct st_tasks *tasks,
                          const struct st_sampling *sampling, const struct st_listener *listener)
{
    ST_AUTO_FREE struct st_user_frames *frames =
        st_xnew_array(struct st_user_frames, earlier->count + 1);
    for (size_t i = 0; i < earlier->count; i++) {
        unwind(&earlier->items[i], tasks, sampling, &frames[i]);
    }

    ST_AUTO_FREE st_open_waits later = {0};
    ST_CLEANUP(st_map_free) struct st_map off_ns = {0};
    st_bpf_list_waits(bpf, &later);
    ST_VEC_EACH (wait, &later) {
        st_must(st_map_put(&off_ns, wait->head.tid, wait->head.off_ns));
    }

    for (size_t i = 0; i < earlier->count; i++) {
        struct st_registers registers;
        struct st_sample sample = sample_of(&earlier->items[i], &registers);
        sample.frames = &frames[i];
        if (st_map_get(&off_ns, sample.tid) == sample.off_ns) {
            listener->sample(listener->context, &sample);
        }
        st_vec_free(&frames[i].pcs);
    }
}
