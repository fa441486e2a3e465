/*
 * Which waits never end. All are taken to be stuck at first. Progress then spreads: from a future
 * to the one that awaits it, to the guards that either has, and to those who wait for their locks.
 */
#include "rust/runtimes/combinators.h"
#include "tools/async/snapshot/locks/locks.h"

enum {
    MOVES = 1 << 0,    /* it may be polled to some effect */
    MAY_DROP = 1 << 1, /* it may be dropped */
    WAITS = 1 << 2,    /* for a lock; what is below it only serves that */
};

struct node_progress {
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t first_holder;
    uint8_t flags;
};

struct lock_counts {
    uint32_t stuck_guards;
    bool has_stuck_writer; /* at the head of the queue */
    bool has_released;
};

struct deadlock_solver {
    struct st_locks *locks;
    enum st_stuck_kind stuck_kind;
    const struct st_snapshot_node *nodes;
    struct node_progress *progress; /* by node */
    struct lock_counts *counts;     /* by lock */
    uint32_t *next_holders;         /* of the same node */
    st_u64s work;                   /* a node, shifted, and the flag that it has got */
};

static enum st_drop_policy drop_policy_of(const struct deadlock_solver *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->nodes[index];
    struct st_rust_type *type = node->value.type;
    if (!type || type->kind == ST_RUST_COROUTINE) {
        return ST_DROPS_WHEN_DONE;
    }
    const struct st_rust_variant *caller =
        node->parent == ST_NONE ? NULL : self->nodes[node->parent].variant;
    enum st_drop_policy policy =
        st_drop_policy_of(st_rust_full_name(type), caller ? caller->macro_file : NULL);
    if (policy != ST_DROPS_UNKNOWN) {
        return policy;
    }

    /* One that has nothing but the future inside it has nothing else to wait for. */
    uint32_t child = self->progress[index].first_child;
    return node->child_count == 1 && self->nodes[child].value.addr == node->value.addr &&
                   self->nodes[child].value.type &&
                   self->nodes[child].value.type->size == type->size
               ? ST_DROPS_ON_FIRST
               : ST_DROPS_ANY_TIME;
}

static void mark(struct deadlock_solver *self, uint32_t node, uint8_t flag)
{
    if (node != ST_NONE && !(self->progress[node].flags & flag)) {
        self->progress[node].flags |= flag;
        st_vec_add(&self->work, (uint64_t)node << 8 | flag);
    }
}

static bool is_blocked(const struct st_lock *lock, const struct st_lock_wait *wait)
{
    return wait->granted < wait->wanted &&
           (wait->wanted == lock->permits ? lock->blocks_writers : lock->blocks_readers);
}

/* One sure reader keeps a writer out, and a writer at the head of the queue keeps all out. */
static void update_lock(struct deadlock_solver *self, uint32_t index, bool is_first)
{
    struct st_lock *lock = &self->locks->locks.items[index];
    const struct lock_counts *count = &self->counts[index];
    bool writers = count->stuck_guards > 0 && (!count->has_released || lock->has_known_holders);
    bool readers = writers && (!count->has_released || count->has_stuck_writer);
    if (!is_first && writers == lock->blocks_writers && readers == lock->blocks_readers) {
        return;
    }
    lock->blocks_writers = writers;
    lock->blocks_readers = readers;
    for (uint32_t i = lock->first_wait; i != ST_NONE; i = self->locks->waits.items[i].next) {
        if (!is_blocked(lock, &self->locks->waits.items[i])) {
            mark(self, self->locks->waits.items[i].node, MOVES);
        }
    }
}

static void release(struct deadlock_solver *self, struct st_lock_holder *holder)
{
    struct lock_counts *count = &self->counts[holder->lock];
    if (holder->is_stuck) {
        holder->is_stuck = false;
        count->has_released = true;
        count->stuck_guards -= holder->kind == ST_HOLDER_GUARD;
        count->has_stuck_writer &= holder->kind != ST_HOLDER_GRANT;
        update_lock(self, holder->lock, false);
    }
}

/* Whether a future that moves may drop those that it awaits. */
static bool may_drop_children(const struct deadlock_solver *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->nodes[index];
    enum st_drop_policy drop_policy =
        node->child_count > 0 ? drop_policy_of(self, index) : ST_DROPS_WHEN_DONE;
    if (drop_policy == ST_DROPS_WHEN_DONE || node->child_count == 1) {
        return drop_policy == ST_DROPS_ANY_TIME && self->stuck_kind == ST_FOR_GOOD;
    }
    struct st_rust_type *caller =
        node->parent == ST_NONE ? NULL : self->nodes[node->parent].value.type;
    return self->stuck_kind == ST_FOR_GOOD || drop_policy == ST_DROPS_ANY_TIME || !caller ||
           !st_rust_is_library_future(caller);
}

static void spread(struct deadlock_solver *self, uint32_t index, uint8_t flag)
{
    const struct st_snapshot_node *node = &self->nodes[index];
    for (uint32_t i = self->progress[index].first_holder; i != ST_NONE; i = self->next_holders[i]) {
        release(self, &self->locks->holders.items[i]);
    }
    if (flag == MOVES && node->parent != ST_NONE && !(self->progress[node->parent].flags & WAITS)) {
        mark(self, node->parent, MOVES);
    }

    if (flag == MAY_DROP || may_drop_children(self, index)) {
        for (uint32_t child = self->progress[index].first_child; child != ST_NONE;
             child = self->progress[child].next_sibling) {
            mark(self, child, MAY_DROP);
        }
    }
}

static void link_nodes(struct deadlock_solver *self)
{
    const struct st_snapshot *snapshot = self->locks->snapshot;
    for (size_t i = 0; i < snapshot->nodes.count; i++) {
        self->progress[i] = (struct node_progress){ST_NONE, ST_NONE, ST_NONE};
    }
    for (uint32_t i = (uint32_t)snapshot->nodes.count; i-- > 0;) {
        if (self->nodes[i].parent != ST_NONE) {
            self->progress[i].next_sibling = self->progress[self->nodes[i].parent].first_child;
            self->progress[self->nodes[i].parent].first_child = i;
        }
    }
    ST_VEC_EACH (wait, &self->locks->waits) {
        self->progress[wait->node].flags = WAITS;
    }
}

static void count_holders(struct deadlock_solver *self, uint32_t index)
{
    struct lock_counts *count = &self->counts[index];
    struct st_lock_holder *holders = self->locks->holders.items;
    for (uint32_t i = self->locks->locks.items[index].first_holder; i != ST_NONE;
         i = holders[i].next) {
        holders[i].is_stuck = holders[i].node != ST_NONE;
        count->has_released |= !holders[i].is_stuck;
        if (holders[i].is_stuck) {
            count->stuck_guards += holders[i].kind == ST_HOLDER_GUARD;
            count->has_stuck_writer |= holders[i].kind == ST_HOLDER_GRANT;
            self->next_holders[i] = self->progress[holders[i].node].first_holder;
            self->progress[holders[i].node].first_holder = i;
        }
    }
    update_lock(self, index, true);
}

static bool moves_by_itself(const struct deadlock_solver *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->nodes[index];
    bool is_waiting = node->state == ST_STATE_SUSPENDED || node->state == ST_STATE_PENDING;
    return !(self->progress[index].flags & WAITS) &&
           (!is_waiting || node->child_count == 0 ||
            drop_policy_of(self, index) == ST_DROPS_ANY_TIME);
}

/* Each future that is stuck gets the lock of one waiter below it. */
static void name_locks(const struct deadlock_solver *self)
{
    uint32_t *stuck_at = self->locks->stuck_at;
    memset(stuck_at, 0xff, self->locks->snapshot->nodes.count * sizeof *stuck_at);
    ST_VEC_EACH (wait, &self->locks->waits) {
        for (uint32_t at = wait->node;
             at != ST_NONE && stuck_at[at] == ST_NONE && !(self->progress[at].flags & MOVES);
             at = self->nodes[at].parent) {
            stuck_at[at] = wait->lock;
        }
    }
}

static void solve(struct deadlock_solver *self)
{
    link_nodes(self);
    for (uint32_t i = 0; i < self->locks->locks.count; i++) {
        count_holders(self, i);
    }
    for (uint32_t i = 0; i < self->locks->snapshot->nodes.count; i++) {
        if (moves_by_itself(self, i)) {
            mark(self, i, MOVES);
        }
        if (self->nodes[i].may_be_dropped) {
            mark(self, i, MAY_DROP);
        }
    }
    while (self->work.count > 0) {
        uint64_t item = self->work.items[--self->work.count];
        spread(self, (uint32_t)(item >> 8), (uint8_t)item);
    }
    name_locks(self);
}

void st_find_stuck(struct st_locks *locks, enum st_stuck_kind stuck_kind)
{
    size_t node_count = locks->snapshot->nodes.count;
    struct deadlock_solver self = {
        .locks = locks,
        .stuck_kind = stuck_kind,
        .nodes = locks->snapshot->nodes.items,
        .progress = st_xnew_array(struct node_progress, node_count),
        .counts = st_xnew_array(struct lock_counts, locks->locks.count),
        .next_holders = st_xnew_array(uint32_t, locks->holders.count),
    };
    free(locks->stuck_at);
    locks->stuck_at = st_xnew_array(uint32_t, node_count);
    solve(&self);
    free(self.progress);
    free(self.counts);
    free(self.next_holders);
    st_vec_free(&self.work);
}
