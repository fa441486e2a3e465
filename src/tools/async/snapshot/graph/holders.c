/* The claims that types lead to: in futures, frames, statics, queued jobs and queued messages. */
#include "tools/async/snapshot/graph/graph.h"

struct owned_value {
    struct st_rust_value value;
    struct st_holder owner;
    bool is_indirect; /* a pointer led to it, and that may be a stale copy of someone else's */
    bool is_borrowed;
};

struct type_run {
    uint32_t first;
    uint32_t end;
};

struct holder_search {
    struct st_wait_graph *graph;
    struct st_snapshot *snapshot;
    ST_VEC(struct owned_value) owned;
    st_rust_values borrowed; /* their owners get the first turn */
    st_rust_types lost_types;
    struct st_map runs; /* in those, by the lost member */
    struct st_map seen_values;
    struct st_map seen_claims;
    struct st_map hidden_types;
};

static const struct st_holder anyone = {ST_NONE, ST_NONE, ST_NONE};

static bool is_hidden(const struct st_rust_type *type)
{
    return type->target && type->access == ST_RUST_RAW && type->kind <= ST_RUST_DYN;
}

static void hide(struct holder_search *self, struct st_rust_type *type)
{
    if (type && (type->reach & self->graph->reach) &&
        st_set_add(&self->hidden_types, (uintptr_t)type)) {
        st_vec_add(&self->graph->hidden, type);
    }
}

static uint64_t key_with_owner(const struct owned_value *item)
{
    uint64_t owner = (uint64_t)item->owner.node << 32 | item->owner.thread;
    return st_value_key(item->value) ^ (owner + 2) * 0x9e3779b97f4a7c15ULL;
}

/* A claim counts once, unless several seem to own the memory that it is in. */
static bool is_new_claim(struct holder_search *self, const struct owned_value *item)
{
    bool is_first = st_set_add(&self->seen_claims, st_value_key(item->value));
    if (item->is_borrowed || !item->is_indirect) {
        return is_first;
    }
    return st_set_add(&self->seen_claims, key_with_owner(item));
}

static void add_part(struct holder_search *self, struct owned_value whole,
                     struct st_rust_value part, bool is_shared)
{
    if (is_shared) {
        if (st_set_add(&self->seen_values, st_value_key(part))) {
            st_vec_add(&self->borrowed, part);
        }
        return;
    }
    whole.value = part;
    whole.is_indirect |= part.how & ST_PART_ELSEWHERE;
    if (!(part.how & ST_PART_ELSEWHERE) || st_set_add(&self->seen_values, key_with_owner(&whole))) {
        st_vec_add(&self->owned, whole);
    }
}

/* Another thread may use a sender through a reference, while the one that owns it stands still. */
static void take_claim(struct holder_search *self, struct owned_value item)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_rust_type *type = item.value.type;
    if (!is_new_claim(self, &item)) {
        return;
    }
    struct st_wait_claim claim = type->known->read_claim(&snapshot->paths, item.value);
    if (!claim.key && st_is_scratch(item.value.addr)) {
        hide(self, type);
    }
    if (claim.queue.type && (claim.queue.type->reach & self->graph->reach)) {
        add_part(self, item, claim.queue, !claim.owns_queue);
    }
    if (item.owner.thread != ST_NONE && (type->known->reach & ST_REACHES_END) &&
        !claim.owns_queue) {
        item.owner.node = ST_NONE;
    }
    st_add_claim(self->graph, type, claim, item.owner);
}

static void open_item(struct holder_search *self, struct owned_value item)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_rust_type *type = item.value.type;
    const struct st_known_type *known = type->known;
    if (known && known->read_claim) {
        take_claim(self, item);
        return;
    }
    if (st_rust_is_guard(type) && st_lock_behind(snapshot, item.value).type) {
        if (is_new_claim(self, &item)) {
            st_add_guard(self->graph, item.value, item.owner);
        }
        return;
    }

    snapshot->parts.count = 0;
    if (known && known->list_items) {
        hide(self, known->list_items(&snapshot->paths, item.value, &snapshot->parts) ? NULL : type);
    } else if (is_hidden(type) || (st_is_scratch(item.value.addr) && st_rust_is_guard(type)) ||
               st_snapshot_parts(snapshot, item.value, self->graph->reach) ==
                   ST_FAULT_UNKNOWN_TYPE) {
        hide(self, type);
    }
    ST_VEC_EACH (part, &snapshot->parts) {
        add_part(self, item, *part, st_is_reference(type) || type->role == ST_RUST_COUNTED);
    }
}

/* If two seem to own a future that is not awaited, the one that we took for its keeper may not. */
static void check_keeper(struct st_snapshot *snapshot, uint32_t node,
                         const struct owned_value *item)
{
    struct st_snapshot_root *root = st_root_above(snapshot, node);
    if (root->keeper && !item->is_borrowed) {
        const struct st_snapshot_root *owner =
            item->owner.node == ST_NONE ? NULL : st_root_above(snapshot, item->owner.node);
        if (owner != root && owner != st_root_above(snapshot, st_keeper_of(root))) {
            root->keeper = 0;
        }
    }
}

/* It stops at futures that have nodes, which answer for their own parts. */
static void drain(struct holder_search *self)
{
    while (self->owned.count > 0 && st_snapshot_step(self->snapshot)) {
        struct owned_value item = self->owned.items[--self->owned.count];
        uint32_t node =
            item.value.how & ST_VIA_OPEN ? ST_NONE : st_node_of(self->snapshot, item.value);
        if (node == ST_NONE) {
            open_item(self, item);
        } else {
            check_keeper(self->snapshot, node, &item);
        }
    }
}

static void follow(struct holder_search *self, struct st_rust_value value, struct st_holder owner)
{
    if (value.type->reach & self->graph->reach) {
        st_vec_add(&self->owned, (struct owned_value){value, owner});
        drain(self);
    }
}

static bool overlaps_member(const struct st_rust_members *members, uint64_t offset, uint64_t size)
{
    for (size_t i = 0; i < members->count; i++) {
        const struct st_rust_member *member = &members->items[i];
        if (offset < member->offset + member->type->size && member->offset < offset + size) {
            return true;
        }
    }
    return false;
}

/* The types that a lost local may have. Many tasks share them. */
static struct type_run types_of_lost(struct holder_search *self,
                                     const struct st_rust_type *coroutine,
                                     const struct st_rust_member *lost)
{
    uint64_t known = st_map_get(&self->runs, (uintptr_t)lost);
    if (!known) {
        size_t first = self->lost_types.count;
        st_rust_types_of_locals(coroutine, lost->name, &self->lost_types);
        known = (uint64_t)first << 32 | (self->lost_types.count + 1);
        st_must(st_map_put(&self->runs, (uintptr_t)lost, known));
    }
    return (struct type_run){(uint32_t)(known >> 32), (uint32_t)known - 1};
}

/* As in `let db = db.lock().await`. Such a guard is somewhere between the other locals. */
static void search_lost(struct holder_search *self, const struct st_snapshot_node *node,
                        const struct st_rust_member *lost, struct st_holder owner)
{
    const struct st_rust_type *coroutine = node->value.type;
    struct type_run run = types_of_lost(self, coroutine, lost);
    for (uint32_t i = run.first; i < run.end; i++) {
        struct st_rust_type *type = self->lost_types.items[i];
        if (!st_rust_is_guard(type)) {
            hide(self, st_same_type(type, lost->type) ? NULL : type);
            continue;
        }
        for (uint64_t offset = 0;
             offset + type->size <= coroutine->size && st_snapshot_step(self->snapshot);
             offset += coroutine->index->word_size) {
            struct st_rust_value guard = {type, node->value.addr + offset};
            if (!overlaps_member(&node->variant->members, offset, type->size) &&
                st_set_add(&self->seen_claims, st_value_key(guard))) {
                st_add_guard(self->graph, guard, owner);
            }
        }
    }
}

/* The state of a running coroutine is out of date; its frame has its variables. */
static void search_node(struct holder_search *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->snapshot->nodes.items[index];
    struct st_rust_value value = {node->value.type, node->value.addr, ST_VIA_OPEN};
    struct st_holder owner = {index, ST_NONE, ST_NONE};
    if (!value.type || !value.addr || node->fault || node->is_reference) {
        return;
    }
    if (value.type->kind != ST_RUST_COROUTINE) {
        follow(self, value, owner);
        return;
    }
    bool has_locals = node->state == ST_STATE_SUSPENDED || node->state == ST_STATE_UNRESUMED;
    for (size_t i = 0; has_locals && i < node->variant->members.count; i++) {
        const struct st_rust_member *member = &node->variant->members.items[i];
        owner.name = member->name;
        if (member->is_lost) {
            search_lost(self, node, member, owner);
        } else if (!member->is_moved) {
            follow(self, (struct st_rust_value){member->type, value.addr + member->offset}, owner);
        }
    }
}

/* That is where it is blocked on a lock, or else the future of the block_on that it is parked in.
 */
uint32_t st_node_for_thread(const struct st_snapshot *snapshot, uint32_t thread)
{
    const struct st_async_stack *stack = &snapshot->stacks[thread];
    if (stack->lock_key) {
        return stack->leaf;
    }
    bool is_parked = stack->first_anchor == stack->end && stack->root_count == 1 &&
                     snapshot->nodes.items[stack->root].value.type;
    return is_parked ? stack->root : ST_NONE;
}

static void search_variables(struct holder_search *self, uint32_t thread)
{
    const struct st_snapshot *snapshot = self->snapshot;
    uint32_t fallback = st_node_for_thread(snapshot, thread);
    for (uint32_t i = snapshot->stacks[thread].end; i-- > snapshot->stacks[thread].first;) {
        const struct st_async_frame *frame = &snapshot->frames.items[i];
        struct st_holder owner = {frame->node != ST_NONE ? frame->node : fallback, thread, i};
        for (uint32_t k = 0; k < frame->variable_count; k++) {
            const struct st_frame_variable *local =
                &snapshot->variables.items[frame->first_variable + k];
            owner.name = local->name;
            follow(self, local->value, owner);
        }
    }
}

void st_find_holders(struct st_wait_graph *graph)
{
    struct st_snapshot *snapshot = graph->snapshot;
    struct holder_search self = {graph, snapshot};
    for (uint32_t i = 0; i < snapshot->nodes.count; i++) {
        const struct st_rust_type *type = snapshot->nodes.items[i].value.type;
        if (type && (type->reach & graph->reach || type->kind == ST_RUST_COROUTINE)) {
            search_node(&self, i);
        }
    }
    for (uint32_t i = 0; i < snapshot->input->thread_count; i++) {
        search_variables(&self, i);
    }
    ST_VEC_EACH (value, &snapshot->unowned) {
        follow(&self, *value, anyone);
    }
    while (self.borrowed.count > 0 && st_snapshot_step(snapshot)) {
        struct st_rust_value value = self.borrowed.items[--self.borrowed.count];
        st_vec_add(&self.owned, (struct owned_value){value, anyone, .is_borrowed = true});
        drain(&self);
    }

    st_vec_free(&self.lost_types);
    st_vec_free(&self.owned);
    st_vec_free(&self.borrowed);
    struct st_map *maps[] = {&self.runs, &self.seen_values, &self.seen_claims, &self.hidden_types};
    for (size_t i = 0; i < ST_COUNT(maps); i++) {
        st_map_free(maps[i]);
    }
}
