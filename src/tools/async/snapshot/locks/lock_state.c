/* What the locks of each crate, their guards and their waiters say of themselves. */
#include "base/scan.h"
#include "rust/names.h"
#include "tools/async/snapshot/locks/locks.h"

#define MOST_LOCK_LAYERS 8
#define MOST_STEPS 256 /* in one value */

static struct st_slice full_name(struct st_rust_type *type)
{
    return st_slice_of(st_rust_full_name(type));
}

static bool is_same_crate(struct st_rust_type *a, struct st_rust_type *b)
{
    struct st_slice left = full_name(a);
    struct st_slice right = full_name(b);
    return st_slice_equal(st_scan_until(&left, ':'), st_scan_until(&right, ':'));
}

static bool is_called(const struct st_rust_type *type, const char *word)
{
    return st_rust_mentions(st_rust_base_name(type->name), word);
}

static bool read_number(struct st_snapshot *snapshot, struct st_rust_value value, const char *name,
                        uint64_t *number)
{
    struct st_rust_field field = st_rust_unwrap(st_rust_find(value.type, name));
    return field.type && field.type->size - 1 < sizeof *number &&
           st_cached_read(&snapshot->reader.memory, value.addr + field.offset,
                          (unsigned)field.type->size, number);
}

/* A lock may be built on another, such as a semaphore, and its waiters then point at that. */
static uint64_t innermost_addr(struct st_rust_value lock)
{
    for (int layer = 0; layer < MOST_LOCK_LAYERS; layer++) {
        const struct st_rust_members *members = &st_rust_load(lock.type)->members;
        const struct st_rust_member *inner = NULL;
        for (size_t i = 0; i < members->count && !inner; i++) {
            inner = st_rust_is_lock(members->items[i].type) ? &members->items[i] : NULL;
        }
        if (!inner) {
            break;
        }
        lock = (struct st_rust_value){inner->type, lock.addr + inner->offset};
    }
    return lock.addr;
}

/* The lock of its own crate that a guard or a waiter points at. Its type is NULL if none. */
static struct st_rust_value lock_of(struct st_snapshot *snapshot, struct st_rust_value value)
{
    snapshot->parts.count = 0;
    st_vec_add(&snapshot->parts, value);
    for (size_t i = 0; i < st_min(snapshot->parts.count, MOST_STEPS); i++) {
        struct st_rust_value part = snapshot->parts.items[i];
        struct st_rust_type *target = part.type->target;
        if (!target) {
            st_snapshot_parts(snapshot, part, ST_REACHES_LOCK);
        } else if (st_rust_is_lock(target) && is_same_crate(target, value.type)) {
            snapshot->parts.count = 0;
            st_snapshot_parts(snapshot, part, ST_REACHES_ALL);
            return snapshot->parts.count == 1 ? snapshot->parts.items[0]
                                              : (struct st_rust_value){0};
        }
    }
    return (struct st_rust_value){0};
}

/* Mutex and RwLock are a semaphore, which hands permits to its waiters before they are polled. */
static bool read_tokio(struct st_snapshot *snapshot, struct st_rust_value waiter,
                       struct st_lock *lock, struct st_lock_wait *wait)
{
    uint64_t state;
    uint64_t missing;
    uint64_t is_queued;
    if (!read_number(snapshot, lock->value, "permits", &state) ||
        !read_number(snapshot, waiter, "num_permits", &wait->wanted) ||
        !read_number(snapshot, waiter, "state", &missing) ||
        !read_number(snapshot, waiter, "queued", &is_queued) || !is_queued ||
        missing > wait->wanted) {
        return false;
    }
    wait->granted = wait->wanted - missing;
    lock->is_taken = state == 0; /* bit 0 is "closed", and the rest counts free permits */
    return true;
}

static bool read_locked_bit(struct st_snapshot *snapshot, struct st_rust_value waiter,
                            struct st_lock *lock, struct st_lock_wait *wait)
{
    (void)waiter;
    (void)wait;
    uint64_t state = 0;
    bool is_read = read_number(snapshot, lock->value, "state", &state);
    lock->is_taken = state & 1;
    return is_read;
}

static const struct {
    const char *waiter; /* the start of its full name */
    bool (*read)(struct st_snapshot *snapshot, struct st_rust_value waiter, struct st_lock *lock,
                 struct st_lock_wait *wait);
} readers[] = {
    {"tokio::sync::batch_semaphore::Acquire", read_tokio},
    {"futures_util::lock::mutex::", read_locked_bit},
    {"async_lock::mutex::Lock", read_locked_bit},
};

void st_add_holder(struct st_locks *self, struct st_lock_holder holder)
{
    struct st_lock *lock = &self->locks.items[holder.lock];
    holder.next = lock->first_holder;
    lock->first_holder = (uint32_t)self->holders.count;
    st_vec_add(&self->holders, holder);
}

static void add_wait(struct st_locks *self, const struct st_lock *found, struct st_lock_wait wait)
{
    uint64_t addr = innermost_addr(found->value);
    uint64_t known = st_map_get(&self->by_addr, addr);
    if (!known) {
        st_vec_add(&self->locks, *found);
        st_must(st_map_put(&self->by_addr, addr, self->locks.count));
    }
    wait.lock = (uint32_t)(known ? known : self->locks.count) - 1;
    struct st_lock *lock = &self->locks.items[wait.lock];
    wait.next = lock->first_wait;
    lock->first_wait = (uint32_t)self->waits.count;
    lock->permits = st_max(lock->permits, wait.wanted);
    st_vec_add(&self->waits, wait);
    if (wait.granted > 0) {
        st_add_holder(self,
                      (struct st_lock_holder){wait.node, ST_NONE, ST_NONE, .kind = ST_HOLDER_GRANT,
                                              .permits = wait.granted, .lock = wait.lock});
    }
}

static void find_wait(struct st_locks *self, uint32_t index)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_rust_value waiter = snapshot->nodes.items[index].value;
    struct st_lock_wait wait = {index, .wanted = 1};
    struct st_lock lock = {lock_of(snapshot, waiter), .first_wait = ST_NONE,
                           .first_holder = ST_NONE};
    if (!lock.value.type) {
        return;
    }
    for (size_t i = 0; i < ST_COUNT(readers); i++) {
        if (st_slice_starts(full_name(waiter.type), readers[i].waiter)) {
            lock.has_known_state = true;
            if (readers[i].read(snapshot, waiter, &lock, &wait)) {
                add_wait(self, &lock, wait);
            }
            return;
        }
    }
    if (snapshot->nodes.items[index].child_count == 0) {
        add_wait(self, &lock, wait);
    }
}

static bool is_waiter(const struct st_snapshot_node *node)
{
    const struct st_rust_type *type = node->value.type;
    return node->state == ST_STATE_PENDING && !node->fault && !node->is_reference &&
           node->value.addr && (type->reach & ST_REACHES_LOCK) &&
           (is_called(type, "Lock") || is_called(type, "Acquire"));
}

void st_find_waits(struct st_locks *self)
{
    const struct st_snapshot *snapshot = self->snapshot;
    for (uint32_t i = 0; i < snapshot->nodes.count; i++) {
        if (is_waiter(&snapshot->nodes.items[i])) {
            find_wait(self, i);
        }
    }
}

bool st_add_guard_holder(struct st_locks *self, struct st_rust_value guard,
                         struct st_lock_holder holder)
{
    struct st_rust_value value = lock_of(self->snapshot, guard);
    uint64_t known = value.type ? st_map_get(&self->by_addr, innermost_addr(value)) : 0;
    struct st_lock *lock = known ? &self->locks.items[known - 1] : NULL;

    /* A lock keeps its waiters behind a blocking mutex, which has guards of its own. */
    if (lock && is_same_crate(value.type, lock->value.type)) {
        if (!read_number(self->snapshot, guard, "permits_acquired", &holder.permits) ||
            !is_called(guard.type, "Write")) {
            holder.permits = 1;
        }
        holder.lock = (uint32_t)known - 1;
        lock->value = value.type->size > lock->value.type->size ? value : lock->value;
        lock->guard = lock->guard ? lock->guard : guard.type;
        lock->permits = st_max(lock->permits, holder.permits);
        st_add_holder(self, holder);
    }
    return value.type != NULL;
}

static uint64_t guarded_by(struct st_rust_type *guard)
{
    struct st_rust_type *guarded = st_rust_type_argument(guard, 0);
    return guarded ? st_rust_identity(guarded) : 0;
}

/* A mapped guard has the type of a part of what its lock has. */
bool st_may_guard(struct st_rust_type *guard, const struct st_lock *lock)
{
    return lock->guard && is_same_crate(guard, lock->guard) &&
           is_called(guard, "RwLock") == is_called(lock->guard, "RwLock") &&
           is_called(guard, "Mutex") == is_called(lock->guard, "Mutex") &&
           (is_called(guard, "Mapped") || is_called(lock->guard, "Mapped") ||
            guarded_by(guard) == guarded_by(lock->guard));
}

/* The permits that guards have. A RwLock tells its number only through a writer. */
static bool count_guarded(const struct st_locks *self, const struct st_lock *lock, uint64_t *count)
{
    *count = lock->permits;
    for (uint32_t i = lock->first_wait; i != ST_NONE; i = self->waits.items[i].next) {
        if (__builtin_sub_overflow(*count, self->waits.items[i].granted, count)) {
            return false;
        }
    }
    return lock->has_known_state && lock->is_taken && lock->guard &&
           (lock->permits > 1 || !is_called(lock->guard, "RwLock"));
}

static bool is_same_holder(const struct st_lock_holder *a, const struct st_lock_holder *b)
{
    return a->node == b->node && a->thread == b->thread &&
           (a->node != ST_NONE || a->thread != ST_NONE);
}

void st_check_holders(struct st_locks *self, uint32_t index)
{
    struct st_lock *lock = &self->locks.items[index];
    uint64_t guarded;
    bool is_counted = count_guarded(self, lock, &guarded);
    bool is_free = lock->has_known_state && !lock->is_taken && lock->permits == 1;
    uint64_t held = 0;
    bool has_unseen = false;
    struct st_lock_holder *last = NULL;
    for (uint32_t *link = &lock->first_holder; *link != ST_NONE;) {
        struct st_lock_holder *holder = &self->holders.items[*link];
        bool is_grant = holder->kind == ST_HOLDER_GRANT;
        bool is_stale = is_free || (is_counted && st_max(holder->permits, 1) > guarded);
        bool is_repeated = lock->permits == 1 && last && is_same_holder(last, holder);
        if (!is_grant && (is_stale || is_repeated)) {
            if (!is_stale && !st_slice_equal(last->name, holder->name)) {
                last->name = (struct st_slice){0};
            }
            *link = holder->next;
            continue;
        }
        last = holder->kind == ST_HOLDER_GUARD ? holder : last;
        held += is_grant ? 0 : holder->permits;
        has_unseen |= holder->kind == ST_HOLDER_UNSEEN;
        link = &holder->next;
    }

    lock->has_known_holders = is_counted && !has_unseen && held == guarded;
    if (!is_counted || (held < guarded && !has_unseen)) {
        st_add_holder(self, (struct st_lock_holder){ST_NONE, ST_NONE, ST_NONE,
                                                    .kind = ST_HOLDER_UNSEEN, .lock = index});
    }
}
