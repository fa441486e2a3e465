/* The account of each resource: who waits for it, who may hold it, and whether that adds up. */
#include "rust/names.h"
#include "tools/async/snapshot/graph/graph.h"

void st_add_holder(struct st_wait_graph *self, struct st_holder holder)
{
    struct st_resource *resource = &self->resources.items[holder.resource];
    holder.next = resource->first_holder;
    resource->first_holder = (uint32_t)self->holders.count;
    resource->has_known_holders &= holder.kind != ST_HOLDER_UNSEEN;
    st_vec_add(&self->holders, holder);
}

/* Only what that future lends it to can reach a semaphore that lies in a future's own memory. */
static uint32_t future_around(struct st_snapshot *snapshot, uint32_t waiter, uint64_t addr)
{
    for (uint32_t at = waiter; at != ST_NONE && st_snapshot_step(snapshot);) {
        const struct st_snapshot_node *node = &snapshot->nodes.items[at];
        if (node->value.type && node->value.type->kind == ST_RUST_COROUTINE &&
            addr - node->value.addr < node->value.type->size) {
            return at;
        }
        at = node->parent != ST_NONE ? node->parent : st_keeper_of(st_root_above(snapshot, at));
    }
    return ST_NONE;
}

static void add_tasks(struct st_wait_graph *self, const struct st_node_demand *demand,
                      uint32_t index)
{
    const struct st_snapshot *snapshot = self->snapshot;
    for (uint32_t i = 0; i < demand->task_count; i++) {
        uint32_t node =
            st_node_of_task(snapshot, snapshot->awaited_tasks.items[demand->first_task + i]);
        if (node != ST_NONE) {
            struct st_holder holder = st_holder_at(node, ST_HOLDER_TASK, index);
            holder.amount = 1;
            st_add_holder(self, holder);
        }
    }
}

static uint32_t add_resource(struct st_wait_graph *self, const struct st_node_demand *demand)
{
    uint32_t index = (uint32_t)self->resources.count;
    struct st_wait *wait = demand->wait;
    uint32_t owner = wait->kind == ST_WAIT_SEMAPHORE
                         ? future_around(self->snapshot, demand->node, wait->addr)
                         : ST_NONE;
    struct st_resource resource = {
        .wait = wait,
        .value = demand->demand.value,
        .total = demand->demand.total,
        .first_waiter = ST_NONE,
        .first_holder = ST_NONE,
        .is_taken = demand->demand.is_taken,
        .is_blocking = !self->snapshot->nodes.items[demand->node].value.type,
        .is_open =
            wait->kind == ST_WAIT_HTTP2 || (wait->kind == ST_WAIT_SEMAPHORE && owner == ST_NONE),
    };
    st_vec_add(&self->resources, resource);
    st_must(st_map_put(&self->by_key, demand->demand.key, index + 1ULL));

    if (owner != ST_NONE) {
        st_add_holder(self, st_holder_at(owner, ST_HOLDER_OWNER, index));
    }
    add_tasks(self, demand, index);
    if (wait->kind == ST_WAIT_LOCK || wait->kind == ST_WAIT_SEMAPHORE) {
        self->reach |= ST_REACHES_GUARD;
    } else if (wait->kind < ST_WAIT_TASK) {
        self->reach |= ST_REACHES_END | (demand->demand.granted > 0 ? ST_REACHES_GUARD : 0);
    }
    return index;
}

void st_add_resources(struct st_wait_graph *self)
{
    ST_VEC_EACH (demand, &self->snapshot->demands) {
        uint64_t known = st_map_get(&self->by_key, demand->demand.key);
        uint32_t index = known ? (uint32_t)known - 1 : add_resource(self, demand);
        struct st_resource *resource = &self->resources.items[index];
        struct st_waiter waiter = {demand->node,
                                   index,
                                   resource->first_waiter,
                                   demand->demand.wanted,
                                   demand->demand.granted,
                                   demand->wait,
                                   demand->is_exact &&
                                       !self->snapshot->waits.items[demand->node]->next};
        resource->first_waiter = (uint32_t)self->waiters.count;
        st_vec_add(&self->waiters, waiter);

        if (waiter.granted > 0) {
            struct st_holder holder = st_holder_at(
                waiter.node, waiter.granted == waiter.wanted ? ST_HOLDER_GRANT : ST_HOLDER_IN_LINE,
                index);
            holder.amount = waiter.granted;
            st_add_holder(self, holder);
            self->reach |= ST_REACHES_GUARD; /* to see who else has the future */
        }
    }
}

static struct st_resource *resource_at(struct st_wait_graph *self, uint64_t key)
{
    uint64_t known = key ? st_map_get(&self->by_key, key) : 0;
    return known ? &self->resources.items[known - 1] : NULL;
}

void st_add_claim(struct st_wait_graph *self, struct st_rust_type *type, struct st_wait_claim claim,
                  struct st_holder holder)
{
    struct st_resource *resource = resource_at(self, claim.key);
    if (resource) {
        holder.amount = claim.amount;
        holder.resource = (uint32_t)(resource - self->resources.items);
        resource->claim = resource->claim ? resource->claim : type;
        resource->total = claim.total ? claim.total : resource->total;
        st_add_holder(self, holder);
    }
}

bool st_add_guard(struct st_wait_graph *self, struct st_rust_value guard, struct st_holder holder)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_rust_value lock = st_lock_behind(snapshot, guard);
    struct st_wait_claim claim = {st_lock_key(lock), 1};
    struct st_resource *resource = resource_at(self, claim.key);

    /* A lock keeps its waiters behind a blocking mutex, which has guards of its own. */
    if (resource && (!resource->value.type || st_same_crate(lock.type, resource->value.type))) {
        if (st_rust_mentions(st_rust_base_name(guard.type->name), "Write")) {
            claim.amount = st_follow_peek(&snapshot->paths, guard, "permits_acquired") ?: 1;
        }
        if (!resource->value.type || lock.type->size > resource->value.type->size) {
            resource->value = lock;
            st_name_wait(snapshot, resource->wait, lock);
        }
        st_add_claim(self, guard.type, claim, holder);
    }
    return lock.type != NULL;
}

/* What the claims must add up to. */
static bool count_claimed(const struct st_wait_graph *self, const struct st_resource *resource,
                          uint64_t *count)
{
    *count = resource->total;
    for (uint32_t i = resource->first_waiter; i != ST_NONE; i = self->waiters.items[i].next) {
        if (__builtin_sub_overflow(*count, self->waiters.items[i].granted, count)) {
            return false;
        }
    }
    return resource->total != ST_UNKNOWN_COUNT && resource->is_taken;
}

static bool is_same_holder(const struct st_holder *a, const struct st_holder *b)
{
    return a->node == b->node && a->thread == b->thread &&
           (a->node != ST_NONE || a->thread != ST_NONE);
}

void st_check_holders(struct st_wait_graph *self, uint32_t index)
{
    struct st_resource *resource = &self->resources.items[index];
    uint64_t claimed;
    bool is_counted = count_claimed(self, resource, &claimed);
    bool is_single = resource->total == 1;
    bool is_free = is_single && !resource->is_taken;
    uint64_t held = 0;
    bool has_unseen = false;
    struct st_holder *last = NULL;
    for (uint32_t *link = &resource->first_holder; *link != ST_NONE;) {
        struct st_holder *holder = &self->holders.items[*link];
        bool may_be_stale = holder->kind == ST_HOLDER_CLAIM || holder->kind == ST_HOLDER_UNSEEN;
        bool is_stale = is_free || (is_counted && st_max(holder->amount, 1) > claimed);
        bool is_repeated = is_single && last && is_same_holder(last, holder);
        if (may_be_stale && (is_stale || is_repeated)) {
            if (!is_stale && !st_slice_equal(last->name, holder->name)) {
                last->name = (struct st_slice){0};
            }
            *link = holder->next;
            continue;
        }
        last = holder->kind == ST_HOLDER_CLAIM ? holder : last;
        held += may_be_stale || holder->kind == ST_HOLDER_TASK ? holder->amount : 0;
        has_unseen |= holder->kind == ST_HOLDER_UNSEEN;
        link = &holder->next;
    }

    /* A semaphore does not tell how many permits it has given out. */
    bool cannot_count = resource->wait->kind == ST_WAIT_SEMAPHORE && resource->is_taken &&
                        resource->total == ST_UNKNOWN_COUNT;
    resource->has_known_holders = is_counted && !has_unseen && held == claimed;
    if (is_counted ? held < claimed && !has_unseen : !cannot_count) {
        st_add_holder(self, st_holder_at(ST_NONE, ST_HOLDER_UNSEEN, index));
    }
}
