#include "tools/profile/perf.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/must.h"

#define CHANGES_RING (512 * ST_KIB)
#define SMALLEST_RING (128 * ST_KIB)
#define ALL_RINGS (256 * ST_MIB)
#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, since Linux 6.0 */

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

/* Each ring belongs to an event on our own task, so that it outlasts any that write to it. */
static bool open_rings(struct st_perf *perf, const st_u32s *cpus, struct st_error *err)
{
    struct perf_event_attr attr = st_perf_silent_event();
    attr.watermark = 1;
    attr.wakeup_watermark = (uint32_t)(perf->ring_size / 4);

    ST_VEC_EACH (cpu, cpus) {
        struct st_perf_ring ring = {.fd = st_perf_open(&attr, 0, (int)*cpu), .cpu = (int)*cpu};
        if (ring.fd < 0) {
            return st_perf_fail(err, 0);
        }
        ring.page = mmap(NULL, mapped_size(perf), PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, 0);
        st_vec_add(&perf->rings, ring);
        if (ring.page == MAP_FAILED) {
            return st_fail_as(err, ENOBUFS,
                              "no locked memory is left for the ring buffers: raise "
                              "ulimit -l or kernel.perf_event_mlock_kb");
        }
    }
    return true;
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

bool st_perf_init(struct st_perf *perf, const struct st_sampling *sampling, struct st_error *err)
{
    struct perf_event_attr *attr = &perf->attr;
    *attr = st_perf_silent_event();
    attr->read_format = FORMAT_LOST;
    attr->read_format = st_perf_is_possible(attr) ? FORMAT_LOST : 0;
    attr->read_format |= PERF_FORMAT_TOTAL_TIME_RUNNING;
    if (sampling) {
        attr->exclude_kernel = 0;
        perf->omits_kernel = !st_perf_is_possible(attr);
        attr->exclude_kernel = attr->exclude_callchain_kernel = perf->omits_kernel;
        st_perf_choose_ticks(attr, sampling);
        attr->exclude_idle = 1;
        perf->records.chain_limit = sampling->chain_limit;
        st_records_ask_for_stacks(attr, sampling->stack_bytes);
    }
    attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;

    st_must(st_vec_reserve(&perf->joined, ST_MAX_RECORD / sizeof(uint64_t)));
    return open_largest_rings(perf, sampling ? st_ring_size_for(sampling) : CHANGES_RING, err);
}

void st_perf_close(struct st_perf *perf)
{
    st_close_all(&perf->events);
    close_rings(perf);
    st_vec_free(&perf->joined);
}

bool st_perf_watch(struct st_perf *perf, int tid, bool from_exec, struct st_error *err)
{
    struct perf_event_attr attr = perf->attr;
    attr.inherit = tid != ST_ANY_TASK;
    attr.enable_on_exec = from_exec;
    perf->watches_processors = tid == ST_ANY_TASK;
    ST_VEC_EACH (ring, &perf->rings) {
        int fd = st_perf_open(&attr, tid, ring->cpu);
        if (fd < 0) {
            return st_perf_fail(err, tid);
        }
        st_vec_add(&perf->events, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 ||
            (!from_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)) {
            return st_fail_errno(err, "starting a perf event");
        }
    }
    return true;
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

    note_throttling(perf, ring, record->type, time_ns);
    st_record_deliver(record, time_ns, listener, &perf->records);
    __atomic_store_n(&ring->page->data_tail, tail + size, __ATOMIC_RELEASE);
}

void st_perf_read(struct st_perf *perf, uint64_t until_ns, const struct st_listener *listener)
{
    for (;;) {
        struct st_perf_ring *oldest = NULL;
        uint64_t time_ns = until_ns;
        ST_VEC_EACH (ring, &perf->rings) {
            uint64_t its_time = oldest_time(ring);
            oldest = its_time < time_ns ? ring : oldest;
            time_ns = st_min(its_time, time_ns);
        }
        if (!oldest) {
            return;
        }
        deliver_oldest(perf, oldest, time_ns, listener);
    }
}

void st_perf_stop(struct st_perf *perf)
{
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
