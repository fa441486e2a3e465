#include "tools/profile/bpf.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "arch/arch.h"
#include "base/must.h"
#include "procfs/host.h"
#include "target/libbpf.h"
#include "tools/profile/bpf/protocol.h"

#define LARGEST_RING (128 * ST_MIB)
#define ENOUGH (-EAGAIN)

ST_BPF_PROGRAM(sampler_object)

struct st_bpf {
    struct st_libbpf lib;
    struct bpf_object *object;
    struct bpf_link *fork_link;
    struct ring_buffer *ring;
    int ring_fd;
    struct st_bpf_state *state;
    st_fds events;

    /* During a read. */
    const struct st_listener *listener;
    uint64_t began_ns;
};

static struct bpf_map *map_named(const struct st_bpf *bpf, const char *name)
{
    return bpf->lib.bpf_object__find_map_by_name(bpf->object, name);
}

static struct bpf_program *program_named(const struct st_bpf *bpf, const char *name)
{
    return bpf->lib.bpf_object__find_program_by_name(bpf->object, name);
}

static bool load(struct st_bpf *bpf, const st_u32s *cpus, size_t ring_size, struct st_error *err)
{
    const struct st_libbpf *lib = &bpf->lib;
    bpf->object = lib->bpf_object__open_mem(sampler_object().text, sampler_object().length, NULL);
    if (bpf->object &&
        lib->bpf_map__set_max_entries(map_named(bpf, "scratches"), *st_vec_last(cpus) + 1) == 0 &&
        lib->bpf_map__set_max_entries(map_named(bpf, "samples"), (uint32_t)ring_size) == 0 &&
        lib->bpf_object__load(bpf->object) == 0) {
        return true;
    }
    if (errno == EPERM) {
        return st_fail_as(err, EPERM, "BPF is not permitted: it needs CAP_BPF and CAP_PERFMON");
    }
    return st_fail_errno(err, "the BPF program needs Linux 5.15 with BTF, and did not load");
}

/* The kernel's struct pt_regs begins as a core's registers do. */
static void describe_registers(struct st_bpf_state *state, const struct st_arch *arch)
{
    const struct st_register_layout *layout = arch->status_layout;
    const struct st_mode_test *compat = &arch->is_compat_mode;
    state->register_count = (uint32_t)st_max(layout->count, compat->slot + 1U);
    state->sp_slot = st_layout_slot_of(layout, arch->sp);
    state->fp_slot = arch->has_plain_callchain ? st_layout_slot_of(layout, arch->fp) : 0;
    state->mode_slot = compat->slot;
    state->mode_mask = compat->mask;
    state->mode_32_bit = compat->value;
}

static bool share_state(struct st_bpf *bpf, const struct st_sampling *sampling, uint32_t pid,
                        struct st_error *err)
{
    struct st_bpf_state *state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED,
                                      bpf->lib.bpf_map__fd(map_named(bpf, "state")), 0);
    if (state == MAP_FAILED) {
        return st_fail_errno(err, "mapping the BPF program's state");
    }
    bpf->state = state;
    state->pid_namespace = st_pid_namespace();
    state->follows_all = pid == 0;
    state->followed[pid % ST_BPF_MAX_PIDS / 64] = (uint64_t)(pid != 0) << pid % 64;
    state->stack_bytes = sampling->stack_bytes;
    state->period_ns = st_period_ns(sampling);
    state->chain_limit = (uint32_t)st_min(sampling->chain_limit, ST_BPF_MAX_DEPTH);
    if (st_sampled_arch()) {
        describe_registers(state, st_sampled_arch());
    }
    return state->pid_namespace || st_fail_as(err, ENOENT, "BPF needs /proc to be mounted");
}

static int deliver(void *context, void *bytes, size_t size)
{
    const struct st_bpf *bpf = context;
    const struct st_bpf_sample *head = bytes;
    struct st_sample sample = {
        .time_ns = head->time_ns,
        .pid = head->pid,
        .tid = head->tid,
        .cpu = head->cpu,
        .kernel = (const uint64_t *)(head + 1),
        .kernel_depth = head->kernel_depth,
        .user = (const uint64_t *)(head + 1) + head->kernel_depth,
        .user_depth = head->user_depth,
        .is_kernel_cut = head->kernel_depth >= bpf->state->chain_limit,
        .is_user_cut = head->is_user_cut,
        .is_32_bit = head->is_32_bit,
        .stack = (const uint8_t *)bytes + size - head->stack_size,
        .stack_size = head->stack_size,
    };

    struct st_registers registers;
    struct st_cursor words = st_cursor_over(sample.user + sample.user_depth,
                                            head->register_count * sizeof(uint64_t), false);
    if (head->register_count &&
        st_registers_read(&registers, st_sampled_arch()->status_layout, &words)) {
        sample.registers = &registers;
    }
    bpf->listener->sample(bpf->listener->context, &sample);
    return sample.time_ns > bpf->began_ns ? ENOUGH : 0;
}

static bool open_ring(struct st_bpf *bpf, size_t ring_size, struct st_error *err)
{
    bpf->state->ring_size = ring_size;
    bpf->ring_fd = bpf->lib.bpf_map__fd(map_named(bpf, "samples"));
    bpf->ring = bpf->lib.ring_buffer__new(bpf->ring_fd, deliver, bpf, NULL);
    return bpf->ring || st_fail_errno(err, "mapping the BPF ring buffer");
}

static bool follow_forks(struct st_bpf *bpf, struct st_error *err)
{
    bpf->fork_link = bpf->lib.bpf_program__attach(program_named(bpf, "follow"));
    return bpf->fork_link || st_fail_errno(err, "attaching BPF to sched_process_fork");
}

/*
 * The events are the processors', not the tasks'. They cost a context switch nothing, and a process
 * that lives for less than one period has its fair chance of a sample.
 */
static bool start_ticks(struct st_bpf *bpf, const st_u32s *cpus, const struct st_sampling *sampling,
                        struct st_error *err)
{
    struct perf_event_attr attr = st_perf_silent_event();
    attr.exclude_kernel = 0;
    st_perf_choose_ticks(&attr, sampling);
    int program = bpf->lib.bpf_program__fd(program_named(bpf, "sample"));
    ST_VEC_EACH (cpu, cpus) {
        int fd = st_perf_open(&attr, ST_ANY_TASK, (int)*cpu);
        if (fd < 0) {
            return st_perf_fail(err, ST_ANY_TASK);
        }
        st_vec_add(&bpf->events, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) != 0 ||
            ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0) {
            return st_fail_errno(err, "attaching BPF to a perf event");
        }
    }
    return true;
}

struct st_bpf *st_bpf_start(struct st_sampling *sampling, uint32_t pid, struct st_error *err)
{
    ST_AUTO_FREE st_u32s cpus = {0};
    if (!st_online_processors(&cpus, err)) {
        return NULL;
    }

    struct st_bpf *bpf = st_xnew(struct st_bpf);
    size_t ring_size =
        st_min(st_ring_size_for(sampling) << st_bit_width(cpus.count / 4), LARGEST_RING);
    bool ok = st_libbpf_load(&bpf->lib, err) && load(bpf, &cpus, ring_size, err) &&
              share_state(bpf, sampling, pid, err) && open_ring(bpf, ring_size, err) &&
              (pid == 0 || follow_forks(bpf, err)) && start_ticks(bpf, &cpus, sampling, err);
    if (!ok) {
        st_bpf_close(bpf);
        return NULL;
    }
    sampling->chain_limit = bpf->state->fp_slot ? ST_BPF_MAX_USER_DEPTH : bpf->state->chain_limit;
    return bpf;
}

int st_bpf_fd(const struct st_bpf *bpf)
{
    return bpf->ring_fd;
}

/* libbpf would go on for as long as samples come, which is for ever if we are the slower. */
void st_bpf_read(struct st_bpf *bpf, const struct st_listener *listener)
{
    bpf->listener = listener;
    bpf->began_ns = st_event_clock_ns();
    bpf->lib.ring_buffer__consume(bpf->ring);
}

struct st_perf_losses st_bpf_stop(struct st_bpf *bpf)
{
    ST_VEC_EACH (fd, &bpf->events) {
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
    }
    return (struct st_perf_losses){bpf->state->lost, bpf->state->unsampled_ns};
}

void st_bpf_close(struct st_bpf *bpf)
{
    if (!bpf) {
        return;
    }
    st_close_all(&bpf->events);
    if (bpf->state) {
        munmap(bpf->state, sizeof *bpf->state);
    }
    if (bpf->object) {
        bpf->lib.ring_buffer__free(bpf->ring);
        bpf->lib.bpf_link__destroy(bpf->fork_link);
        bpf->lib.bpf_object__close(bpf->object);
    }
    free(bpf);
}
