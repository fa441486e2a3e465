/*
 * The future of a block_on whose thread is parked.
 *
 * It is pinned in that function's frame, but optimized code often has no variable for it there.
 * Where its poll is inlined, that tells. Otherwise, it is at an address that the code computes.
 */

#include "base/sort.h"
#include "tools/async/snapshot/state.h"

#define LARGEST_FUNCTION ST_MIB
#define LARGEST_FRAME (256 * ST_KIB) /* that is searched for a box */

struct parked_search {
    struct st_snapshot *snapshot;
    const struct st_async_frame *frame;
    const struct st_machine_frame *machine;
    struct st_rust_type *future;
    st_u64s addrs;
};

static void add_in_frame(struct parked_search *search, uint64_t base, int64_t offset)
{
    const struct st_registers *registers = &search->machine->frame.registers;
    uint64_t sp = registers->values[search->snapshot->input->unwind.arch->sp];
    if (st_register_is_known(registers, base)) {
        uint64_t addr = registers->values[base] + (uint64_t)offset;
        if (addr >= sp && addr + search->future->size <= search->machine->frame.cfa) {
            st_vec_add(&search->addrs, addr);
        }
    }
}

static void add_declared(struct parked_search *search, const struct st_rust_call *call)
{
    const struct st_arch *arch = search->snapshot->input->unwind.arch;
    ST_AUTO_FREE st_location_ranges locations = {0};
    st_rust_inlined_polls(search->machine->module->index, &search->machine->scope, call,
                          &locations);
    ST_VEC_EACH (location, &locations) {
        const struct st_place *place = &location->place;
        if (!place->is_in_memory &&
            (place->base == arch->sp || (place->base == arch->fp && place->offset != 0))) {
            add_in_frame(search, place->base, place->offset);
        }
    }
}

/* It tries each byte of the code. Bytes that only look like such an instruction do no harm. */
static void add_computed(struct parked_search *search)
{
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        add_in_frame(search, i, 0);
    }

    const struct st_arch *arch = search->snapshot->input->unwind.arch;
    uint64_t start = search->machine->scope.code.start + search->machine->module->bias;
    uint64_t size = st_min(search->machine->scope.code.end - search->machine->scope.code.start,
                           LARGEST_FUNCTION);
    for (uint64_t at = start; arch->takes_stack_address && at < start + size; at++) {
        unsigned base;
        int64_t offset;
        if (arch->takes_stack_address(st_cached_peek(&search->snapshot->reader.memory, at, 8),
                                      &base, &offset)) {
            add_in_frame(search, base, offset);
        }
    }
}

static void add_if_box(struct parked_search *search, uint64_t word)
{
    if (st_malloc_state(&search->snapshot->reader.malloc, word, search->future->size) ==
        ST_CHUNK_IN_USE) {
        st_vec_add(&search->addrs, word);
    }
}

static void add_boxes(struct parked_search *search)
{
    const struct st_registers *registers = &search->machine->frame.registers;
    uint64_t sp = registers->values[search->snapshot->input->unwind.arch->sp];
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        add_if_box(search, st_register_is_known(registers, i) ? registers->values[i] : 0);
    }
    for (uint64_t at = sp; at < search->machine->frame.cfa && at - sp < LARGEST_FRAME; at += 8) {
        add_if_box(search, st_cached_peek(&search->snapshot->reader.memory, at, 8));
    }
}

/* Adds as a root the one address whose tree has more suspended coroutines than any other's. */
static bool add_best_root(struct parked_search *search, enum st_proof proof)
{
    struct st_root_candidate candidate = {{search->future, .how = ST_VIA_AWAIT},
                                          .thread = search->frame->thread,
                                          .holder = ST_NONE,
                                          .proof = (uint8_t)proof,
                                          .is_guess = true};
    uint64_t best = 0;
    size_t best_score = 0;
    st_sort_unique(&search->addrs);
    ST_VEC_EACH (addr, &search->addrs) {
        candidate.value.addr = *addr;
        size_t score = st_score_root(search->snapshot, &candidate);
        best = score > best_score ? *addr : score == best_score ? 0 : best;
        best_score = st_max(best_score, score);
    }
    search->addrs.count = 0;
    candidate.value.addr = best;
    if (best) {
        st_add_root(search->snapshot, &candidate, ST_NONE);
    }
    return best != 0;
}

static bool is_shown(struct parked_search *search)
{
    struct st_snapshot *self = search->snapshot;
    const struct st_async_stack *stack = &self->stacks[search->frame->thread];
    for (uint32_t i = stack->first; i < stack->end; i++) {
        if (st_same_type(self->frames.items[i].future, search->future)) {
            return true;
        }
    }
    ST_VEC_EACH (root, &self->roots) {
        for (size_t i = root->node;
             root->thread == search->frame->thread && i < self->nodes.count &&
             (i == root->node || self->nodes.items[i].parent < i);
             i++) {
            if (st_same_type(self->nodes.items[i].value.type, search->future)) {
                return true;
            }
        }
    }
    return false;
}

/* A boxed future may have been found in another way, which does not tell its thread. */
static bool may_be_shown(const struct parked_search *search)
{
    const struct st_snapshot *self = search->snapshot;
    ST_VEC_EACH (root, &self->roots) {
        const struct st_snapshot_node *node = &self->nodes.items[root->node];
        if (root->thread == ST_NONE && !node->is_task &&
            st_same_type(node->value.type, search->future)) {
            return true;
        }
    }
    return false;
}

/* A small future may be all in registers. That it is there is still worth saying. */
static void add_unread(struct parked_search *search)
{
    struct st_snapshot *self = search->snapshot;
    struct st_snapshot_node node = {
        .value.type = search->future,
        .note = "the optimized code does not tell where its state is",
        .parent = ST_NONE,
        .frame = ST_NONE,
    };
    struct st_snapshot_root root = {st_add_node(self, node), search->frame->thread};
    st_vec_add(&self->roots, root);
}

static void search_call(struct parked_search *search, const struct st_rust_call *call)
{
    if (is_shown(search)) {
        return;
    }
    if (call->takes_box) {
        add_boxes(search);
    } else {
        add_declared(search, call);
        if (add_best_root(search, call->taken->kind == ST_RUST_COROUTINE ? ST_PROOF_STARTED
                                                                         : ST_PROOF_SOUND)) {
            return;
        }
        add_computed(search);
    }

    /* Any other function may only be passing the future on. */
    bool blocks = st_slice_starts(st_die_name(&call->die), "block_on");
    if (blocks && !add_best_root(search, ST_PROOF_STARTED) &&
        !st_rust_is_library_future(search->future) && !may_be_shown(search)) {
        add_unread(search);
    }
}

/* A future is passed inwards, so the innermost function that takes it has it. */
void st_add_parked_root(struct st_snapshot *self)
{
    for (size_t i = self->frames.count; self->input->unwind.arch && i-- > 0;) {
        const struct st_async_frame *frame = &self->frames.items[i];
        const struct st_rust_call *call = st_call_of(self, frame);
        if (call && call->taken) {
            struct parked_search search = {self, frame, st_machine_frame_of(self, frame),
                                           call->taken};
            search_call(&search, call);
            st_vec_free(&search.addrs);
        }
    }
}
