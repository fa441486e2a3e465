/*
 * Which waits never end. All are taken to be stuck at first. Progress then spreads: from a future
 * to the one that awaits it, to the claims that either has, and to those who wait for them.
 *
 * A tree that nobody can poll is behind a gate, whatever its leaves are ready for. A future that is
 * kept needs its keeper to move, and those of a blocked thread need that thread's lock.
 */
#include "rust/runtimes/combinators.h"
#include "tools/async/snapshot/graph/graph.h"

enum {
    MOVES = 1 << 0,    /* it may be polled to some effect */
    MAY_DROP = 1 << 1, /* it may be dropped */
    WAITS = 1 << 2,    /* for a resource; what is below it only serves that */
    GATED = 1 << 3,
    OPENS = 1 << 4, /* it is where a thread is blocked, and so not behind its own gate */
};

struct node_progress {
    uint32_t first_child;
    uint32_t next_sibling; /* of a root: the next one behind the same gate */
    uint32_t first_holder;
    uint32_t first_gated;
    uint8_t flags;
};

struct holder_counts {
    uint32_t stuck;
    bool has_stuck_writer; /* at the head of the queue */
    bool has_released;
};

struct deadlock_solver {
    struct st_wait_graph *graph;
    enum st_stuck_kind stuck_kind;
    const struct st_snapshot_node *nodes;
    struct node_progress *progress; /* by node */
    struct holder_counts *counts;   /* by resource */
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
    if (node != ST_NONE && !(self->progress[node].flags & (flag | GATED))) {
        self->progress[node].flags |= flag;
        st_vec_add(&self->work, (uint64_t)node << 8 | flag);
    }
}

/* The node after this one in the subtree of `top`, parents first; or ST_NONE. */
static uint32_t next_below(const struct deadlock_solver *self, uint32_t top, uint32_t at)
{
    if (self->progress[at].first_child != ST_NONE) {
        return self->progress[at].first_child;
    }
    while (at != top && self->progress[at].next_sibling == ST_NONE) {
        at = self->nodes[at].parent;
    }
    return at == top ? ST_NONE : self->progress[at].next_sibling;
}

static void open_gate(struct deadlock_solver *self, uint32_t opener)
{
    for (uint32_t root = self->progress[opener].first_gated; root != ST_NONE;
         root = self->progress[root].next_sibling) {
        for (uint32_t at = root; at != ST_NONE; at = next_below(self, root, at)) {
            self->progress[at].flags &= (uint8_t)~GATED;
            mark(self, at, MOVES);
        }
    }
    self->progress[opener].first_gated = ST_NONE;
}

static bool is_blocked(const struct st_resource *resource, const struct st_waiter *waiter)
{
    return waiter->granted < waiter->wanted &&
           (waiter->wanted == resource->total ? resource->blocks_writers
                                              : resource->blocks_readers);
}

/*
 * Any one holder can end a wait, except at a lock. There one sure reader keeps a writer out, and a
 * writer at the head of the queue keeps all out.
 */
static void update(struct deadlock_solver *self, uint32_t index, bool is_first)
{
    struct st_resource *resource = &self->graph->resources.items[index];
    const struct holder_counts *count = &self->counts[index];
    bool needs_all = resource->wait->kind == ST_WAIT_LOCK && resource->has_known_holders;
    bool writers = count->stuck > 0 && (!count->has_released || needs_all);
    bool readers = writers && (!count->has_released || count->has_stuck_writer);
    if (!is_first && writers == resource->blocks_writers && readers == resource->blocks_readers) {
        return;
    }
    resource->blocks_writers = writers;
    resource->blocks_readers = readers;
    const struct st_waiter *waiters = self->graph->waiters.items;
    for (uint32_t i = resource->first_waiter; i != ST_NONE; i = waiters[i].next) {
        if (!is_blocked(resource, &waiters[i])) {
            mark(self, waiters[i].node, MOVES);
        }
    }
}

static bool surely_bars(const struct st_holder *holder)
{
    return holder->kind == ST_HOLDER_CLAIM || holder->kind == ST_HOLDER_GRANT ||
           holder->kind == ST_HOLDER_TASK;
}

static void release(struct deadlock_solver *self, struct st_holder *holder)
{
    struct holder_counts *count = &self->counts[holder->resource];
    if (holder->is_stuck) {
        holder->is_stuck = false;
        count->has_released = true;
        count->stuck -= surely_bars(holder);
        count->has_stuck_writer &= holder->kind != ST_HOLDER_IN_LINE;
        update(self, holder->resource, false);
    }
}

/* Whether a future that moves may drop those that it awaits. */
static bool may_drop_children(const struct deadlock_solver *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->nodes[index];
    enum st_drop_policy drop_policy =
        node->child_count > 0 ? drop_policy_of(self, index) : ST_DROPS_WHEN_DONE;
    if (drop_policy == ST_DROPS_WHEN_DONE || node->child_count == 1) {
        return drop_policy == ST_DROPS_ANY_TIME && self->stuck_kind != ST_UNTIL_DROPPED;
    }
    struct st_rust_type *caller =
        node->parent == ST_NONE ? NULL : self->nodes[node->parent].value.type;
    return self->stuck_kind != ST_UNTIL_DROPPED || drop_policy == ST_DROPS_ANY_TIME || !caller ||
           !st_rust_is_library_future(caller);
}

static void spread(struct deadlock_solver *self, uint32_t index, uint8_t flag)
{
    const struct st_snapshot_node *node = &self->nodes[index];
    for (uint32_t i = self->progress[index].first_holder; i != ST_NONE; i = self->next_holders[i]) {
        release(self, &self->graph->holders.items[i]);
    }
    open_gate(self, index);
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
    const struct st_snapshot *snapshot = self->graph->snapshot;
    for (size_t i = 0; i < snapshot->nodes.count; i++) {
        self->progress[i] = (struct node_progress){ST_NONE, ST_NONE, ST_NONE, ST_NONE};
    }
    for (uint32_t i = (uint32_t)snapshot->nodes.count; i-- > 0;) {
        if (self->nodes[i].parent != ST_NONE) {
            self->progress[i].next_sibling = self->progress[self->nodes[i].parent].first_child;
            self->progress[self->nodes[i].parent].first_child = i;
        }
    }
    ST_VEC_EACH (waiter, &self->graph->waiters) {
        bool is_thread = self->graph->resources.items[waiter->resource].is_blocking;
        self->progress[waiter->node].flags = waiter->is_exact ? WAITS | (is_thread ? OPENS : 0) : 0;
    }
}

static void close_gates(struct deadlock_solver *self)
{
    const struct st_snapshot *snapshot = self->graph->snapshot;
    ST_VEC_EACH (root, &snapshot->roots) {
        uint32_t opener = st_gate_of(snapshot, root);
        if (opener == ST_NONE || self->nodes[root->node].parent != ST_NONE) {
            continue;
        }
        for (uint32_t at = root->node; at != ST_NONE; at = next_below(self, root->node, at)) {
            self->progress[at].flags |= self->progress[at].flags & OPENS ? 0 : GATED;
        }
        self->progress[root->node].next_sibling = self->progress[opener].first_gated;
        self->progress[opener].first_gated = root->node;
    }
}

/* The receiver of an empty channel can make no room; it could only close it. */
static bool is_bystander(const struct deadlock_solver *self, const struct st_resource *resource)
{
    const struct st_wait *wait = resource->wait;
    return self->stuck_kind != ST_FOR_GOOD && wait->kind == ST_WAIT_CHANNEL &&
           wait->direction == ST_TO_SEND && wait->channel.length == 0;
}

static void count_holder(struct deadlock_solver *self, struct st_holder *holder)
{
    struct holder_counts *count = &self->counts[holder->resource];
    uint32_t index = (uint32_t)(holder - self->graph->holders.items);
    holder->is_stuck = holder->node != ST_NONE;
    count->has_released |= !holder->is_stuck;
    if (holder->is_stuck) {
        count->stuck += surely_bars(holder);
        count->has_stuck_writer |= holder->kind == ST_HOLDER_IN_LINE;
        self->next_holders[index] = self->progress[holder->node].first_holder;
        self->progress[holder->node].first_holder = index;
    }
}

static void count_holders(struct deadlock_solver *self, uint32_t index)
{
    const struct st_resource *resource = &self->graph->resources.items[index];
    self->counts[index].has_released = resource->is_open && self->stuck_kind == ST_FOR_GOOD;
    ST_EACH_HOLDER (holder, self->graph, resource) {
        if (holder->kind == ST_HOLDER_GRANT) {
            count_holder(self, holder);
        }
    }
    bool are_all_granted = self->counts[index].stuck + 1ULL == resource->total;
    ST_EACH_HOLDER (holder, self->graph, resource) {
        if (holder->kind == ST_HOLDER_GRANT) {
            continue;
        }
        holder->is_stuck = false;
        if (!are_all_granted || !is_bystander(self, resource)) {
            count_holder(self, holder);
        }
    }
    update(self, index, true);
}

static bool moves_by_itself(const struct deadlock_solver *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->nodes[index];
    bool is_waiting = node->state == ST_STATE_SUSPENDED || node->state == ST_STATE_PENDING;
    return !(self->progress[index].flags & WAITS) &&
           (!is_waiting || node->child_count == 0 || self->graph->snapshot->waits.items[index] ||
            drop_policy_of(self, index) == ST_DROPS_ANY_TIME);
}

/* What is behind a gate is stuck where its opener is. A keeper may be behind a gate itself. */
static void name_gated(const struct deadlock_solver *self, uint32_t opener, st_u32s *openers)
{
    uint32_t *stuck_at = self->graph->stuck_at;
    for (uint32_t root = self->progress[opener].first_gated; root != ST_NONE;
         root = self->progress[root].next_sibling) {
        for (uint32_t at = root; at != ST_NONE; at = next_below(self, root, at)) {
            if (self->progress[at].flags & GATED) {
                stuck_at[at] = stuck_at[opener];
                st_vec_add(openers, at);
            }
        }
    }
}

/* Each future that is stuck gets the resource of one waiter below it. */
static void name_resources(const struct deadlock_solver *self)
{
    uint32_t *stuck_at = self->graph->stuck_at;
    ST_AUTO_FREE st_u32s openers = {0};
    memset(stuck_at, 0xff, self->graph->snapshot->nodes.count * sizeof *stuck_at);
    ST_VEC_EACH (waiter, &self->graph->waiters) {
        for (uint32_t at = waiter->node; at != ST_NONE && stuck_at[at] == ST_NONE &&
                                         !(self->progress[at].flags & (MOVES | GATED));
             at = self->nodes[at].parent) {
            stuck_at[at] = waiter->resource;
            st_vec_add(&openers, at);
        }
    }
    while (openers.count > 0) {
        name_gated(self, openers.items[--openers.count], &openers);
    }
}

static void solve(struct deadlock_solver *self)
{
    link_nodes(self);
    close_gates(self);
    for (uint32_t i = 0; i < self->graph->resources.count; i++) {
        count_holders(self, i);
    }
    for (uint32_t i = 0; i < self->graph->snapshot->nodes.count; i++) {
        if (moves_by_itself(self, i)) {
            mark(self, i, MOVES);
        }
        if (self->nodes[i].may_be_dropped) {
            mark(self, i, MAY_DROP);
        }
        while (self->work.count > 0) {
            uint64_t item = self->work.items[--self->work.count];
            spread(self, (uint32_t)(item >> 8), (uint8_t)item);
        }
    }
    name_resources(self);
}

void st_find_stuck(struct st_wait_graph *graph, enum st_stuck_kind stuck_kind)
{
    size_t node_count = graph->snapshot->nodes.count;
    struct deadlock_solver self = {
        .graph = graph,
        .stuck_kind = stuck_kind,
        .nodes = graph->snapshot->nodes.items,
        .progress = st_xnew_array(struct node_progress, node_count),
        .counts = st_xnew_array(struct holder_counts, graph->resources.count),
        .next_holders = st_xnew_array(uint32_t, graph->holders.count),
    };
    free(graph->stuck_at);
    graph->stuck_at = st_xnew_array(uint32_t, node_count);
    solve(&self);
    free(self.progress);
    free(self.counts);
    free(self.next_holders);
    st_vec_free(&self.work);
}
