/*
 * The future of a block_on whose thread is parked.
 *
 * It is pinned in that function's frame, but optimized code often has no variable for it there.
 * Where its poll is inlined, that tells. Otherwise, it is at an address that the code computes.
 */
#include <elf.h>

#include "base/sort.h"
#include "rust/scopes.h"
#include "tools/async/snapshot/walker.h"

#define LARGEST_FUNCTION ST_MIB
#define LARGEST_FRAME (256 * ST_KIB) /* that is searched for a box */

struct hunt {
    struct st_walker *walker;
    const struct st_async_frame *frame;
    const struct st_frame *machine;
    const struct st_async_module *module;
    struct st_rust_scope site;
    struct st_rust_type *future;
    st_u64s addrs;
};

static void add(struct hunt *hunt, uint64_t addr)
{
    hunt->walker->out_of_memory |= !st_vec_push(&hunt->addrs, addr);
}

static void add_in_frame(struct hunt *hunt, uint64_t base, int64_t offset)
{
    const struct st_registers *registers = &hunt->machine->registers;
    uint64_t sp = registers->values[hunt->walker->target->unwind.arch->sp];
    if (st_register_is_known(registers, base)) {
        uint64_t addr = registers->values[base] + (uint64_t)offset;
        if (addr >= sp && addr + hunt->future->size <= hunt->machine->cfa) {
            add(hunt, addr);
        }
    }
}

static void add_declared(struct hunt *hunt, const struct st_rust_call *call)
{
    const struct st_arch *arch = hunt->walker->target->unwind.arch;
    st_sparse spots = {0};
    st_rust_inlined_polls(hunt->module->catalog, &hunt->site, call, &spots);
    ST_VEC_EACH (spot, &spots) {
        const struct st_place *place = &spot->place;
        if (!place->is_in_memory &&
            (place->base == arch->sp || (place->base == arch->fp && place->offset != 0))) {
            add_in_frame(hunt, place->base, place->offset);
        }
    }
    st_vec_free(&spots);
}

/* Finds each `lea disp(%rsp)` and `lea disp(%rbp)`. Bytes that only look like one do no harm. */
static void add_computed_x86_64(struct hunt *hunt)
{
    const struct st_arch *arch = hunt->walker->target->unwind.arch;
    uint64_t start = hunt->site.code.start + hunt->module->bias;
    uint64_t size = st_min(hunt->site.code.end - hunt->site.code.start, LARGEST_FUNCTION);
    for (uint64_t at = start; at < start + size; at++) {
        uint64_t bytes = st_async_peek(&hunt->walker->reader.memory, at, 8);
        unsigned mode = bytes >> 22 & 3;
        bool is_sp = (bytes & 0xff07fffb) == 0x24048d48;
        bool is_fp = (bytes & 0x07fffb) == 0x058d48;
        if ((is_sp || is_fp) && (mode == 1 || mode == 2)) {
            int64_t offset = st_sign_extend(bytes >> (is_sp ? 32 : 24), mode == 1 ? 8 : 32);
            add_in_frame(hunt, is_sp ? arch->sp : arch->fp, offset);
        }
    }
}

static void add_computed(struct hunt *hunt)
{
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        add_in_frame(hunt, i, 0);
    }
    if (hunt->walker->target->unwind.arch->machine == EM_X86_64) {
        add_computed_x86_64(hunt);
    }
}

static void add_if_box(struct hunt *hunt, uint64_t word)
{
    if (st_malloc_state(&hunt->walker->reader.malloc, word, hunt->future->size) ==
        ST_CHUNK_IN_USE) {
        add(hunt, word);
    }
}

static void add_boxes(struct hunt *hunt)
{
    const struct st_registers *registers = &hunt->machine->registers;
    uint64_t sp = registers->values[hunt->walker->target->unwind.arch->sp];
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        add_if_box(hunt, st_register_is_known(registers, i) ? registers->values[i] : 0);
    }
    for (uint64_t at = sp; at < hunt->machine->cfa && at - sp < LARGEST_FRAME; at += 8) {
        add_if_box(hunt, st_async_peek(&hunt->walker->reader.memory, at, 8));
    }
}

/* Plants the one address whose tree has more suspended coroutines than any other's. */
static bool plant_best(struct hunt *hunt, enum st_proof proof)
{
    struct st_task_candidate candidate = {{hunt->future, .how = ST_VIA_AWAIT},
                                          .thread = hunt->frame->thread,
                                          .holder = ST_NONE,
                                          .proof = (uint8_t)proof,
                                          .is_guess = true};
    uint64_t best = 0;
    size_t best_score = 0;
    st_sort_unique(&hunt->addrs);
    ST_VEC_EACH (addr, &hunt->addrs) {
        candidate.value.addr = *addr;
        size_t score = st_try_planting(hunt->walker, &candidate);
        best = score > best_score ? *addr : score == best_score ? 0 : best;
        best_score = st_max(best_score, score);
    }
    hunt->addrs.count = 0;
    candidate.value.addr = best;
    if (best) {
        st_add_root(hunt->walker, &candidate, ST_NONE);
    }
    return best != 0;
}

static bool is_shown(struct hunt *hunt)
{
    struct st_walker *self = hunt->walker;
    const struct st_async_stack *stack = &self->stacks[hunt->frame->thread];
    for (uint32_t i = stack->first; i < stack->end; i++) {
        if (st_same_type(self->frames.items[i].future, hunt->future)) {
            return true;
        }
    }
    ST_VEC_EACH (root, &self->roots) {
        for (size_t i = root->node; root->thread == hunt->frame->thread && i < self->nodes.count &&
                                    (i == root->node || self->nodes.items[i].parent < i);
             i++) {
            if (st_same_type(self->nodes.items[i].value.type, hunt->future)) {
                return true;
            }
        }
    }
    return false;
}

/* A boxed future may have been found in another way, which does not tell its thread. */
static bool may_be_shown(const struct hunt *hunt)
{
    const struct st_walker *self = hunt->walker;
    ST_VEC_EACH (root, &self->roots) {
        const struct st_walk_node *node = &self->nodes.items[root->node];
        if (root->thread == ST_NONE && !node->is_task &&
            st_same_type(node->value.type, hunt->future)) {
            return true;
        }
    }
    return false;
}

/* A small future may be all in registers. That it is there is still worth saying. */
static void add_unread(struct hunt *hunt)
{
    struct st_walker *self = hunt->walker;
    st_put(&self->text, "the optimized code does not tell where its state is");
    struct st_walk_node node = {
        {hunt->future}, .note = st_walker_text(self), .parent = ST_NONE, .frame = ST_NONE};
    struct st_walk_root root = {st_add_node(self, node), hunt->frame->thread};
    if (root.node != ST_NONE) {
        st_walker_push(self, roots, root);
    }
}

static void hunt_in(struct hunt *hunt, const struct st_rust_call *call)
{
    hunt->future = call->taken;
    if (is_shown(hunt)) {
        return;
    }
    if (call->takes_box) {
        add_boxes(hunt);
    } else {
        add_declared(hunt, call);
        if (plant_best(hunt, call->taken->kind == ST_RUST_COROUTINE ? ST_PROOF_STARTED
                                                                    : ST_PROOF_SOUND)) {
            return;
        }
        add_computed(hunt);
    }

    /* Any other function may only be passing the future on. */
    bool blocks = st_slice_starts(st_die_name(&call->entry), "block_on");
    if (blocks && !plant_best(hunt, ST_PROOF_STARTED) && !st_rust_is_library_future(hunt->future) &&
        !may_be_shown(hunt)) {
        add_unread(hunt);
    }
    hunt->addrs.count = 0;
}

/* A future is passed inwards, so the innermost function that takes it has it. */
void st_add_parked_root(struct st_walker *self)
{
    struct hunt hunt = {self};
    for (size_t i = self->frames.count; self->target->unwind.arch && i-- > 0;) {
        hunt.frame = &self->frames.items[i];
        hunt.machine = &self->machine_frames.items[hunt.frame->machine_frame].frame;
        hunt.module = st_module_holding(self->target, st_frame_lookup_pc(hunt.machine));
        if (hunt.module) {
            hunt.site = st_rust_scope_at(hunt.module->catalog,
                                         st_frame_lookup_pc(hunt.machine) - hunt.module->bias);
        }
        if (hunt.module && hunt.frame->level < hunt.site.call_count &&
            hunt.site.calls[hunt.frame->level].taken) {
            hunt_in(&hunt, &hunt.site.calls[hunt.frame->level]);
        }
    }
    st_vec_free(&hunt.addrs);
}
