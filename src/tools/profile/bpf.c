#include "tools/profile/bpf.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/must.h"
#include "procfs/host.h"
#include "target/libbpf.h"

/* The shadows of all processors share a budget, and each has room for the largest stack. */
#define ALL_SHADOWS (128 * ST_MIB)
#define SMALLEST_SHADOW ST_MIB
#define LARGEST_SHADOW (8 * ST_MIB) /* the usual `ulimit -s` */
#define DWARF_FACTOR 8

#define FIRST_GUESS (64 * ST_KIB)
#define GUESS_FACTOR 4

ST_BPF_PROGRAM(sampler_object)

struct st_bpf {
    struct st_libbpf lib;
    const struct st_sampling *sampling;
    st_u32s cpus;
    struct bpf_object *object;
    ST_VEC(struct bpf_link *) links;
    struct bpf_link *iterator;
    struct ring_buffer *doorbell;
    struct st_bpf_state *state;
    struct st_bpf_lane *rings;
    st_lanes lanes;
    st_fds events;
    bool resumes_by_kprobe;
};

static struct bpf_map *map_named(const struct st_bpf *bpf, const char *name)
{
    return bpf->lib.bpf_object__find_map_by_name(bpf->object, name);
}

static struct bpf_program *program_named(const struct st_bpf *bpf, const char *name)
{
    return bpf->lib.bpf_object__find_program_by_name(bpf->object, name);
}

static uint32_t lane_count(const struct st_bpf *bpf)
{
    return *st_vec_last(&bpf->cpus) + 1;
}

static uint32_t shadow_pages(const struct st_sampling *sampling)
{
    return sampling->stack_bytes ? sampling->stack_bytes / ST_BPF_PAGE + ST_BPF_FIXED_PAGES : 0;
}

static uint32_t stack_bytes_for(enum st_unwinding unwinding, size_t cpu_count)
{
    if (unwinding == ST_UNWIND_FP || !st_sampled_arch()) {
        return 0;
    }
    uint64_t share = ALL_SHADOWS >> st_bit_width(cpu_count - 1);
    share = st_min(st_max(share, SMALLEST_SHADOW), LARGEST_SHADOW);
    return (uint32_t)(unwinding == ST_UNWIND_DWARF ? share * DWARF_FACTOR : share);
}

/* The verifier takes its time, so it sees only the programs that will run. */
static void choose_programs(struct st_bpf *bpf, const struct st_subjects *subjects)
{
    bool is_wall = bpf->sampling->is_wall;
    bpf->resumes_by_kprobe =
        is_wall && bpf->lib.libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) < 0;
    const struct {
        const char *name;
        bool is_needed;
    } programs[] = {
        {"on_fork", subjects->inferiors.count > 0},
        {"on_switch", is_wall},
        {"on_waking", is_wall},
        {"on_birth", is_wall},
        {"list_waits", is_wall},
        {"on_resume", is_wall && !bpf->resumes_by_kprobe},
        {"on_resume_by_kprobe", bpf->resumes_by_kprobe},
    };
    for (size_t i = 0; i < ST_COUNT(programs); i++) {
        bpf->lib.bpf_program__set_autoload(program_named(bpf, programs[i].name),
                                           programs[i].is_needed);
    }
}

static bool set_size(struct st_bpf *bpf, const char *name, uint64_t entries)
{
    return bpf->lib.bpf_map__set_max_entries(map_named(bpf, name), (uint32_t)entries) == 0;
}

static bool load(struct st_bpf *bpf, const struct st_subjects *subjects, struct st_error *err)
{
    const struct st_libbpf *lib = &bpf->lib;
    bpf->object = lib->bpf_object__open_mem(sampler_object().text, sampler_object().length, NULL);
    if (bpf->object) {
        choose_programs(bpf, subjects);
    }
    if (bpf->object && set_size(bpf, "lanes", lane_count(bpf)) &&
        set_size(bpf, "shadows", (uint64_t)lane_count(bpf) * shadow_pages(bpf->sampling) + 1) &&
        set_size(bpf, "doorbell", (uint64_t)getpagesize()) &&
        lib->bpf_object__load(bpf->object) == 0) {
        return true;
    }
    if (errno == EPERM) {
        return st_fail_as(err, EPERM, "BPF is not permitted: it needs CAP_BPF and CAP_PERFMON");
    }
    return st_fail_errno(err, "the BPF program needs Linux 5.17 with BTF, and did not load");
}

static void *map_array(const struct st_bpf *bpf, const char *name, size_t size,
                       struct st_error *err)
{
    void *values = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf->lib.bpf_map__fd(map_named(bpf, name)), 0);
    if (values == MAP_FAILED) {
        st_fail_errno(err, "mapping the BPF program's %s", name);
        return NULL;
    }
    return values;
}

/*
 * The kernel's struct pt_regs begins as a core's registers do. A signal's frame may have its
 * siginfo before the ucontext, and the registers may follow a word of the mcontext.
 */
static void describe_registers(struct st_bpf_state *state, const struct st_arch *arch)
{
    const struct st_register_layout *layout = arch->status_layout;
    const struct st_mode_test *compat = &arch->is_compat_mode;
    state->slots = (struct st_bpf_slots){
        .count = (uint32_t)st_max(layout->count, compat->slot + 1U),
        .pc = st_layout_slot_of(layout, ST_SLOT_PC),
        .sp = st_layout_slot_of(layout, arch->sp),
        .fp = arch->has_plain_callchain ? st_layout_slot_of(layout, arch->fp) : 0,
        .goroutine = st_layout_slot_of(layout, arch->go.goroutine),
        .mode = compat->slot,
        .mode_mask = compat->mask,
        .mode_32_bit = compat->value,
    };

    state->address_mask =
        arch->signature_note ? ((uint64_t)1 << ST_BPF_ADDRESS_BITS) - 1 : UINT64_MAX;

    size_t machine_context = offsetof(ucontext_t, uc_mcontext);
    size_t lead = (arch->trampolines->context_offset - machine_context) % sizeof(siginfo_t);
    state->saved_sp = machine_context - offsetof(ucontext_t, uc_stack) + lead +
                      st_layout_slot_of(arch->context_layout, arch->sp) * sizeof(uint64_t);
}

static bool share_state(struct st_bpf *bpf, const struct st_subjects *subjects,
                        struct st_error *err)
{
    struct st_bpf_state *state = bpf->state = map_array(bpf, "state", sizeof *state, err);
    if (!state) {
        return false;
    }
    state->subject = subjects->inferiors.count > 0 ? ST_BPF_PROCESSES
                     : subjects->cgroup_id         ? ST_BPF_CGROUP
                                                   : ST_BPF_ALL;
    state->cgroup = subjects->cgroup_id;
    state->only_tid = subjects->choice->tid;
    state->pid_namespace = st_pid_namespace();
    state->is_outermost = st_sees_whole_machine();
    state->period_ns = st_period_ns(bpf->sampling);
    state->shadow_pages = shadow_pages(bpf->sampling);
    state->guessed_stack = FIRST_GUESS;
    state->chain_limit = (uint32_t)st_min(bpf->sampling->chain_limit, ST_BPF_MAX_DEPTH);
    if (st_sampled_arch()) {
        describe_registers(state, st_sampled_arch());
    }
    return state->pid_namespace || st_fail_as(err, ENOENT, "BPF needs /proc to be mounted");
}

static int ignore_ring(void *context, void *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return 0;
}

/* Little of a mirror is ever touched, and only that takes memory. */
static bool open_lanes(struct st_bpf *bpf, struct st_error *err)
{
    bpf->rings = map_array(bpf, "lanes", lane_count(bpf) * sizeof *bpf->rings, err);
    if (!bpf->rings) {
        return false;
    }
    ST_VEC_EACH (cpu, &bpf->cpus) {
        struct st_lane_reader lane = {
            .ring = &bpf->rings[*cpu],
            .mirror = st_xcalloc(bpf->state->shadow_pages + 1, ST_BPF_PAGE),
            .cpu = *cpu,
            .chain_limit = bpf->state->chain_limit,
        };
        st_vec_add(&bpf->lanes, lane);
    }
    bpf->doorbell = bpf->lib.ring_buffer__new(st_bpf_doorbell(bpf), ignore_ring, NULL, NULL);
    return bpf->doorbell || st_fail_errno(err, "mapping the BPF ring buffer");
}

static bool keep_link(struct st_bpf *bpf, struct bpf_link *link, const char *place,
                      struct st_error *err)
{
    if (!link) {
        return st_fail_errno(err, "attaching BPF to %s", place);
    }
    st_vec_add(&bpf->links, link);
    return true;
}

static bool attach(struct st_bpf *bpf, const char *name, const char *place, struct st_error *err)
{
    return keep_link(bpf, bpf->lib.bpf_program__attach(program_named(bpf, name)), place, err);
}

/* GCC mostly gives the function the second name. */
static bool attach_to_resume(struct st_bpf *bpf, struct st_error *err)
{
    static const char *const names[] = {"finish_task_switch", "finish_task_switch.isra.0"};
    if (!bpf->resumes_by_kprobe) {
        return attach(bpf, "on_resume", "sched_exit_tp", err);
    }
    struct bpf_program *program = program_named(bpf, "on_resume_by_kprobe");
    struct bpf_link *link = NULL;
    for (size_t i = 0; !link && i < ST_COUNT(names); i++) {
        link = bpf->lib.bpf_program__attach_kprobe(program, false, names[i]);
    }
    return keep_link(bpf, link, "finish_task_switch, which takes kprobes before Linux 6.16", err);
}

static bool attach_to_scheduler(struct st_bpf *bpf, struct st_error *err)
{
    bool ok = attach_to_resume(bpf, err) && attach(bpf, "on_waking", "sched_waking", err) &&
              attach(bpf, "on_switch", "sched_switch", err) &&
              attach(bpf, "on_birth", "sched_wakeup_new", err) &&
              attach(bpf, "list_waits", "the list of tasks", err);
    bpf->iterator = ok ? *st_vec_last(&bpf->links) : NULL;
    return ok;
}

/*
 * The events are the processors', not the tasks'. They cost a context switch nothing, and a process
 * that lives for less than one period has its fair chance of a sample.
 */
static bool open_ticks(struct st_bpf *bpf, struct st_error *err)
{
    struct perf_event_attr attr = st_perf_silent_event();
    attr.exclude_kernel = 0;
    st_perf_choose_ticks(&attr, bpf->sampling);
    int program = bpf->lib.bpf_program__fd(program_named(bpf, "on_tick"));
    ST_VEC_EACH (cpu, &bpf->cpus) {
        int fd = st_perf_open(&attr, ST_ANY_TASK, (int)*cpu);
        if (fd < 0) {
            return st_perf_fail(err, ST_ANY_TASK);
        }
        st_vec_add(&bpf->events, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) != 0) {
            return st_fail_errno(err, "attaching BPF to a perf event");
        }
    }
    return true;
}

struct st_bpf *st_bpf_open(struct st_sampling *sampling, const struct st_subjects *subjects,
                           struct st_error *err)
{
    struct st_bpf *bpf = st_xnew(struct st_bpf);
    bpf->sampling = sampling;
    bool ok = st_online_processors(&bpf->cpus, err) && st_libbpf_load(&bpf->lib, err);
    sampling->stack_bytes = ok ? stack_bytes_for(sampling->unwinding, bpf->cpus.count) : 0;
    ok = ok && load(bpf, subjects, err) && share_state(bpf, subjects, err) &&
         open_lanes(bpf, err) && open_ticks(bpf, err) &&
         (subjects->inferiors.count == 0 || attach(bpf, "on_fork", "sched_process_fork", err)) &&
         (!sampling->is_wall || attach_to_scheduler(bpf, err));
    if (!ok) {
        st_bpf_close(bpf);
        return NULL;
    }
    sampling->chain_limit = bpf->state->slots.fp ? ST_BPF_MAX_USER_DEPTH : bpf->state->chain_limit;
    return bpf;
}

static __u64 *word_of(const struct st_bpf *bpf, uint32_t pid)
{
    return &bpf->state->followed[pid % ST_BPF_MAX_PIDS / 64];
}

void st_bpf_follow(struct st_bpf *bpf, uint32_t pid)
{
    __atomic_fetch_or(word_of(bpf, pid), (uint64_t)1 << pid % 64, __ATOMIC_SEQ_CST);
}

bool st_bpf_follows(const struct st_bpf *bpf, uint32_t pid)
{
    return bpf->state->subject != ST_BPF_PROCESSES ||
           __atomic_load_n(word_of(bpf, pid), __ATOMIC_RELAXED) >> pid % 64 & 1;
}

bool st_bpf_start(struct st_bpf *bpf, struct st_error *err)
{
    ST_VEC_EACH (fd, &bpf->events) {
        if (ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0) != 0) {
            return st_fail_errno(err, "starting a perf event");
        }
    }
    return true;
}

st_lanes *st_bpf_lanes(struct st_bpf *bpf)
{
    return &bpf->lanes;
}

int st_bpf_doorbell(const struct st_bpf *bpf)
{
    return bpf->lib.bpf_map__fd(map_named(bpf, "doorbell"));
}

void st_bpf_answer_doorbell(struct st_bpf *bpf)
{
    bpf->lib.ring_buffer__consume(bpf->doorbell);
    ST_VEC_EACH (lane, &bpf->lanes) {
        __atomic_store_n(&lane->ring->has_rung, 0, __ATOMIC_RELAXED);
    }
}

void st_bpf_copy_more(struct st_bpf *bpf)
{
    struct st_bpf_state *state = bpf->state;
    state->guessed_stack = st_min(state->guessed_stack * GUESS_FACTOR, bpf->sampling->stack_bytes);
}

void st_bpf_expect_heap_code(struct st_bpf *bpf)
{
    bpf->state->has_heap_code = true;
}

/* A read that has passed a million tasks without output fails with EAGAIN, and may go on. */
void st_bpf_list_waits(struct st_bpf *bpf, st_open_waits *waits)
{
    int fd = bpf->lib.bpf_iter_create(bpf->lib.bpf_link__fd(bpf->iterator));
    size_t size = 0;
    for (ssize_t got = fd >= 0; got > 0 || (got < 0 && errno == EAGAIN);) {
        waits->count = size / sizeof *waits->items;
        st_must(st_vec_reserve(waits, 2));
        got =
            read(fd, (uint8_t *)waits->items + size, waits->capacity * sizeof *waits->items - size);
        size += got > 0 ? (size_t)got : 0;
    }
    waits->count = size / sizeof *waits->items;
    if (fd >= 0) {
        close(fd);
    }
}

struct st_perf_losses st_bpf_count_losses(const struct st_bpf *bpf)
{
    struct st_perf_losses losses = {0};
    ST_VEC_EACH (lane, &bpf->lanes) {
        losses.records += lane->ring->lost;
        losses.unsampled_ns += lane->ring->unsampled_ns;
    }
    return losses;
}

void st_bpf_stop_ticks(struct st_bpf *bpf)
{
    ST_VEC_EACH (fd, &bpf->events) {
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
    }
}

void st_bpf_detach(struct st_bpf *bpf)
{
    ST_VEC_EACH (link, &bpf->links) {
        bpf->lib.bpf_link__destroy(*link);
    }
    st_vec_free(&bpf->links);
    bpf->iterator = NULL;
}

void st_bpf_close(struct st_bpf *bpf)
{
    if (!bpf) {
        return;
    }
    st_close_all(&bpf->events);
    st_bpf_detach(bpf);
    ST_VEC_EACH (lane, &bpf->lanes) {
        free(lane->mirror);
    }
    st_vec_free(&bpf->lanes);
    if (bpf->rings) {
        munmap(bpf->rings, lane_count(bpf) * sizeof *bpf->rings);
    }
    if (bpf->state) {
        munmap(bpf->state, sizeof *bpf->state);
    }
    if (bpf->object) {
        bpf->lib.ring_buffer__free(bpf->doorbell);
        bpf->lib.bpf_object__close(bpf->object);
    }
    st_vec_free(&bpf->cpus);
    free(bpf);
}
