/* The notes on those who hold locks and wait for them, and the sentence on each deadlock. */
#include "tools/async/snapshot/locks/locks.h"

#include "rust/names.h"

#define MOST_DEADLOCKS 16 /* that are explained */
#define LONGEST_CYCLE 16  /* that is spelled out */
#define LONGEST_NOTE 1024 /* a future may hold any number of locks */
#define MOST_NAMED 3      /* of those who may hold one lock */

static const char *const titles[] = {
    [ST_FOR_GOOD] = "Deadlock: ", [ST_UNTIL_DROPPED] = "Lock cycle: "};

/* The guard of tokio's RwLock points at a bare semaphore, so it is the guard that has a name. */
static void put_type(struct st_buffer *out, const struct st_lock *lock)
{
    struct st_slice name = lock->value.type->name;
    st_rust_put_short(out, st_rust_mentions(name, "<") || !lock->guard ? name : lock->guard->name);
}

static void put_lock(struct st_buffer *out, const struct st_lock *lock)
{
    put_type(out, lock);
    st_put(out, " at ");
    st_put_address(out, lock->value.addr);
}

/* A waiter is known by the nearest function of the user's that awaits it. */
static uint32_t named_node(const struct st_snapshot *snapshot, const struct st_lock_holder *holder)
{
    const struct st_snapshot_node *nodes = snapshot->nodes.items;
    uint32_t at = holder->node;
    while (holder->kind == ST_HOLDER_GRANT && nodes[at].parent != ST_NONE && nodes[at].value.type &&
           st_rust_is_library_future(nodes[at].value.type)) {
        at = nodes[at].parent;
    }
    return at;
}

/* Or else the node is only what its thread is parked on. */
static bool is_of_node(const struct st_snapshot *snapshot, const struct st_lock_holder *holder)
{
    return holder->node != ST_NONE &&
           (holder->thread == ST_NONE ||
            (holder->frame != ST_NONE &&
             snapshot->frames.items[holder->frame].node == holder->node));
}

static bool is_in_future(const struct st_snapshot *snapshot, const struct st_lock_holder *holder)
{
    return is_of_node(snapshot, holder) && snapshot->nodes.items[holder->node].value.type;
}

static void put_holder(struct st_snapshot *snapshot, const struct st_lock_holder *holder)
{
    struct st_buffer *out = &snapshot->text;
    if (is_in_future(snapshot, holder)) {
        st_put(out,
               st_rust_type_label(snapshot->nodes.items[named_node(snapshot, holder)].value.type));
    } else if (holder->thread == ST_NONE) {
        st_put(out, holder->kind == ST_HOLDER_GUARD ? "a guard in shared data" : "someone else");
    } else {
        const char *name = NULL;
        if (holder->frame != ST_NONE) {
            st_name_frames(snapshot, holder->frame, holder->frame + 1);
            name = snapshot->frames.items[holder->frame].name;
        }
        st_rust_put_plain(out, st_slice_of(name));
        st_put_format(out, "%s%s", name ? " on " : "",
                      snapshot->input->threads[holder->thread].place ?: "a thread");
    }
}

static void put_variable(struct st_buffer *out, const struct st_lock_holder *holder)
{
    if (holder->name.length > 0 && !st_slice_starts(holder->name, "__")) {
        st_put_format(out, " as `%.*s`", (int)holder->name.length, holder->name.text);
    }
}

/* A writer that has only some of its permits holds nothing yet. */
static bool is_listed(const struct st_lock *lock, const struct st_lock_holder *holder)
{
    return holder->kind != ST_HOLDER_GRANT || holder->permits == 1 ||
           holder->permits == lock->permits;
}

static bool is_alike(const struct st_snapshot *snapshot, const struct st_lock_holder *a,
                     const struct st_lock_holder *b)
{
    return a->kind == b->kind && is_in_future(snapshot, a) && is_in_future(snapshot, b) &&
           st_same_type(snapshot->nodes.items[named_node(snapshot, a)].value.type,
                        snapshot->nodes.items[named_node(snapshot, b)].value.type);
}

static void put_holders(struct st_locks *self, const struct st_lock *lock)
{
    struct st_buffer *out = &self->snapshot->text;
    const struct st_lock_holder *holders = self->holders.items;
    bool is_sure = lock->has_known_holders;
    bool has_unnamed = false;
    size_t count = 0;
    for (uint32_t i = lock->first_holder; i != ST_NONE; i = holders[i].next) {
        bool is_unnamed = holders[i].kind == ST_HOLDER_UNSEEN && holders[i].thread == ST_NONE;
        has_unnamed |= is_unnamed;
        if (is_unnamed || !is_listed(lock, &holders[i]) || count++ >= MOST_NAMED) {
            continue;
        }
        st_put(out,
               count == 1 ? (is_sure ? ", held by " : ", which ") : (is_sure ? " and " : " or "));
        size_t alike = 1;
        for (; holders[i].next != ST_NONE &&
               is_alike(self->snapshot, &holders[i], &holders[holders[i].next]);
             i = holders[i].next) {
            alike++;
        }
        if (alike > 1) {
            st_put_format(out, "%s%zu × ", is_sure ? "" : "one of ", alike);
        }
        put_holder(self->snapshot, &holders[i]);
    }
    if (count > MOST_NAMED) {
        st_put_format(out, " %s %zu more", is_sure ? "and" : "or", count - MOST_NAMED);
    }
    if (count > 0 && !is_sure) {
        st_put(out, has_unnamed ? " or someone else may hold" : " may hold");
    }
}

static void note_waiters(struct st_locks *self, const struct st_lock *lock)
{
    struct st_snapshot *snapshot = self->snapshot;
    st_put(&snapshot->text, "waits for ");
    put_lock(&snapshot->text, lock);
    put_holders(self, lock);
    const char *waits = st_snapshot_text(snapshot);
    for (uint32_t i = lock->first_wait; i != ST_NONE; i = self->waits.items[i].next) {
        const struct st_lock_wait *wait = &self->waits.items[i];
        bool is_granted = wait->granted == wait->wanted;
        if (is_granted) {
            st_put(&snapshot->text, "has been granted ");
            put_lock(&snapshot->text, lock);
            st_put(&snapshot->text, ", and was not polled since");
        }
        snapshot->nodes.items[wait->node].note = is_granted ? st_snapshot_text(snapshot) : waits;
    }
}

static void note_holders(struct st_locks *self, const struct st_lock *lock)
{
    struct st_snapshot *snapshot = self->snapshot;
    for (uint32_t i = lock->first_holder; i != ST_NONE; i = self->holders.items[i].next) {
        const struct st_lock_holder *holder = &self->holders.items[i];
        if (holder->kind == ST_HOLDER_GUARD && is_of_node(snapshot, holder)) {
            struct st_snapshot_node *node = &snapshot->nodes.items[holder->node];
            if (node->note && strlen(node->note) > LONGEST_NOTE) {
                continue;
            }
            st_put_format(&snapshot->text, "%s%sholds ", node->note ?: "", node->note ? "; " : "");
            put_lock(&snapshot->text, lock);
            put_variable(&snapshot->text, holder);
            node->note = st_snapshot_text(snapshot);
        }
    }
}

static bool is_in_cycle(const struct st_lock_holder *holder)
{
    return holder->is_stuck && holder->kind == ST_HOLDER_GUARD;
}

/* The lock that a holder of this one is stuck at, if possible another; or ST_NONE. */
static uint32_t next_lock(const struct st_locks *self, uint32_t index)
{
    const struct st_lock *lock = &self->locks.items[index];
    uint32_t next = ST_NONE;
    for (uint32_t i = lock->first_holder; lock->blocks_writers && i != ST_NONE;
         i = self->holders.items[i].next) {
        if (is_in_cycle(&self->holders.items[i]) && (next == ST_NONE || next == index)) {
            next = self->stuck_at[self->holders.items[i].node];
        }
    }
    return next;
}

static void put_step(struct st_locks *self, const struct st_lock_holder *holder)
{
    struct st_buffer *out = &self->snapshot->text;
    const struct st_lock *lock = &self->locks.items[holder->lock];
    uint32_t next = self->stuck_at[holder->node];
    put_holder(self->snapshot, holder);
    if (holder->kind == ST_HOLDER_GRANT) {
        st_put(out, " is first in line to write");
        return;
    }
    st_put(out, lock->has_known_holders ? " holds " : " may hold ");
    put_type(out, lock);
    put_variable(out, holder);
    st_put(out, " and waits for ");
    if (next == holder->lock) {
        st_put(out, "it again");
    } else {
        put_type(out, &self->locks.items[next]);
    }
}

static bool has_waiting_reader(const struct st_locks *self, const struct st_lock *lock)
{
    for (uint32_t i = lock->first_wait; i != ST_NONE; i = self->waits.items[i].next) {
        if (self->waits.items[i].wanted < lock->permits) {
            return true;
        }
    }
    return false;
}

static void explain_cycle(struct st_locks *self, uint32_t first, const uint32_t *next_locks,
                          enum st_stuck_kind stuck_kind)
{
    struct st_buffer *out = &self->snapshot->text;
    bool is_sure = true;
    size_t count = 0;
    uint32_t at = first;
    do {
        const struct st_lock *lock = &self->locks.items[at];
        is_sure &= lock->has_known_holders;
        for (uint32_t i = lock->first_holder; i != ST_NONE; i = self->holders.items[i].next) {
            const struct st_lock_holder *holder = &self->holders.items[i];
            bool bars_readers = holder->is_stuck && holder->kind == ST_HOLDER_GRANT &&
                                has_waiting_reader(self, lock);
            if ((is_in_cycle(holder) || bars_readers) && count++ < LONGEST_CYCLE) {
                st_put(out, count == 1 ? titles[stuck_kind] : "; ");
                put_step(self, holder);
            }
        }
        at = next_locks[at];
    } while (at != first);
    st_put(out, count > LONGEST_CYCLE ? "; and so on." : ".");
    st_put(out, is_sure ? "" : " The locks are taken, and all who may hold them are stuck.");
    st_put(out, stuck_kind == ST_FOR_GOOD
                    ? ""
                    : " It lasts until a future above them, such as a connection, drops one.");
    st_add_finding(self->snapshot);
}

/* Each lock leads to at most one other, so a walk that meets its own trail has found a cycle. */
static void find_cycles(struct st_locks *self, enum st_stuck_kind stuck_kind)
{
    uint32_t count = (uint32_t)self->locks.count;
    st_find_stuck(self, stuck_kind);
    ST_AUTO_FREE uint32_t *next_locks = st_xnew_array(uint32_t, 2ULL * count);
    uint32_t *visits = next_locks + count;
    size_t found = 0;
    for (uint32_t start = count; start-- > 0;) {
        uint32_t at = start;
        for (; at != ST_NONE && !visits[at]; at = next_locks[at]) {
            visits[at] = start + 1;
            next_locks[at] = next_lock(self, at);
        }
        if (at != ST_NONE && visits[at] == start + 1 && !self->locks.items[at].is_deadlocked &&
            found++ < MOST_DEADLOCKS) {
            explain_cycle(self, at, next_locks, stuck_kind);
        }
    }
    if (found > MOST_DEADLOCKS) {
        st_async_tree_add_finding(self->snapshot->tree, "%s%zu more are not spelled out.",
                                  titles[stuck_kind], found - MOST_DEADLOCKS);
    }
}

static void explain(struct st_locks *self)
{
    st_find_holders(self);
    if (!st_snapshot_step(self->snapshot)) {
        return; /* holders may be missing */
    }
    for (uint32_t i = 0; i < self->locks.count; i++) {
        const struct st_lock *lock = &self->locks.items[i];
        st_check_holders(self, i);
        if (lock->guard) {
            note_waiters(self, lock);
        }
        if (lock->has_known_holders) {
            note_holders(self, lock);
        }
    }
    find_cycles(self, ST_FOR_GOOD);
    ST_VEC_EACH (lock, &self->locks) {
        lock->is_deadlocked = lock->blocks_writers;
    }
    find_cycles(self, ST_UNTIL_DROPPED);
}

void st_explain_locks(struct st_snapshot *snapshot)
{
    struct st_locks self = {snapshot};
    st_find_waits(&self);
    if (self.locks.count > 0) {
        explain(&self);
    }
    st_vec_free(&self.locks);
    st_vec_free(&self.waits);
    st_vec_free(&self.holders);
    st_map_free(&self.by_addr);
    free(self.stuck_at);
}
