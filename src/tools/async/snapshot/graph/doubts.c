/*
 * Where types do not tell what is there, as behind a raw pointer or in an optimized frame, whatever
 * could be a claim on a resource counts as an unseen holder.
 */
#include "base/sort.h"
#include "rust/names.h"
#include "rust/origin.h"
#include "tools/async/snapshot/graph/graph.h"

#define LARGEST_FRAME ST_MIB /* that is searched for a pointer */

/* An Arc points at its counts, which are padded to the alignment of what follows. */
#define COUNTS_SIZE 16
#define PADDED_COUNTS_SIZE 128

struct doubted_resource {
    uint64_t start; /* of the addresses that a claim may have */
    uint64_t end;
    uint64_t furthest_end; /* of this one and all before it */
    uint32_t index;
};

struct doubt_search {
    struct st_wait_graph *graph;
    struct st_snapshot *snapshot;
    ST_VEC(struct doubted_resource) doubted; /* by their starts */
    st_rust_types types;
    struct st_map seen_types;
    struct st_map on_thread; /* the resources that this thread may hold, by their index */
};

static const struct st_holder anyone = {ST_NONE, ST_NONE, ST_NONE};

static void add_unseen_holder(struct doubt_search *self, uint32_t index, struct st_holder owner)
{
    struct st_resource *resource = &self->graph->resources.items[index];
    owner.kind = ST_HOLDER_UNSEEN;
    owner.resource = index;
    if (owner.thread == ST_NONE ? !resource->has_unseen_anywhere
                                : st_set_add(&self->on_thread, index)) {
        resource->has_unseen_anywhere |= owner.thread == ST_NONE;
        st_add_holder(self->graph, owner);
    }
}

static bool is_called(const struct st_rust_type *type, const char *word)
{
    return st_rust_mentions(st_rust_base_name(type->name), word);
}

static uint64_t guarded_by(struct st_rust_type *guard)
{
    bool is_raw_first = st_slice_starts(st_slice_of(st_rust_full_name(guard)), "lock_api::") ||
                        st_slice_starts(st_slice_of(st_rust_full_name(guard)), "embassy_sync::");
    struct st_rust_type *guarded = st_rust_type_argument(guard, is_raw_first);
    return guarded ? st_rust_identity(guarded) : 0;
}

/* Whether both may be claims on one resource. A mapped guard has the type of only a part. */
static bool may_claim_the_same(struct st_rust_type *a, struct st_rust_type *b)
{
    if (a->known || b->known) {
        return st_same_type(a, b) || (is_called(a, "Permit") && is_called(b, "Permit"));
    }
    return st_same_crate(a, b) && is_called(a, "RwLock") == is_called(b, "RwLock") &&
           is_called(a, "Mutex") == is_called(b, "Mutex") &&
           (is_called(a, "Mapped") || is_called(b, "Mapped") || guarded_by(a) == guarded_by(b));
}

static void suspect_claim(struct doubt_search *self, struct st_rust_type *type,
                          struct st_holder owner)
{
    struct st_rust_type *last = NULL;
    bool fits = false;
    ST_VEC_EACH (doubted, &self->doubted) {
        struct st_rust_type *claim = self->graph->resources.items[doubted->index].claim;
        fits = claim == last ? fits : may_claim_the_same(type, claim);
        last = claim;
        if (fits) {
            add_unseen_holder(self, doubted->index, owner);
        }
    }
}

static void add_type(struct doubt_search *self, struct st_rust_type *type, uint32_t thread)
{
    uint64_t key = (uintptr_t)type ^ (uint64_t)thread << 48;
    if (type && (type->reach & self->graph->reach) && !st_is_reference(type) &&
        st_set_add(&self->seen_types, key)) {
        st_vec_add(&self->types, type);
    }
}

static void add_member_types(struct doubt_search *self, const struct st_rust_members *members,
                             uint32_t thread)
{
    for (size_t i = 0; i < members->count; i++) {
        add_type(self, members->items[i].type, thread);
    }
}

/* A value of this type may be there unseen. A coroutine that has started would have its node. */
static void suspect(struct doubt_search *self, struct st_rust_type *type, struct st_holder owner)
{
    for (add_type(self, type, owner.thread); self->types.count > 0;) {
        type = self->types.items[--self->types.count];
        if (st_rust_is_guard(type) || (type->known && type->known->read_claim)) {
            suspect_claim(self, type, owner);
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

static void suspect_pointer(struct doubt_search *self, uint64_t word, struct st_holder owner)
{
    const struct doubted_resource *all = self->doubted.items;
    size_t at = ST_PARTITION_POINT(i, self->doubted.count, all[i].start <= word);
    while (at-- > 0 && all[at].furthest_end > word && st_snapshot_step(self->snapshot)) {
        if (word < all[at].end) {
            add_unseen_holder(self, all[at].index, owner);
        }
    }
}

static void suspect_memory(struct doubt_search *self, uint64_t start, uint64_t end,
                           struct st_holder owner)
{
    unsigned word = self->snapshot->input->rust.modules[0].index->word_size;
    for (uint64_t at = start; at < end && at - start < LARGEST_FRAME; at += word) {
        suspect_pointer(self, st_cached_peek(&self->snapshot->reader.memory, at, word), owner);
    }
}

/* A temporary guard has no variable, but it points into its lock. */
static void suspect_slots(struct doubt_search *self, struct st_holder owner)
{
    const struct st_snapshot *snapshot = self->snapshot;
    const struct st_async_frame *frame = &snapshot->frames.items[owner.frame];
    const struct st_frame *machine = &st_machine_frame_of(snapshot, frame)->frame;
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
static void suspect_drops(struct doubt_search *self, struct st_rust_index *index,
                          const struct st_rust_call *call, struct st_holder owner)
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

/* A thread points at a mutex that it is seen to hold, and at the lock that it is blocked on. */
static void excuse_pointers(struct doubt_search *self, uint32_t thread)
{
    const struct st_wait_graph *graph = self->graph;
    const struct st_async_stack *stack = &self->snapshot->stacks[thread];
    st_must(st_map_reset(&self->on_thread, 0));
    ST_VEC_EACH (holder, &graph->holders) {
        if (holder->thread == thread && graph->resources.items[holder->resource].total == 1) {
            st_set_add(&self->on_thread, holder->resource);
        }
    }
    if (stack->lock_key) {
        st_set_add(&self->on_thread, st_map_get(&graph->by_key, stack->lock_key) - 1);
    }
}

/* The frames around an executor are full of what its futures have left there. */
static void suspect_thread(struct doubt_search *self, uint32_t thread)
{
    struct st_snapshot *snapshot = self->snapshot;
    const struct st_async_stack *stack = &snapshot->stacks[thread];
    struct st_holder owner = {st_node_for_thread(snapshot, thread), thread, ST_NONE};
    excuse_pointers(self, thread);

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
        if (is_busy && !stack->lock_key) {
            suspect_slots(self, (struct st_holder){ST_NONE, thread, i});
        } else if (is_busy ||
                   (is_users && !is_polling && (owner.node == ST_NONE || stack->lock_key))) {
            suspect_slots(self, owner);
        }
    }
    for (size_t i = 0; st_is_cut(snapshot->input, stack) && i < self->doubted.count; i++) {
        add_unseen_holder(self, self->doubted.items[i].index,
                          (struct st_holder){ST_NONE, thread, ST_NONE});
    }
}

/* Any value with a vtable may be in a box that we cannot reach. Printing one does not keep it. */
static void suspect_trait_objects(struct doubt_search *self, struct st_rust_index *index)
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

/* A permit that was forgotten looks held, while the wait is for whoever adds the next one. */
static void suspect_forgotten(struct doubt_search *self)
{
    struct st_map answers = {0}; /* by type: the answer, plus one */
    ST_VEC_EACH (doubted, &self->doubted) {
        const struct st_resource *resource = &self->graph->resources.items[doubted->index];
        const struct st_rust_type *claim = resource->claim;
        if (!resource->is_open || !claim->known || !claim->known->may_be_forgotten) {
            continue;
        }
        uint64_t answer = st_map_get(&answers, (uintptr_t)claim);
        if (!answer) {
            answer = claim->known->may_be_forgotten(claim->index) + 1ULL;
            st_must(st_map_put(&answers, (uintptr_t)claim, answer));
        }
        if (answer > 1) {
            add_unseen_holder(self, doubted->index, anyone);
        }
    }
    st_map_free(&answers);
}

static void list_doubted(struct doubt_search *self, const st_u32s *resources)
{
    ST_VEC_EACH (index, resources) {
        const struct st_resource *resource = &self->graph->resources.items[*index];
        struct st_rust_value value = resource->value;
        bool is_borrowed = resource->wait->kind == ST_WAIT_LOCK &&
                           !is_called(resource->claim, "Owned") &&
                           !is_called(resource->claim, "Arc");
        uint64_t before = resource->wait->kind == ST_WAIT_CHANNEL ? PADDED_COUNTS_SIZE
                          : is_borrowed                           ? 0
                                                                  : COUNTS_SIZE;
        struct doubted_resource doubted = {value.addr - st_min(before, value.addr),
                                           value.addr + (value.type ? value.type->size : 1),
                                           .index = *index};
        st_vec_add(&self->doubted, doubted);
    }
    st_vec_sort_by(&self->doubted, start);

    uint64_t furthest_end = 0;
    ST_VEC_EACH (doubted, &self->doubted) {
        furthest_end = doubted->furthest_end = st_max(furthest_end, doubted->end);
    }
}

void st_add_doubts(struct st_wait_graph *graph, const st_u32s *resources)
{
    const struct st_snapshot_input *input = graph->snapshot->input;
    struct doubt_search self = {graph, graph->snapshot};
    list_doubted(&self, resources);
    suspect_forgotten(&self);
    ST_VEC_EACH (type, &graph->hidden) {
        suspect(&self, *type, anyone);
    }
    for (size_t i = 0; i < input->rust.module_count; i++) {
        suspect_trait_objects(&self, input->rust.modules[i].index);
    }
    for (uint32_t i = 0; i < input->thread_count; i++) {
        suspect_thread(&self, i);
    }
    st_vec_free(&self.doubted);
    st_vec_free(&self.types);
    st_map_free(&self.seen_types);
    st_map_free(&self.on_thread);
}
