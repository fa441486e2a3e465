/* How the threads of std and parking_lot block on Linux. Both sleep on a futex. */
#include "rust/runtimes/crate.h"

#define FUTEX_SIZE 4

/* Whoever sleeps on it needs all its holders gone: a reader does so only behind a writer. */
static bool describe_lock(struct st_wait_query *query, const char *name, uint64_t addr,
                          uint64_t holders)
{
    query->wait = (struct st_wait){ST_WAIT_LOCK, .name = name, .addr = addr, .permits = {1}};
    query->demand = (struct st_demand){st_resource_key(addr, ST_SIDE_BLOCKING),
                                       {.addr = addr},
                                       .wanted = holders,
                                       .total = holders,
                                       .is_taken = true};
    return holders > 0;
}

static uint64_t peek(struct st_wait_query *query, uint64_t addr, unsigned size)
{
    return st_cached_peek(&query->paths->reader->memory, addr, size);
}

static bool read_std_mutex(struct st_wait_query *query, uint64_t futex)
{
    enum {
        CONTENDED = 2
    };
    return describe_lock(query, "Mutex", futex, peek(query, futex, FUTEX_SIZE) == CONTENDED);
}

static bool read_std_reader(struct st_wait_query *query, uint64_t futex)
{
    enum {
        WRITE_LOCKED = (1 << 30) - 1 /* and the mask of the count of readers */
    };
    uint64_t readers = peek(query, futex, FUTEX_SIZE) & WRITE_LOCKED;
    return describe_lock(query, "RwLock", futex, readers == WRITE_LOCKED ? 1 : readers);
}

static struct st_rust_field field_named(struct st_wait_query *query, const char *type,
                                        const char *name)
{
    return st_rust_find(st_rust_type_in(&query->paths->reader->target, type), name);
}

static bool read_std_writer(struct st_wait_query *query, uint64_t futex)
{
    struct st_rust_field notify =
        field_named(query, "std::sys::sync::rwlock::futex::RwLock", "writer_notify");
    return notify.type && read_std_reader(query, futex - notify.offset);
}

/* A parked thread sleeps on a futex of its own, and keeps the lock's address beside it. */
static uint64_t parked_on(struct st_wait_query *query, uint64_t futex)
{
    const char *thread_data = "parking_lot_core::parking_lot::ThreadData";
    struct st_rust_field parker = field_named(query, thread_data, "parker");
    if (!parker.type || peek(query, futex, FUTEX_SIZE) != 1) {
        return 0;
    }
    return st_read_field(query->paths->reader, futex - parker.offset,
                         field_named(query, thread_data, "key"));
}

static bool read_parking_mutex(struct st_wait_query *query, uint64_t futex)
{
    enum {
        LOCKED_AND_PARKED = 3
    };
    uint64_t addr = parked_on(query, futex);
    return addr && describe_lock(query, "Mutex", addr, peek(query, addr, 1) == LOCKED_AND_PARKED);
}

/* A writer that waits for the readers to leave adds 1 to the address. */
static bool read_parking_rwlock(struct st_wait_query *query, uint64_t futex)
{
    enum {
        WRITER = 8,
        ONE_READER = 16
    };
    uint64_t addr = parked_on(query, futex) & ~1ULL;
    uint64_t state = addr ? peek(query, addr, FUTEX_SIZE) : 0;
    return describe_lock(query, "RwLock", addr, state / ONE_READER ?: (state & WRITER) != 0);
}

static const struct st_known_call calls[] = {
    {"std::sys::sync::mutex::", "lock_contended", ST_WAITS_FOR_LOCK, read_std_mutex},
    {"std::sys::sync::rwlock::", "read_contended", ST_WAITS_FOR_LOCK, read_std_reader},
    {"std::sys::sync::rwlock::", "write_contended", ST_WAITS_FOR_LOCK, read_std_writer},
    {"parking_lot::raw_mutex::", "lock_slow", ST_WAITS_FOR_LOCK, read_parking_mutex},
    {"parking_lot::raw_rwlock::", "lock_shared_slow", ST_WAITS_FOR_LOCK, read_parking_rwlock},
    {"parking_lot::raw_rwlock::", "lock_exclusive_slow", ST_WAITS_FOR_LOCK, read_parking_rwlock},
    {"lock_api::", "try_lock_for", ST_GIVES_UP},
    {"lock_api::", "try_lock_until", ST_GIVES_UP},
    {"lock_api::", "try_read_for", ST_GIVES_UP},
    {"lock_api::", "try_read_until", ST_GIVES_UP},
    {"lock_api::", "try_write_for", ST_GIVES_UP},
    {"lock_api::", "try_write_until", ST_GIVES_UP},
    {"std::thread::", "sleep", ST_BLOCKS},
    {"std::thread::", "park", ST_BLOCKS},
    {"std::thread::", "park_timeout", ST_BLOCKS},
    {"std::thread::", "join", ST_BLOCKS},
    {"std::sys::sync::condvar::", "wait", ST_BLOCKS},
    {"std::sys::sync::condvar::", "wait_timeout", ST_BLOCKS},
    {"parking_lot::condvar::", "wait_until_internal", ST_BLOCKS},
    {"std::process::", "wait", ST_BLOCKS},
    {"std::process::", "output", ST_BLOCKS},
    {"std::process::", "status", ST_BLOCKS},
    {0},
};

const struct st_crate st_std_crate = {.calls = calls};
