/* The notes on those who hold locks and wait for them, and the sentence on each deadlock. */
#include "tools/async/snapshot/locks.h"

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
static uint32_t named_node(const struct st_walker *walker, const struct st_lock_claim *claim)
{
    const struct st_walk_node *nodes = walker->nodes.items;
    uint32_t at = claim->node;
    while (claim->kind == ST_CLAIM_GRANT && nodes[at].parent != ST_NONE && nodes[at].value.type &&
           st_rust_is_library_future(nodes[at].value.type)) {
        at = nodes[at].parent;
    }
    return at;
}

/* Or else the node is only what its thread is parked on. */
static bool is_of_node(const struct st_walker *walker, const struct st_lock_claim *claim)
{
    return claim->node != ST_NONE &&
           (claim->thread == ST_NONE ||
            (claim->frame != ST_NONE && walker->frames.items[claim->frame].node == claim->node));
}

static bool is_in_future(const struct st_walker *walker, const struct st_lock_claim *claim)
{
    return is_of_node(walker, claim) && walker->nodes.items[claim->node].value.type;
}

static void put_claimant(struct st_walker *walker, const struct st_lock_claim *claim)
{
    struct st_buffer *out = &walker->text;
    if (is_in_future(walker, claim)) {
        st_put(out, st_rust_type_label(walker->nodes.items[named_node(walker, claim)].value.type)
                        ?: "?");
    } else if (claim->thread == ST_NONE) {
        st_put(out, claim->kind == ST_CLAIM_GUARD ? "a guard in shared data" : "someone else");
    } else {
        const char *name = NULL;
        if (claim->frame != ST_NONE) {
            st_name_frames(walker, claim->frame, claim->frame + 1);
            name = walker->frames.items[claim->frame].name;
        }
        st_rust_put_plain(out, st_slice_of(name));
        st_put_format(out, "%s%s", name ? " on " : "",
                      walker->stacks[claim->thread].place ?: "a thread");
    }
}

static void put_variable(struct st_buffer *out, const struct st_lock_claim *claim)
{
    if (claim->name.length > 0 && !st_slice_starts(claim->name, "__")) {
        st_put_format(out, " as `%.*s`", (int)claim->name.length, claim->name.text);
    }
}

/* A writer that has only some of its permits holds nothing yet. */
static bool is_listed(const struct st_lock *lock, const struct st_lock_claim *claim)
{
    return claim->kind != ST_CLAIM_GRANT || claim->permits == 1 || claim->permits == lock->permits;
}

static bool is_alike(const struct st_walker *walker, const struct st_lock_claim *a,
                     const struct st_lock_claim *b)
{
    return a->kind == b->kind && is_in_future(walker, a) && is_in_future(walker, b) &&
           st_same_type(walker->nodes.items[named_node(walker, a)].value.type,
                        walker->nodes.items[named_node(walker, b)].value.type);
}

static void put_holders(struct st_locks *self, const struct st_lock *lock)
{
    struct st_buffer *out = &self->walker->text;
    const struct st_lock_claim *claims = self->claims.items;
    bool is_sure = lock->has_known_holders;
    bool has_unnamed = false;
    size_t count = 0;
    for (uint32_t i = lock->first_claim; i != ST_NONE; i = claims[i].next) {
        bool is_unnamed = claims[i].kind == ST_CLAIM_DOUBT && claims[i].thread == ST_NONE;
        has_unnamed |= is_unnamed;
        if (is_unnamed || !is_listed(lock, &claims[i]) || count++ >= MOST_NAMED) {
            continue;
        }
        st_put(out,
               count == 1 ? (is_sure ? ", held by " : ", which ") : (is_sure ? " and " : " or "));
        size_t alike = 1;
        for (; claims[i].next != ST_NONE &&
               is_alike(self->walker, &claims[i], &claims[claims[i].next]);
             i = claims[i].next) {
            alike++;
        }
        if (alike > 1) {
            st_put_format(out, "%s%zu × ", is_sure ? "" : "one of ", alike);
        }
        put_claimant(self->walker, &claims[i]);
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
    struct st_walker *walker = self->walker;
    st_put(&walker->text, "waits for ");
    put_lock(&walker->text, lock);
    put_holders(self, lock);
    const char *waits = st_walker_text(walker);
    for (uint32_t i = lock->first_wait; i != ST_NONE; i = self->waits.items[i].next) {
        const struct st_wait *wait = &self->waits.items[i];
        bool is_granted = wait->granted == wait->wanted;
        if (is_granted) {
            st_put(&walker->text, "has been granted ");
            put_lock(&walker->text, lock);
            st_put(&walker->text, ", and was not polled since");
        }
        walker->nodes.items[wait->node].note = is_granted ? st_walker_text(walker) : waits;
    }
}

static void note_holders(struct st_locks *self, const struct st_lock *lock)
{
    struct st_walker *walker = self->walker;
    for (uint32_t i = lock->first_claim; i != ST_NONE; i = self->claims.items[i].next) {
        const struct st_lock_claim *claim = &self->claims.items[i];
        if (claim->kind == ST_CLAIM_GUARD && is_of_node(walker, claim)) {
            struct st_walk_node *node = &walker->nodes.items[claim->node];
            if (node->note && strlen(node->note) > LONGEST_NOTE) {
                continue;
            }
            st_put_format(&walker->text, "%s%sholds ", node->note ?: "", node->note ? "; " : "");
            put_lock(&walker->text, lock);
            put_variable(&walker->text, claim);
            node->note = st_walker_text(walker);
        }
    }
}

static bool is_in_cycle(const struct st_lock_claim *claim)
{
    return claim->is_stuck && claim->kind == ST_CLAIM_GUARD;
}

/* The lock that a holder of this one is stuck at, if possible another; or ST_NONE. */
static uint32_t next_lock(const struct st_locks *self, uint32_t index)
{
    const struct st_lock *lock = &self->locks.items[index];
    uint32_t next = ST_NONE;
    for (uint32_t i = lock->first_claim; lock->blocks_writers && i != ST_NONE;
         i = self->claims.items[i].next) {
        if (is_in_cycle(&self->claims.items[i]) && (next == ST_NONE || next == index)) {
            next = self->stuck_at[self->claims.items[i].node];
        }
    }
    return next;
}

static void put_step(struct st_locks *self, const struct st_lock_claim *claim)
{
    struct st_buffer *out = &self->walker->text;
    const struct st_lock *lock = &self->locks.items[claim->lock];
    uint32_t next = self->stuck_at[claim->node];
    put_claimant(self->walker, claim);
    if (claim->kind == ST_CLAIM_GRANT) {
        st_put(out, " is first in line to write");
        return;
    }
    st_put(out, lock->has_known_holders ? " holds " : " may hold ");
    put_type(out, lock);
    put_variable(out, claim);
    st_put(out, " and waits for ");
    if (next == claim->lock) {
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
                          enum st_rigour rigour)
{
    struct st_buffer *out = &self->walker->text;
    bool is_sure = true;
    size_t count = 0;
    uint32_t at = first;
    do {
        const struct st_lock *lock = &self->locks.items[at];
        is_sure &= lock->has_known_holders;
        for (uint32_t i = lock->first_claim; i != ST_NONE; i = self->claims.items[i].next) {
            const struct st_lock_claim *claim = &self->claims.items[i];
            bool bars_readers =
                claim->is_stuck && claim->kind == ST_CLAIM_GRANT && has_waiting_reader(self, lock);
            if ((is_in_cycle(claim) || bars_readers) && count++ < LONGEST_CYCLE) {
                st_put(out, count == 1 ? titles[rigour] : "; ");
                put_step(self, claim);
            }
        }
        at = next_locks[at];
    } while (at != first);
    st_put(out, count > LONGEST_CYCLE ? "; and so on." : ".");
    st_put(out, is_sure ? "" : " The locks are taken, and all who may hold them are stuck.");
    st_put(out, rigour == ST_FOR_GOOD
                    ? ""
                    : " It lasts until a future above them, such as a connection, drops one.");
    st_add_finding(self->walker);
}

/* Each lock leads to at most one other, so a walk that meets its own trail has found a cycle. */
static void find_cycles(struct st_locks *self, enum st_rigour rigour)
{
    uint32_t count = (uint32_t)self->locks.count;
    st_find_stuck(self, rigour);
    if (self->walker->out_of_memory) {
        return;
    }
    uint32_t *next_locks = calloc(count + 1ULL, 2 * sizeof *next_locks);
    if (!next_locks) {
        self->walker->out_of_memory = true;
        return;
    }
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
            explain_cycle(self, at, next_locks, rigour);
        }
    }
    if (found > MOST_DEADLOCKS) {
        st_put_format(&self->walker->text, "%s%zu more are not spelled out.", titles[rigour],
                      found - MOST_DEADLOCKS);
        st_add_finding(self->walker);
    }
    free(next_locks);
}

static void explain(struct st_locks *self)
{
    st_find_claims(self);
    if (!st_walker_step(self->walker)) {
        return; /* claims may be missing */
    }
    for (uint32_t i = 0; i < self->locks.count; i++) {
        const struct st_lock *lock = &self->locks.items[i];
        st_audit_claims(self, i);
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

void st_explain_locks(struct st_walker *walker)
{
    struct st_locks self = {walker};
    st_find_waits(&self);
    if (self.locks.count > 0) {
        explain(&self);
    }
    st_vec_free(&self.locks);
    st_vec_free(&self.waits);
    st_vec_free(&self.claims);
    st_map_free(&self.by_addr);
    free(self.stuck_at);
}
