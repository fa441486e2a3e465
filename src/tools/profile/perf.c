#include "tools/profile/perf.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/must.h"

#define CHANGES_RING (512 * ST_KIB)
#define SMALLEST_RING (128 * ST_KIB)
#define ALL_RINGS (256 * ST_MIB)
static size_t mapped_size(const struct st_perf *perf)
{
    return (size_t)getpagesize() + perf->ring_size;
}

static void close_rings(struct st_perf *perf)
{
    ST_VEC_EACH (ring, &perf->rings) {
        if (ring->page != MAP_FAILED) {
            munmap(ring->page, mapped_size(perf));
        }
        close(ring->fd);
    }
    st_vec_free(&perf->rings);
}

/*
 * Each ring belongs to an event of ours that outlasts those that write to it. While any task has an
 * event, all context switches take longer, so it is the processor's where that is permitted.
 */
static bool open_ring(struct st_perf *perf, struct st_perf_ring ring, struct st_error *err)
{
    struct perf_event_attr attr = st_perf_silent_event();
    attr.watermark = 1;
    attr.wakeup_watermark = (uint32_t)(perf->ring_size / 4);
    int owner = perf->attr.sample_period ? 0 : ST_ANY_TASK;
    ring.fd = st_perf_open(&attr, owner, ring.cpu);
    if (ring.fd < 0) {
        return st_perf_fail(err, owner);
    }

    ring.page = mmap(NULL, mapped_size(perf), PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, 0);
    st_vec_add(&perf->rings, ring);
    return ring.page != MAP_FAILED ||
           st_fail_as(err, ENOBUFS,
                      "no locked memory is left for the ring buffers: raise "
                      "ulimit -l or kernel.perf_event_mlock_kb");
}

static bool open_rings(struct st_perf *perf, const st_u32s *cpus, struct st_error *err)
{
    bool ok = true;
    ST_VEC_EACH (cpu, cpus) {
        struct st_perf_ring ring = {.cpu = (int)*cpu};
        ok = ok && open_ring(perf, ring, err);
        ring.is_for_switches = true;
        ok = ok && (!perf->switch_attr.sample_period || open_ring(perf, ring, err));
    }
    return ok;
}

static bool open_largest_rings(struct st_perf *perf, size_t wanted, struct st_error *err)
{
    ST_AUTO_FREE st_u32s cpus = {0};
    bool ok = st_online_processors(&cpus, err);
    perf->ring_size = wanted;
    while (perf->ring_size > CHANGES_RING && perf->ring_size * cpus.count > ALL_RINGS) {
        perf->ring_size /= 2;
    }
    while (ok && !open_rings(perf, &cpus, err)) {
        close_rings(perf);
        perf->ring_size /= 2;
        ok = err->code == ENOBUFS && perf->ring_size >= SMALLEST_RING;
    }
    return ok;
}

/* A power of two that holds a quarter to half a second of a busy processor's largest samples. */
static size_t ring_size_for(const struct st_sampling *sampling)
{
    uint64_t per_second = sampling->frequency * (sampling->stack_bytes + 2 * ST_KIB);
    return (size_t)1 << st_bit_width(st_min(st_max(per_second, ST_MIB), 16 * ST_MIB) / 4);
}

static void ask_for_samples(struct st_perf *perf, struct st_sampling *sampling)
{
    static const uint32_t copies[] = {
        [ST_UNWIND_AUTO] = 32 * ST_KIB, [ST_UNWIND_FP] = 0, [ST_UNWIND_DWARF] = 64 * ST_KIB};
    sampling->stack_bytes = st_sampled_arch() ? copies[sampling->unwinding] : 0;
    sampling->stops_at_holes = true;

    struct perf_event_attr *attr = &perf->attr;
    attr->exclude_kernel = 0;
    perf->omits_kernel = !st_perf_is_possible(attr);
    attr->exclude_kernel = attr->exclude_callchain_kernel = perf->omits_kernel;
    st_perf_choose_ticks(attr, sampling);
    attr->exclude_idle = 1;
    st_records_ask_for_stacks(attr, sampling->stack_bytes);
    perf->records.layout = st_sample_layout_of(attr, st_sampled_arch());
    perf->records.chain_limit = sampling->chain_limit;

    if (sampling->is_wall && !perf->omits_kernel) {
        perf->switch_attr = *attr;
        perf->switch_attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
        perf->switch_attr.sample_period = 1;
        perf->switch_records = perf->records;
        perf->switch_records.kind = ST_SAMPLE_SWITCH;
    }
    attr->context_switch = sampling->is_wall;
}

static void ask_for_changes(struct perf_event_attr *attr)
{
    attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
}

bool st_perf_init(struct st_perf *perf, struct st_sampling *sampling, struct st_error *err)
{
    struct perf_event_attr *attr = &perf->attr;
    *attr = st_perf_silent_event();
    attr->read_format = ST_FORMAT_LOST;
    attr->read_format = st_perf_is_possible(attr) ? ST_FORMAT_LOST : 0;
    attr->read_format |= PERF_FORMAT_TOTAL_TIME_RUNNING;
    if (sampling) {
        ask_for_samples(perf, sampling);
    }
    ask_for_changes(attr);

    st_must(st_vec_reserve(&perf->joined, ST_MAX_RECORD / sizeof(uint64_t)));
    return open_largest_rings(perf, sampling ? ring_size_for(sampling) : CHANGES_RING, err);
}

void st_perf_close(struct st_perf *perf)
{
    st_close_all(&perf->events);
    st_close_all(&perf->switch_events);
    close_rings(perf);
    st_vec_free(&perf->joined);
}

static bool open_event(struct st_perf *perf, const struct st_perf_ring *ring,
                       struct st_perf_target target, struct st_error *err)
{
    struct perf_event_attr attr = ring->is_for_switches ? perf->switch_attr : perf->attr;
    if (target.is_unsampled) {
        attr = st_perf_silent_event();
        ask_for_changes(&attr);
    }
    attr.inherit = target.tid != ST_ANY_TASK;
    attr.enable_on_exec = target.from_exec;

    int fd = target.has_cgroup ? st_perf_open_on_cgroup(&attr, target.cgroup_fd, ring->cpu)
                               : st_perf_open(&attr, target.tid, ring->cpu);
    if (fd < 0) {
        return st_perf_fail(err, target.tid);
    }
    st_vec_add(ring->is_for_switches ? &perf->switch_events : &perf->events, fd);
    return (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0 &&
            (target.from_exec || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0)) ||
           st_fail_errno(err, "starting a perf event");
}

bool st_perf_watch(struct st_perf *perf, struct st_perf_target target, struct st_error *err)
{
    bool ok = true;
    perf->watches_processors = target.tid == ST_ANY_TASK;
    ST_VEC_EACH (ring, &perf->rings) {
        if (!ring->is_for_switches || !target.is_unsampled) {
            ok = ok && open_event(perf, ring, target, err);
        }
    }
    return ok;
}

/* Records are whole words, so no word wraps around. */
static const void *ring_at(const struct st_perf_ring *ring, uint64_t position)
{
    const struct perf_event_mmap_page *page = ring->page;
    return (const uint8_t *)page + page->data_offset + (position & (page->data_size - 1));
}

/* The time of the ring's oldest record; UINT64_MAX if it has none. */
static uint64_t oldest_time(const struct st_perf_ring *ring)
{
    uint64_t tail = ring->page->data_tail;
    if (tail == __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE)) {
        return UINT64_MAX;
    }
    return *(const uint64_t *)ring_at(ring, tail + st_record_time_offset(ring_at(ring, tail)));
}

static void note_throttling(struct st_perf *perf, struct st_perf_ring *ring, uint32_t type,
                            uint64_t time_ns)
{
    if (type == PERF_RECORD_THROTTLE) {
        perf->was_throttled = true;
        ring->throttled_ns = time_ns;
    } else if (type == PERF_RECORD_UNTHROTTLE && ring->throttled_ns) {
        perf->throttled_ns += time_ns - ring->throttled_ns;
        ring->throttled_ns = 0;
    }
}

static void deliver_oldest(struct st_perf *perf, struct st_perf_ring *ring, uint64_t time_ns,
                           const struct st_listener *listener)
{
    uint64_t tail = ring->page->data_tail;
    const struct perf_event_header *record = ring_at(ring, tail);
    size_t size = record->size;
    size_t room = perf->ring_size - (tail & (perf->ring_size - 1));
    if (size + ST_SLACK > room) {
        size_t first = st_min(size, room);
        memcpy(perf->joined.items, record, first);
        memcpy((uint8_t *)perf->joined.items + first, ring_at(ring, 0), size - first);
        record = (const struct perf_event_header *)perf->joined.items;
    }

    if (!ring->is_for_switches) {
        note_throttling(perf, ring, record->type, time_ns);
        st_record_deliver(record, time_ns, listener, &perf->records);
    } else if (record->type == PERF_RECORD_SAMPLE) {
        st_record_deliver(record, time_ns, listener, &perf->switch_records);
    }
    __atomic_store_n(&ring->page->data_tail, tail + size, __ATOMIC_RELEASE);
}

uint64_t st_perf_read(struct st_perf *perf, uint64_t until_ns, const struct st_listener *listener)
{
    for (;;) {
        struct st_perf_ring *oldest = NULL;
        uint64_t time_ns = UINT64_MAX;
        ST_VEC_EACH (ring, &perf->rings) {
            uint64_t its_time = oldest_time(ring);
            oldest = its_time < time_ns ? ring : oldest;
            time_ns = st_min(its_time, time_ns);
        }
        if (!oldest || time_ns >= until_ns) {
            return time_ns;
        }
        deliver_oldest(perf, oldest, time_ns, listener);
    }
}

/* Each of these records begins with the process. A fork's third word is the new thread. */
static bool changes_code(const struct st_perf_ring *ring, uint64_t position, uint32_t *pid)
{
    const struct perf_event_header *header = ring_at(ring, position);
    *pid = *(const uint32_t *)ring_at(ring, position + sizeof *header);
    if (header->type == PERF_RECORD_FORK) {
        return *pid == *(const uint32_t *)ring_at(ring, position + 2 * sizeof(uint64_t));
    }
    return header->type == PERF_RECORD_MMAP2 ||
           (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC);
}

bool st_perf_list_changes(const struct st_perf *perf, struct st_map *changed_ns)
{
    ST_VEC_EACH (ring, &perf->rings) {
        uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t at = ring->page->data_tail; at != head;) {
            const struct perf_event_header *header = ring_at(ring, at);
            uint64_t time_ns = *(const uint64_t *)ring_at(ring, at + st_record_time_offset(header));
            uint32_t pid;
            if (header->type == PERF_RECORD_LOST) {
                return false;
            }
            if (changes_code(ring, at, &pid)) {
                uint64_t known_ns = st_map_get(changed_ns, pid);
                st_must(
                    st_map_put(changed_ns, pid, known_ns ? st_min(known_ns, time_ns) : time_ns));
            }
            at += header->size;
        }
    }
    return true;
}

void st_perf_stop(struct st_perf *perf)
{
    ST_VEC_EACH (fd, &perf->switch_events) {
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
    }
    ST_VEC_EACH (fd, &perf->events) {
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
    }
}

/*
 * A ring tells of its losses only before its next record, so the events are asked for the last
 * ones. Those of tasks also know how long these ran; those of processors count idle time too.
 */
struct st_perf_losses st_perf_count_losses(const struct st_perf *perf)
{
    uint64_t lost = 0;
    uint64_t running_ns = 0;
    ST_VEC_EACH (fd, &perf->events) {
        struct {
            uint64_t value;
            uint64_t running_ns;
            uint64_t lost;
        } counts = {0};
        if (read(*fd, &counts, sizeof counts) > 0) {
            lost += counts.lost;
            running_ns += counts.running_ns;
        }
    }
    lost = st_max(lost, perf->records.lost);
    uint64_t sampled_ns = (perf->records.samples + lost) * perf->attr.sample_period;
    uint64_t shortfall_ns = running_ns - st_min(sampled_ns, running_ns);
    return (struct st_perf_losses){lost,
                                   perf->watches_processors ? perf->throttled_ns : shortfall_ns};
}

uint64_t st_perf_most_left_over_ns(const struct st_perf *perf)
{
    uint64_t events = perf->events.count + perf->records.forks * perf->rings.count;
    return perf->watches_processors ? 0 : events * perf->attr.sample_period;
}
