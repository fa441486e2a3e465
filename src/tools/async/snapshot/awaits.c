/* From a future to those that it awaits, down to the leaves. No future gets two nodes. */
#include "base/sort.h"
#include "rust/names.h"
#include "tools/async/snapshot/state.h"

/* After so many steps, the pointers in one value may be going in circles. */
#define STEPS_BEFORE_CYCLE_CHECK 256

/*
 * The futures of a task lie close together, so those in one bucket of addresses form a chain. A
 * task then costs one miss in the cache, and not one for each future.
 */
#define BUCKET_SIZE 512

#define STEPS_TO_SHARED 3 /* through the struct, an Option and an Arc */

static uint32_t last_in_bucket(const struct st_snapshot *self, uint64_t addr)
{
    uint64_t link = st_map_get(&self->buckets, addr / BUCKET_SIZE);
    return link ? (uint32_t)(link - 1) : ST_NONE;
}

static void set_last_in_bucket(struct st_snapshot *self, uint64_t addr, uint32_t node)
{
    st_must(st_map_put(&self->buckets, addr / BUCKET_SIZE, node + 1ULL));
}

ST_INLINE void prefetch_entry(const struct st_map *map, uint64_t key)
{
    if (map->entries) {
        __builtin_prefetch(&map->entries[st_map_home(key) & map->mask]);
    }
}

void st_prefetch_task(struct st_snapshot *self, uint64_t header, uint64_t size)
{
    size = st_min(size, 2 * BUCKET_SIZE);
    st_cached_prefetch(&self->reader.memory, header, size);
    prefetch_entry(&self->tasks, header);
    for (uint64_t bucket = header / BUCKET_SIZE; bucket <= (header + size) / BUCKET_SIZE;
         bucket++) {
        prefetch_entry(&self->buckets, bucket);
    }
}

uint32_t st_node_of(const struct st_snapshot *self, struct st_rust_value value)
{
    uint32_t index = last_in_bucket(self, value.addr);
    for (; index != ST_NONE; index = self->nodes.items[index].before_in_bucket) {
        const struct st_snapshot_node *node = &self->nodes.items[index];
        if (node->value.addr == value.addr && st_same_type(node->value.type, value.type)) {
            break;
        }
    }
    return index;
}

uint32_t st_add_node(struct st_snapshot *self, struct st_snapshot_node node)
{
    uint32_t index = (uint32_t)self->nodes.count;
    st_must(index < ST_NONE - 1);
    st_vec_add(&self->nodes, node);
    if (node.parent != ST_NONE) {
        st_vec_add(&self->links, st_sort_item(node.parent, index));
    }
    if (node.frame != ST_NONE) {
        self->frames.items[node.frame].node = index;
    }
    return index;
}

static bool is_pointer(const struct st_rust_type *type)
{
    return type->kind == ST_RUST_POINTER || type->kind == ST_RUST_DYN;
}

static bool is_future(struct st_rust_value value)
{
    const struct st_rust_type *type = value.type;
    bool is_awaited = value.how & (ST_VIA_AWAIT | ST_PART_DYN_FUTURE);
    return !(value.how & ST_VIA_OPEN) &&
           (type->is_future || (is_awaited && !is_pointer(type) && type->role != ST_RUST_PIN &&
                                type->role != ST_RUST_WRAPPER));
}

/* The output of a future that has finished may be a future too, but nothing polls it. */
static bool is_done(struct st_snapshot *self, struct st_rust_value value)
{
    const struct st_rust_variant *variant;
    return value.type->role == ST_RUST_WRAPPER && value.type->kind == ST_RUST_ENUM &&
           !st_value_variant(&self->reader, value, &variant) && st_slice_is(variant->name, "Done");
}

/* Puts a value's parts on top of self->parts, the first one last. */
static enum st_fault open_value(struct st_snapshot *self, struct st_rust_value value)
{
    bool passes_on = (value.how & (ST_VIA_AWAIT | ST_PART_DYN_FUTURE)) &&
                     (is_pointer(value.type) || value.type->role == ST_RUST_PIN);
    size_t first = self->parts.count;
    enum st_fault fault =
        st_snapshot_parts(self, value, passes_on ? ST_REACHES_ALL : ST_REACHES_AWAITED);
    struct st_rust_value *parts = self->parts.items;
    for (size_t low = first, high = self->parts.count; low < high; low++) {
        struct st_rust_value moved = parts[low];
        parts[low] = parts[--high];
        parts[high] = moved;
        parts[low].how |= passes_on ? ST_VIA_AWAIT : 0;
        parts[high].how |= passes_on ? ST_VIA_AWAIT : 0;
    }
    return fault;
}

/* A trait object that cannot be read is worth a node only if it is known to be polled. */
static bool may_be_no_future(struct st_rust_value value)
{
    const struct st_rust_type *type = value.type;
    struct st_slice trait = type->kind == ST_RUST_DYN && type->target
                                ? st_rust_base_name(type->target->name)
                                : (struct st_slice){0};
    return trait.length > 0 && !(value.how & ST_VIA_AWAIT) && !st_slice_ends(trait, "Future") &&
           !st_slice_ends(trait, "Stream");
}

/* Appends to self->children the futures that the value is or wraps, and the faults on the way. */
void st_list_futures(struct st_snapshot *self, struct st_rust_value value, uint32_t parent)
{
    ST_CLEANUP(st_map_free) struct st_map seen = {0};
    struct st_pending_child child = {
        .parent = parent, .frame = ST_NONE, .above = ST_NONE, .edge = ST_EDGE_AWAIT};
    self->parts.count = 0;
    st_vec_add(&self->parts, value);
    for (size_t step = 0; self->parts.count > 0 && st_snapshot_step(self); step++) {
        child.value = self->parts.items[--self->parts.count];
        child.fault = ST_FAULT_NONE;
        bool is_child = is_future(child.value);
        if (!is_child && !is_done(self, child.value) &&
            (step < STEPS_BEFORE_CYCLE_CHECK || st_set_add(&seen, st_value_key(child.value)))) {
            child.fault = (uint8_t)open_value(self, child.value);
        }
        if (is_child || (child.fault && !may_be_no_future(child.value))) {
            st_vec_add(&self->children, child);
        }
    }
}

static void read_state(struct st_snapshot *self, struct st_snapshot_node *node)
{
    static const uint8_t states[] = {ST_STATE_UNRESUMED, ST_STATE_RETURNED, ST_STATE_PANICKED,
                                     ST_STATE_SUSPENDED};
    if (!node->fault && node->frame != ST_NONE) {
        node->state = ST_STATE_RUNNING;
    } else if (!node->fault && node->value.type->kind == ST_RUST_COROUTINE) {
        node->fault = (uint8_t)st_value_variant(&self->reader, node->value, &node->variant);
        node->state = node->fault ? 0 : states[st_min(node->variant->tag, ST_COROUTINE_SUSPENDED)];
    }
    if (node->fault && node->fault != ST_FAULT_UNKNOWN_TYPE) {
        node->state = ST_STATE_CORRUPT;
    }
}

/* Appends the future that a Shared has, once this clone has polled it. */
static void list_shared(struct st_snapshot *self, struct st_rust_value shared, uint32_t index)
{
    struct st_rust_field key = st_rust_find(shared.type, "waker_key");
    unsigned word = shared.type->index->word_size;
    uint64_t no_key = UINT64_MAX >> (64 - 8 * word);
    if (!key.type ||
        st_cached_peek(&self->reader.memory, shared.addr + key.offset, word) == no_key) {
        return;
    }
    for (int step = 0; step < STEPS_TO_SHARED; step++) {
        self->parts.count = 0;
        if (st_snapshot_parts(self, shared, ST_REACHES_ROOT) || self->parts.count != 1) {
            return;
        }
        shared = self->parts.items[0];
    }
    st_list_futures(self, shared, index);
}

/* Appends the branches of a select! that are on. False if the future is no select!. */
static bool list_branches(struct st_snapshot *self, struct st_rust_value future, uint32_t index)
{
    struct st_rust_value branches;
    uint64_t disabled;
    if (!st_select_branches(&self->paths, future, &branches, &disabled)) {
        return false;
    }
    for (size_t i = 0; i < st_min(branches.type->members.count, 64); i++) {
        const struct st_rust_member *branch = &branches.type->members.items[i];
        if (!(disabled >> i & 1)) {
            st_list_futures(
                self,
                (struct st_rust_value){branch->type, branches.addr + branch->offset, ST_VIA_AWAIT},
                index);
        }
    }
    return true;
}

static void list_children(struct st_snapshot *self, uint32_t index, uint32_t above)
{
    struct st_snapshot_node node = self->nodes.items[index];
    size_t first = self->children.count;
    if (node.fault || !node.value.addr) {
        return;
    }
    if (node.value.type->kind != ST_RUST_COROUTINE) {
        node.value.how = ST_VIA_OPEN;
        if (node.value.type->role == ST_RUST_SHARED_FUTURE) {
            list_shared(self, node.value, index);
        } else if (!list_branches(self, node.value, index)) {
            st_list_futures(self, node.value, index);
        }
        st_match_children(self, first, node.frame != ST_NONE ? node.frame : above);
    } else if (node.frame != ST_NONE) {
        st_list_running_children(self, index);
    } else if (node.variant->awaitee) {
        const struct st_rust_member *awaitee = node.variant->awaitee;
        st_list_futures(
            self,
            (struct st_rust_value){awaitee->type, node.value.addr + awaitee->offset, ST_VIA_AWAIT},
            index);
    }

    /* They are taken from the end. */
    for (size_t low = first, high = self->children.count; low + 1 < high; low++) {
        struct st_pending_child moved = self->children.items[low];
        self->children.items[low] = self->children.items[--high];
        self->children.items[high] = moved;
    }
}

static bool is_ancestor(struct st_snapshot *self, uint32_t ancestor, uint32_t node)
{
    while (node != ST_NONE && node != ancestor && st_snapshot_step(self)) {
        node = self->nodes.items[node].parent;
    }
    return node == ancestor;
}

/* A future that several await has its subtree once, and under the others only its own line. */
static void add_reference(struct st_snapshot *self, uint32_t known, uint32_t parent)
{
    const struct st_snapshot_node *node = &self->nodes.items[known];
    st_add_node(self, (struct st_snapshot_node){node->value, node->variant, .parent = parent,
                                                .frame = ST_NONE, .state = node->state,
                                                .edge = ST_EDGE_AWAIT, .is_reference = true});
}

/* `first` is where the nodes of the new tree begin. */
static void place(struct st_snapshot *self, struct st_pending_child child, size_t first)
{
    bool has_place = child.value.addr && !child.fault;
    uint32_t known = has_place ? st_node_of(self, child.value) : ST_NONE;
    if (known != ST_NONE && known >= first && is_ancestor(self, known, child.parent)) {
        child.fault = ST_FAULT_CYCLE;
    } else if (known != ST_NONE) {
        const struct st_snapshot_node *node = &self->nodes.items[known];
        if (known < first && node->parent == ST_NONE && !node->is_task && child.parent != ST_NONE) {
            st_vec_add(&self->links, st_sort_item(child.parent, known));
        } else if (child.parent != ST_NONE && self->nodes.items[child.parent].value.type &&
                   self->nodes.items[child.parent].value.type->role == ST_RUST_SHARED_FUTURE) {
            add_reference(self, known, child.parent);
        }
        return;
    }

    struct st_snapshot_node node = {child.value, .parent = child.parent, .frame = child.frame,
                                    .edge = child.edge, .fault = child.fault};
    uint64_t key = st_value_key(child.value);
    uint64_t frame = has_place && node.frame == ST_NONE ? st_map_get(&self->running, key) : 0;
    if (frame && self->frames.items[frame - 1].node == ST_NONE) {
        node.frame = (uint32_t)frame - 1;
    }
    node.is_in_bucket = has_place && child.fault != ST_FAULT_CYCLE;
    node.before_in_bucket = last_in_bucket(self, child.value.addr);
    read_state(self, &node);
    uint32_t index = st_add_node(self, node);
    if (node.is_in_bucket) {
        set_last_in_bucket(self, child.value.addr, index);
    }
    list_children(self, index, child.above);
}

static void expand_tree(struct st_snapshot *self, size_t first)
{
    for (size_t checked = first; st_snapshot_step(self);) {
        if (self->children.count > 0) {
            place(self, self->children.items[--self->children.count], first);
        } else if (checked == self->nodes.count) {
            break;
        } else if (self->nodes.items[checked++].state == ST_STATE_RUNNING) {
            st_continue_running(self, (uint32_t)checked - 1);
        }
    }
}

/* A coroutine suspends only after it has polled what it awaits, and that was not done. */
static bool is_sound(const struct st_snapshot *self, const struct st_snapshot_node *node)
{
    const struct st_snapshot_node *parent =
        node->parent == ST_NONE ? NULL : &self->nodes.items[node->parent];
    bool is_awaited = parent && parent->state == ST_STATE_SUSPENDED;
    return node->state != ST_STATE_CORRUPT &&
           (!is_awaited || node->state == ST_STATE_SUSPENDED || node->state == ST_STATE_PENDING ||
            node->state == ST_STATE_RUNNING);
}

/* An executor may itself run inside a future. */
static bool is_executor(const struct st_snapshot *self, struct st_rust_type *type)
{
    ST_VEC_EACH (frame, &self->frames) {
        if (!frame->is_anchor && st_same_type(frame->future, type)) {
            return true;
        }
    }
    return false;
}

static bool is_plausible(const struct st_snapshot *self, const struct st_root_candidate *candidate,
                         size_t first, size_t first_link)
{
    if (first == self->nodes.count) {
        return false;
    }
    bool has_started = false;
    bool is_whole = true;
    for (size_t i = first; i < self->nodes.count; i++) {
        const struct st_snapshot_node *node = &self->nodes.items[i];
        has_started |= node->state == ST_STATE_SUSPENDED || node->state == ST_STATE_RUNNING;
        is_whole &= is_sound(self, node);
    }
    for (size_t i = first_link; i < self->links.count; i++) {
        has_started |= st_sort_payload(self->links.items[i]) < first;
    }

    uint8_t state = self->nodes.items[first].state;
    if (state == ST_STATE_RETURNED || state == ST_STATE_PANICKED) {
        return false;
    }
    if (candidate->proof == ST_PROOF_SOUND && !has_started) {
        return is_whole && state != ST_STATE_UNRESUMED &&
               !is_executor(self, self->nodes.items[first].value.type);
    }
    return candidate->proof == ST_PROOF_NONE || (is_whole && has_started);
}

static void discard_tree(struct st_snapshot *self, size_t first, size_t first_link)
{
    for (; self->nodes.count > first; self->nodes.count--) {
        const struct st_snapshot_node *node = st_vec_last(&self->nodes);
        if (node->frame != ST_NONE) {
            self->frames.items[node->frame].node = ST_NONE;
        }
        if (node->is_in_bucket) {
            set_last_in_bucket(self, node->value.addr, node->before_in_bucket);
        }
    }
    self->links.count = first_link;
}

/* Hangs the earlier roots that the new tree awaits under it, each only once. */
static void commit_links(struct st_snapshot *self, size_t first, size_t first_link)
{
    size_t kept = first_link;
    for (size_t i = first_link; i < self->links.count; i++) {
        uint64_t link = self->links.items[i];
        struct st_snapshot_node *child = &self->nodes.items[st_sort_payload(link)];
        if (st_sort_payload(link) < first) {
            if (child->parent != ST_NONE) {
                continue;
            }
            child->parent = st_sort_key(link);
            child->edge = ST_EDGE_AWAIT;
            child->note = NULL;
            child->may_be_dropped = false;
        }
        self->nodes.items[st_sort_key(link)].child_count++;
        self->links.items[kept++] = link;
    }
    self->links.count = kept;
}

static enum st_async_task_state task_state_of(const struct st_root_candidate *candidate,
                                              const struct st_snapshot_node *node)
{
    bool is_running = candidate->task == ST_TASK_RUNNING ||
                      (candidate->task == ST_TASK_MAY_RUN && node->state == ST_STATE_RUNNING);
    return candidate->task == ST_NOT_A_TASK ? ST_TASK_STATE_NONE
           : candidate->is_cancelled        ? ST_TASK_STATE_CANCELLED
           : is_running                     ? ST_TASK_STATE_RUNNING
           : candidate->is_woken            ? ST_TASK_STATE_WOKEN
                                            : ST_TASK_STATE_IDLE;
}

static void describe_root(struct st_snapshot *self, const struct st_root_candidate *candidate,
                          uint32_t index)
{
    struct st_snapshot_root root = {index,
                                    candidate->thread,
                                    candidate->order,
                                    candidate->layout,
                                    candidate->header,
                                    .lacks_waker = candidate->lacks_waker};
    for (size_t i = self->nodes.count; i-- > index;) {
        const struct st_snapshot_node *node = &self->nodes.items[i];
        root.thread = node->frame == ST_NONE ? root.thread : self->frames.items[node->frame].thread;
        if (node->state == ST_STATE_RUNNING && !node->is_reference && node->parent != ST_NONE &&
            self->nodes.items[node->parent].state == ST_STATE_PENDING) {
            self->nodes.items[node->parent].state = ST_STATE_RUNNING;
        }
    }

    struct st_snapshot_node *node = &self->nodes.items[index];
    root.task_id = candidate->layout && candidate->layout->id.type ? candidate->order : 0;
    root.task_state = (uint8_t)task_state_of(candidate, node);
    node->is_task = candidate->task != ST_NOT_A_TASK;
    node->may_be_dropped = candidate->is_cancelled || candidate->task == ST_TASK_RUNNING ||
                           (candidate->is_late && !node->is_task);
    if (node->is_task) {
        st_must(st_map_put(&self->tasks, candidate->header, index + 1ULL));
    } else if (candidate->holder != ST_NONE) {
        struct st_rust_value holder = self->nodes.items[candidate->holder].value;
        bool is_alive = node->value.addr - holder.addr < holder.type->size ||
                        st_malloc_knows(&self->reader.malloc, node->value.addr);
        node->note = st_async_tree_format(
            self->tree,
            is_alive ? "kept by %s, which does not await it now"
                     : "%s either keeps it or has dropped it; its allocator does not tell",
            st_rust_type_label(holder.type));
        root.keeper = is_alive && root.thread == ST_NONE ? candidate->holder + 1 : 0;
    }
    st_vec_add(&self->roots, root);
}

/* Leaves the candidate's tree as the last nodes and links, and tells whether it is plausible. */
static bool build_tree(struct st_snapshot *self, const struct st_root_candidate *candidate,
                       uint32_t frame)
{
    size_t first = self->nodes.count;
    size_t first_link = self->links.count;
    self->children.count = 0;
    st_list_futures(self, candidate->value, ST_NONE);
    if (self->children.count != 1) {
        return false;
    }
    self->children.items[0].frame = frame;
    self->children.items[0].edge = ST_EDGE_NONE;
    expand_tree(self, first);
    return is_plausible(self, candidate, first, first_link);
}

/* Keeps nothing. It gives 0 for an implausible tree, and more for one that has more proof. */
size_t st_score_root(struct st_snapshot *self, const struct st_root_candidate *candidate)
{
    size_t first = self->nodes.count;
    size_t first_link = self->links.count;
    size_t score = build_tree(self, candidate, ST_NONE);
    for (size_t i = first; score > 0 && i < self->nodes.count; i++) {
        score += self->nodes.items[i].state == ST_STATE_SUSPENDED;
    }
    discard_tree(self, first, first_link);
    return score;
}

/* Builds the candidate's tree, and keeps it if it is plausible. `frame` is its own, or ST_NONE. */
void st_add_root(struct st_snapshot *self, const struct st_root_candidate *candidate,
                 uint32_t frame)
{
    size_t first = self->nodes.count;
    size_t first_link = self->links.count;
    if (!build_tree(self, candidate, frame)) {
        /* A future that is no root, such as a task's handle, may still lead to one. */
        struct st_rust_value value = {candidate->value.type, candidate->value.addr,
                                      ST_VIA_FUTURE | ST_VIA_OPEN};
        if (self->nodes.count > first && value.type->kind != ST_RUST_COROUTINE &&
            !candidate->is_guess) {
            st_add_work_item(self, (struct st_work_item){value, ST_NONE, candidate->holder});
        }
        discard_tree(self, first, first_link);
        return;
    }
    commit_links(self, first, first_link);
    describe_root(self, candidate, (uint32_t)first);
    for (size_t i = first; i < self->nodes.count; i++) {
        st_queue_node_parts(self, (uint32_t)i);
    }
}
