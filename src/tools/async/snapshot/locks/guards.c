/*
 * Everyone who may hold a lock that is waited for.
 *
 * Guards are found by their types, in futures, frames, statics and queued jobs. Where types do not
 * tell what is there, as in a channel's buffer or an optimized frame, whatever could be a guard of
 * the lock counts as an unseen holder.
 */
#include "rust/names.h"
#include "rust/origin.h"
#include "tools/async/snapshot/locks/locks.h"

#define LARGEST_FRAME ST_MIB /* that is searched for a pointer */

struct owned_value {
    struct st_rust_value value;
    struct st_lock_holder owner;
};

struct type_run {
    uint32_t first;
    uint32_t end;
};

struct guard_search {
    struct st_locks *locks;
    struct st_snapshot *snapshot;
    ST_VEC(struct owned_value) owned;
    st_rust_values borrowed; /* their owners get the first turn */
    st_rust_types hidden;    /* of values that cannot be opened */
    st_rust_types types;
    st_rust_types lost_types;
    struct st_map runs; /* in those, by the lost member */
    struct st_map seen_values;
    struct st_map seen_types;
    struct st_map on_thread; /* the locks that this thread may hold, by their index */
};

static const struct st_lock_holder anyone = {ST_NONE, ST_NONE, ST_NONE};

static void add_unseen_holder(struct guard_search *self, uint32_t lock, struct st_lock_holder owner)
{
    owner.kind = ST_HOLDER_UNSEEN;
    owner.lock = lock;
    if (owner.thread == ST_NONE || st_set_add(&self->on_thread, lock)) {
        st_add_holder(self->locks, owner);
    }
}

static bool is_reference(const struct st_rust_type *type)
{
    return type->access == ST_RUST_SHARED || type->access == ST_RUST_UNIQUE;
}

static void add_type(struct guard_search *self, struct st_rust_type *type, uint32_t thread)
{
    uint64_t key = (uintptr_t)type ^ (uint64_t)thread << 48;
    if (type && (type->reach & ST_REACHES_GUARD) && !is_reference(type) &&
        st_set_add(&self->seen_types, key)) {
        st_vec_add(&self->types, type);
    }
}

static void add_member_types(struct guard_search *self, const struct st_rust_members *members,
                             uint32_t thread)
{
    for (size_t i = 0; i < members->count; i++) {
        add_type(self, members->items[i].type, thread);
    }
}

/* A value of this type may be there unseen. A coroutine that has started would have its node. */
static void suspect(struct guard_search *self, struct st_rust_type *type,
                    struct st_lock_holder owner)
{
    for (add_type(self, type, owner.thread); self->types.count > 0;) {
        type = self->types.items[--self->types.count];
        for (uint32_t i = 0; st_rust_is_guard(type) && i < self->locks->locks.count; i++) {
            if (st_may_guard(type, &self->locks->locks.items[i])) {
                add_unseen_holder(self, i, owner);
            }
        }
        add_type(self, type->target, owner.thread);
        if (!type->target) {
            add_member_types(self, &type->members, owner.thread);
        }
        size_t count = type->kind == ST_RUST_COROUTINE ? 1 : SIZE_MAX;
        for (size_t i = 0; i < st_min(type->variant_count, count); i++) {
            add_member_types(self, &type->variants[i].members, owner.thread);
        }
    }
}

static bool is_hidden(const struct st_rust_type *type)
{
    return type->target && type->access == ST_RUST_RAW && type->kind <= ST_RUST_DYN;
}

static void hide(struct guard_search *self, struct st_rust_type *type)
{
    if (type && (type->reach & ST_REACHES_GUARD)) {
        st_vec_add(&self->hidden, type);
    }
}

static void open_item(struct guard_search *self, struct owned_value item)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_rust_type *type = item.value.type;
    if (st_rust_is_guard(type) && st_add_guard_holder(self->locks, item.value, item.owner)) {
        return;
    }
    snapshot->parts.count = 0;
    if (is_hidden(type) || (st_is_scratch(item.value.addr) && st_rust_is_guard(type)) ||
        st_snapshot_parts(snapshot, item.value, ST_REACHES_GUARD) == ST_FAULT_UNKNOWN_TYPE) {
        hide(self, type);
    }
    bool is_borrowed = is_reference(type) || type->role == ST_RUST_COUNTED;
    ST_VEC_EACH (part, &snapshot->parts) {
        if (is_borrowed) {
            st_vec_add(&self->borrowed, *part);
        } else {
            st_vec_add(&self->owned, (struct owned_value){*part, item.owner});
        }
    }
}

/* It stops at futures that have nodes, which answer for their own parts. */
static void follow(struct guard_search *self, struct st_rust_value value,
                   struct st_lock_holder owner)
{
    if (!(value.type->reach & ST_REACHES_GUARD)) {
        return;
    }
    for (st_vec_add(&self->owned, (struct owned_value){value, owner});
         self->owned.count > 0 && st_snapshot_step(self->snapshot);) {
        struct owned_value item = self->owned.items[--self->owned.count];
        bool is_others =
            !(item.value.how & ST_VIA_OPEN) && st_node_of(self->snapshot, item.value) != ST_NONE;
        if (!is_others && st_set_add(&self->seen_values, st_value_key(item.value))) {
            open_item(self, item);
        }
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
static struct type_run types_of_lost(struct guard_search *self,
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
static void search_lost(struct guard_search *self, const struct st_snapshot_node *node,
                        const struct st_rust_member *lost, struct st_lock_holder owner)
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
                st_set_add(&self->seen_values, st_value_key(guard))) {
                st_add_guard_holder(self->locks, guard, owner);
            }
        }
    }
}

/* The state of a running coroutine is out of date; its frame has its variables. */
static void search_node(struct guard_search *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->snapshot->nodes.items[index];
    struct st_rust_value value = {node->value.type, node->value.addr, ST_VIA_OPEN};
    struct st_lock_holder owner = {index, ST_NONE, ST_NONE};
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

/* The future of the block_on that a thread is parked in, or ST_NONE. */
static uint32_t parked_root(const struct st_snapshot *snapshot, uint32_t thread)
{
    const struct st_async_stack *stack = &snapshot->stacks[thread];
    uint32_t found = ST_NONE;
    ST_VEC_EACH (root, &snapshot->roots) {
        if (root->thread == thread && snapshot->nodes.items[root->node].parent == ST_NONE) {
            if (found != ST_NONE) {
                return ST_NONE;
            }
            found = root->node;
        }
    }
    return stack->first_anchor == stack->end ? found : ST_NONE;
}

static void search_variables(struct guard_search *self, uint32_t thread)
{
    const struct st_snapshot *snapshot = self->snapshot;
    uint32_t parked = parked_root(snapshot, thread);
    for (uint32_t i = snapshot->stacks[thread].end; i-- > snapshot->stacks[thread].first;) {
        const struct st_async_frame *frame = &snapshot->frames.items[i];
        struct st_lock_holder owner = {frame->node != ST_NONE ? frame->node : parked, thread, i};
        for (uint32_t k = 0; k < frame->variable_count; k++) {
            const struct st_frame_variable *local =
                &snapshot->variables.items[frame->first_variable + k];
            owner.name = local->name;
            follow(self, local->value, owner);
        }
    }
}

static void suspect_pointer(struct guard_search *self, uint64_t word, struct st_lock_holder owner)
{
    for (uint32_t i = 0; i < self->locks->locks.count && st_snapshot_step(self->snapshot); i++) {
        const struct st_lock *lock = &self->locks->locks.items[i];
        if (lock->guard && word - lock->value.addr < lock->value.type->size) {
            add_unseen_holder(self, i, owner);
        }
    }
}

static void suspect_memory(struct guard_search *self, uint64_t start, uint64_t end,
                           struct st_lock_holder owner)
{
    unsigned word = self->snapshot->input->rust.modules[0].index->word_size;
    for (uint64_t at = start; at < end && at - start < LARGEST_FRAME; at += word) {
        suspect_pointer(self, st_cached_peek(&self->snapshot->reader.memory, at, word), owner);
    }
}

/* A temporary guard has no variable, but it points into its lock. */
static void suspect_slots(struct guard_search *self, struct st_lock_holder owner)
{
    const struct st_snapshot *snapshot = self->snapshot;
    const struct st_async_frame *frame = &snapshot->frames.items[owner.frame];
    const struct st_frame *machine = &snapshot->machine_frames.items[frame->machine_frame].frame;
    owner.frame = ST_NONE; /* a callee may have saved it for its caller */
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        if (st_register_is_known(&machine->registers, i)) {
            suspect_pointer(self, machine->registers.values[i], owner);
        }
    }
    if (snapshot->input->unwind.arch) {
        suspect_memory(self, machine->registers.values[snapshot->input->unwind.arch->sp],
                       machine->cfa, owner);
    }
    if (frame->future && frame->addr) {
        suspect_memory(self, frame->addr, frame->addr + frame->future->size, owner);
    }
}

/* An optimized guard may need no memory at all, but then its drop is inlined. */
static void suspect_drops(struct guard_search *self, struct st_rust_index *index,
                          const struct st_rust_call *call, struct st_lock_holder owner)
{
    ST_AUTO_FREE st_rust_types dropped = {0};
    st_rust_inlined_drops(index, call, &dropped);
    ST_VEC_EACH (type, &dropped) {
        suspect(self, st_rust_classify(*type), owner);
    }
}

/* The guard is then gone, and the lock is still taken. */
static bool may_be_unlocking(struct st_slice name, const char *file)
{
    return st_slice_starts(name, "drop_") || st_slice_starts(name, "unlock") ||
           st_slice_ends(st_slice_of(file), "/batch_semaphore.rs");
}

/* The frames around an executor are full of what its futures have left there. */
static void suspect_thread(struct guard_search *self, uint32_t thread)
{
    struct st_snapshot *snapshot = self->snapshot;
    const struct st_async_stack *stack = &snapshot->stacks[thread];
    struct st_lock_holder owner = {parked_root(snapshot, thread), thread, ST_NONE};
    st_must(st_map_reset(&self->on_thread, 0));
    ST_VEC_EACH (holder, &self->locks->holders) {
        if (holder->thread == thread && self->locks->locks.items[holder->lock].permits == 1) {
            st_set_add(&self->on_thread, holder->lock);
        }
    }

    bool is_polling = stack->first_anchor < stack->end;
    bool is_busy = false;
    for (uint32_t i = stack->first; i < stack->end; i++) {
        const struct st_rust_call *call = st_call_of(snapshot, &snapshot->frames.items[i]);
        if (!call) {
            continue;
        }
        struct st_rust_index *index =
            st_machine_frame_of(snapshot, &snapshot->frames.items[i])->module->index;
        const char *file = st_text_chars(st_rust_declared_at(index, &call->die).path);
        bool is_users = !st_rust_is_library(index, file);
        owner.frame = i;
        if (is_users) {
            suspect_drops(self, index, call, owner);
        }
        is_busy |= i == stack->first_anchor || may_be_unlocking(st_die_name(&call->die), file);
        if (is_busy) {
            suspect_slots(self, (struct st_lock_holder){ST_NONE, thread, i});
        } else if (is_users && !is_polling && owner.node == ST_NONE) {
            suspect_slots(self, owner);
        }
    }
    for (uint32_t i = 0; st_is_cut(snapshot->input, stack) && i < self->locks->locks.count; i++) {
        add_unseen_holder(self, i, (struct st_lock_holder){ST_NONE, thread, ST_NONE});
    }
}

/* Any value with a vtable may be in a box that we cannot reach. Printing one does not keep it. */
static void suspect_trait_objects(struct guard_search *self, struct st_rust_index *index)
{
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        ST_VEC_EACH (vtable, &index->units[i].vtables) {
            struct st_die die;
            if (st_rust_die(index, vtable->die, &die) &&
                !st_rust_mentions(st_die_name(&die), " as core::fmt::")) {
                suspect(self, st_rust_vtable_type(index, vtable->die), anyone);
            }
        }
    }
}

static bool has_guard(const struct st_locks *locks)
{
    ST_VEC_EACH (lock, &locks->locks) {
        if (lock->guard) {
            return true;
        }
    }
    return false;
}

void st_find_holders(struct st_locks *locks)
{
    struct st_snapshot *snapshot = locks->snapshot;
    const struct st_snapshot_input *input = snapshot->input;
    struct guard_search self = {locks, snapshot};
    for (uint32_t i = 0; i < snapshot->nodes.count; i++) {
        search_node(&self, i);
    }
    for (uint32_t i = 0; i < input->thread_count; i++) {
        search_variables(&self, i);
    }
    ST_VEC_EACH (value, &snapshot->unowned) {
        follow(&self, *value, anyone);
    }
    while (self.borrowed.count > 0 && st_snapshot_step(snapshot)) {
        follow(&self, self.borrowed.items[--self.borrowed.count], anyone);
    }

    if (has_guard(locks)) {
        ST_VEC_EACH (type, &self.hidden) {
            suspect(&self, *type, anyone);
        }
        for (size_t i = 0; i < input->rust.module_count; i++) {
            suspect_trait_objects(&self, input->rust.modules[i].index);
        }
        for (uint32_t i = 0; i < input->thread_count; i++) {
            suspect_thread(&self, i);
        }
    }
    st_vec_free(&self.hidden);
    st_vec_free(&self.lost_types);
    st_map_free(&self.runs);
    st_vec_free(&self.owned);
    st_vec_free(&self.borrowed);
    st_vec_free(&self.types);
    st_map_free(&self.seen_values);
    st_map_free(&self.seen_types);
    st_map_free(&self.on_thread);
}
