/*
 * Which waits never end. All are taken to be stuck at first. Progress then spreads: from a future
 * to the one that awaits it, to the guards that either has, and to those who wait for their locks.
 */
#include "tools/async/snapshot/locks.h"

/* What a future does with those that it awaits. */
enum manner {
    UNKNOWN, /* it may have other ways to wake, and drop them then */
    RACES,   /* only they wake it, and it may drop them all once one is done */
    JOINS,   /* it keeps each until that is done */
};

/* By the start of a type's name. The first that fits counts. */
static const struct {
    const char *name;
    enum manner manner;
} combinators[] = {
    {"futures_util::future::poll_", UNKNOWN},
    {"futures_util::future::future::shared::", UNKNOWN},
    {"futures_util::future::future::remote_handle::", UNKNOWN},
    {"futures_util::future::join", JOINS},
    {"futures_util::future::", RACES},
    {"futures_util::stream::futures_unordered::FuturesUnordered<", JOINS},
    {"futures_util::stream::stream::collect::Collect<futures_util::stream::futures_", JOINS},
    {"futures_util::stream::stream::next::Next<futures_util::stream::futures_", RACES},
    {"futures_lite::future::Zip<", JOINS},
    {"futures_lite::future::TryZip<", RACES},
    {"futures_lite::future::Or<", RACES},
    {"futures_lite::future::Race<", RACES},
    {"futures_lite::future::CatchUnwind<", RACES},
    {"tokio::task::coop::", RACES},
    {"tokio::task::local::RunUntil<", JOINS},
    {"tokio::task::task_local::", RACES},
    {"tracing::instrument::", RACES},
};

/* The macros that await a PollFn over their arguments, by the end of their file. */
static const struct {
    const char *file;
    enum manner manner;
} macros[] = {
    {"/src/macros/join.rs", JOINS},
    {"/src/macros/try_join.rs", RACES},
    {"/src/macros/select.rs", RACES},
    {"/src/async_await/join_mod.rs", RACES},
    {"/src/async_await/select_mod.rs", RACES},
};

enum {
    MOVES = 1 << 0,    /* it may be polled to some effect */
    MAY_DROP = 1 << 1, /* it may be dropped */
    WAITS = 1 << 2,    /* for a lock; what is below it only serves that */
};

struct member {
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t first_claim;
    uint8_t flags;
};

struct tally {
    uint32_t stuck_guards;
    bool has_stuck_writer; /* at the head of the queue */
    bool has_released;
};

struct solver {
    struct st_locks *locks;
    enum st_rigour rigour;
    const struct st_walk_node *nodes;
    struct member *members; /* by node */
    struct tally *tallies;  /* by lock */
    uint32_t *next_claims;  /* of the same node */
    st_u64s news;           /* a node, shifted, and the flag that it has got */
};

static enum manner manner_of(const struct solver *self, uint32_t index)
{
    const struct st_walk_node *node = &self->nodes[index];
    struct st_rust_type *type = node->value.type;
    if (!type || type->kind == ST_RUST_COROUTINE) {
        return JOINS;
    }
    struct st_slice name = st_slice_of(st_rust_full_name(type));
    const struct st_rust_variant *caller =
        node->parent == ST_NONE ? NULL : self->nodes[node->parent].variant;
    for (size_t i = 0; caller && caller->macro_file && i < ST_COUNT(macros); i++) {
        if (st_slice_ends(st_slice_of(caller->macro_file), macros[i].file)) {
            return macros[i].manner;
        }
    }
    for (size_t i = 0; i < ST_COUNT(combinators); i++) {
        if (st_slice_starts(name, combinators[i].name)) {
            return combinators[i].manner;
        }
    }

    /* One that has nothing but the future inside it has nothing else to wait for. */
    uint32_t child = self->members[index].first_child;
    return node->child_count == 1 && self->nodes[child].value.addr == node->value.addr &&
                   self->nodes[child].value.type &&
                   self->nodes[child].value.type->size == type->size
               ? RACES
               : UNKNOWN;
}

static void mark(struct solver *self, uint32_t node, uint8_t flag)
{
    if (node != ST_NONE && !(self->members[node].flags & flag)) {
        self->members[node].flags |= flag;
        self->locks->walker->out_of_memory |= !st_vec_push(&self->news, (uint64_t)node << 8 | flag);
    }
}

static bool is_blocked(const struct st_lock *lock, const struct st_wait *wait)
{
    return wait->granted < wait->wanted &&
           (wait->wanted == lock->permits ? lock->blocks_writers : lock->blocks_readers);
}

/* One sure reader keeps a writer out, and a writer at the head of the queue keeps all out. */
static void review(struct solver *self, uint32_t index, bool is_first)
{
    struct st_lock *lock = &self->locks->locks.items[index];
    const struct tally *tally = &self->tallies[index];
    bool writers = tally->stuck_guards > 0 && (!tally->has_released || lock->has_known_holders);
    bool readers = writers && (!tally->has_released || tally->has_stuck_writer);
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

static void release(struct solver *self, struct st_lock_claim *claim)
{
    struct tally *tally = &self->tallies[claim->lock];
    if (claim->is_stuck) {
        claim->is_stuck = false;
        tally->has_released = true;
        tally->stuck_guards -= claim->kind == ST_CLAIM_GUARD;
        tally->has_stuck_writer &= claim->kind != ST_CLAIM_GRANT;
        review(self, claim->lock, false);
    }
}

/* Whether a future that moves may drop those that it awaits. */
static bool may_drop_children(const struct solver *self, uint32_t index)
{
    const struct st_walk_node *node = &self->nodes[index];
    enum manner manner = node->child_count > 0 ? manner_of(self, index) : JOINS;
    if (manner == JOINS || node->child_count == 1) {
        return manner == UNKNOWN && self->rigour == ST_FOR_GOOD;
    }
    struct st_rust_type *caller =
        node->parent == ST_NONE ? NULL : self->nodes[node->parent].value.type;
    return self->rigour == ST_FOR_GOOD || manner == UNKNOWN || !caller ||
           !st_rust_is_library_future(caller);
}

static void spread(struct solver *self, uint32_t index, uint8_t flag)
{
    const struct st_walk_node *node = &self->nodes[index];
    for (uint32_t i = self->members[index].first_claim; i != ST_NONE; i = self->next_claims[i]) {
        release(self, &self->locks->claims.items[i]);
    }
    if (flag == MOVES && node->parent != ST_NONE && !(self->members[node->parent].flags & WAITS)) {
        mark(self, node->parent, MOVES);
    }

    if (flag == MAY_DROP || may_drop_children(self, index)) {
        for (uint32_t child = self->members[index].first_child; child != ST_NONE;
             child = self->members[child].next_sibling) {
            mark(self, child, MAY_DROP);
        }
    }
}

static void link_members(struct solver *self)
{
    const struct st_walker *walker = self->locks->walker;
    for (size_t i = 0; i < walker->nodes.count; i++) {
        self->members[i] = (struct member){ST_NONE, ST_NONE, ST_NONE};
    }
    for (uint32_t i = (uint32_t)walker->nodes.count; i-- > 0;) {
        if (self->nodes[i].parent != ST_NONE) {
            self->members[i].next_sibling = self->members[self->nodes[i].parent].first_child;
            self->members[self->nodes[i].parent].first_child = i;
        }
    }
    ST_VEC_EACH (wait, &self->locks->waits) {
        self->members[wait->node].flags = WAITS;
    }
}

static void count_claims(struct solver *self, uint32_t index)
{
    struct tally *tally = &self->tallies[index];
    struct st_lock_claim *claims = self->locks->claims.items;
    for (uint32_t i = self->locks->locks.items[index].first_claim; i != ST_NONE;
         i = claims[i].next) {
        claims[i].is_stuck = claims[i].node != ST_NONE;
        tally->has_released |= !claims[i].is_stuck;
        if (claims[i].is_stuck) {
            tally->stuck_guards += claims[i].kind == ST_CLAIM_GUARD;
            tally->has_stuck_writer |= claims[i].kind == ST_CLAIM_GRANT;
            self->next_claims[i] = self->members[claims[i].node].first_claim;
            self->members[claims[i].node].first_claim = i;
        }
    }
    review(self, index, true);
}

static bool moves_by_itself(const struct solver *self, uint32_t index)
{
    const struct st_walk_node *node = &self->nodes[index];
    bool is_waiting = node->state == ST_STATE_SUSPENDED || node->state == ST_STATE_PENDING;
    return !(self->members[index].flags & WAITS) &&
           (!is_waiting || node->child_count == 0 || manner_of(self, index) == UNKNOWN);
}

/* Each future that is stuck gets the lock of one waiter below it. */
static void name_locks(const struct solver *self)
{
    uint32_t *stuck_at = self->locks->stuck_at;
    memset(stuck_at, 0xff, self->locks->walker->nodes.count * sizeof *stuck_at);
    ST_VEC_EACH (wait, &self->locks->waits) {
        for (uint32_t at = wait->node;
             at != ST_NONE && stuck_at[at] == ST_NONE && !(self->members[at].flags & MOVES);
             at = self->nodes[at].parent) {
            stuck_at[at] = wait->lock;
        }
    }
}

static void solve(struct solver *self)
{
    link_members(self);
    for (uint32_t i = 0; i < self->locks->locks.count; i++) {
        count_claims(self, i);
    }
    for (uint32_t i = 0; i < self->locks->walker->nodes.count; i++) {
        if (moves_by_itself(self, i)) {
            mark(self, i, MOVES);
        }
        if (self->nodes[i].may_be_dropped) {
            mark(self, i, MAY_DROP);
        }
    }
    while (self->news.count > 0) {
        uint64_t item = self->news.items[--self->news.count];
        spread(self, (uint32_t)(item >> 8), (uint8_t)item);
    }
    name_locks(self);
}

void st_find_stuck(struct st_locks *locks, enum st_rigour rigour)
{
    size_t node_count = locks->walker->nodes.count;
    struct solver self = {
        .locks = locks,
        .rigour = rigour,
        .nodes = locks->walker->nodes.items,
        .members = calloc(node_count, sizeof *self.members),
        .tallies = calloc(locks->locks.count, sizeof *self.tallies),
        .next_claims = calloc(locks->claims.count + 1, sizeof *self.next_claims),
    };
    free(locks->stuck_at);
    locks->stuck_at = calloc(node_count, sizeof *locks->stuck_at);
    if (self.members && self.tallies && self.next_claims && locks->stuck_at) {
        solve(&self);
    } else {
        locks->walker->out_of_memory = true;
    }
    free(self.members);
    free(self.tallies);
    free(self.next_claims);
    st_vec_free(&self.news);
}
