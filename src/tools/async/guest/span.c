#include "tools/async/guest/span.h"

#include <inttypes.h>

#include "tools/async/guest/crossing.h"
#include "tools/async/guest/drivers.h"
#include "tools/async/guest/regroup.h"

#define HART_BLOCK 256
#define THREAD_POINTER 4 /* x4 */

struct span {
    struct st_async_spaces *spaces;
    struct st_async_tree *tree;
    bool wants_locals;
    st_harts harts;
    st_bytes crossings; /* per hart: an enum st_crossing */
    st_ownerships claims;
    bool has_kernel;
    size_t kernel_end; /* of its nodes */
    st_adoptions adoptions;
    struct st_buffer words;
    bool out_of_memory;

    /* For one space. */
    ST_VEC(struct st_rust_module) modules;
    ST_VEC(struct st_async_thread) threads;
    ST_VEC(const struct st_ownership *) thread_claims; /* per user thread; or NULL */
    st_async_roots roots;
};

/* What is in span->words, as a text of the tree. */
static const char *take_words(struct span *span)
{
    const char *text = span->words.failed
                           ? NULL
                           : st_untyped_new(&span->tree->arena, st_buffer_slice(&span->words));
    span->out_of_memory |= !text;
    st_buffer_clear(&span->words);
    return text;
}

static void add_finding(struct span *span)
{
    const char *text = take_words(span);
    span->out_of_memory |= !text || !st_vec_push(&span->tree->findings, text);
}

static struct st_view view_of(const struct span *span, const struct st_hart *hart)
{
    return st_view_of_hart(&span->spaces->machine, hart);
}

static bool is_in_tables(const struct span *span, const struct st_hart *hart, uint64_t root)
{
    struct st_view view = view_of(span, hart);
    return view.is_user && view.tables.root == root;
}

static void add_thread(struct span *span, const char *place, const struct st_registers *registers)
{
    span->out_of_memory |=
        !st_vec_push(&span->threads, (struct st_async_thread){place, *registers});
}

/* A trap leaves satp alone, and code that crossing.h cannot follow may be saving the registers. */
static bool may_be_saving(const struct span *span, const struct st_hart *hart, uint64_t root)
{
    const struct st_async_spaces *spaces = span->spaces;
    struct st_view view = view_of(span, hart);
    uint64_t pc = hart->thread.registers.pc;
    if (view.is_user || !view.tables.levels || view.tables.root != root) {
        return false;
    }
    size_t index = st_spaces_holder(spaces, &spaces->kernel, pc);
    return index == ST_NO_PROGRAM || !st_program_function_at(&spaces->programs[index], pc).end;
}

static size_t count_claims(const struct span *span, uint64_t root)
{
    size_t count = 0;
    ST_VEC_EACH (claim, &span->claims) {
        count += claim->tables.root == root;
    }
    return count;
}

/* A hart that is crossing has left in the trap frame what it no longer has. */
static struct st_registers registers_of(const struct span *span, const struct st_hart *hart,
                                        const struct st_ownership *claim)
{
    struct st_registers registers = hart->thread.registers;
    enum st_crossing crossing = claim && claim->frame_addr
                                    ? span->crossings.items[hart - span->harts.items]
                                    : ST_NOT_CROSSING;
    for (unsigned i = 0; crossing == ST_CROSSING_IN && i < ST_REGISTER_COUNT; i++) {
        if (!st_register_is_known(&registers, i)) {
            st_register_set(&registers, i, claim->registers.values[i]);
        }
    }
    return crossing == ST_CROSSING_OUT ? claim->registers : registers;
}

static void add_user_thread(struct span *span, const struct st_ownership *claim,
                            const struct st_registers *registers)
{
    add_thread(span, NULL, registers);
    span->out_of_memory |= !st_vec_push(&span->thread_claims, claim);
}

/* A thread that is on a hart has left its trap frame behind. */
static void list_user_threads(struct span *span, const struct st_async_space *space)
{
    uint64_t root = space->view.tables.root;
    bool are_frames_current = true;
    span->thread_claims.count = 0;
    ST_VEC_EACH (hart, &span->harts) {
        if (!is_in_tables(span, hart, root)) {
            are_frames_current &= !may_be_saving(span, hart, root);
            continue;
        }
        const struct st_ownership *own = NULL;
        ST_VEC_EACH (claim, &span->claims) {
            own = claim->hart == hart ? claim : own;
        }
        struct st_registers registers = registers_of(span, hart, own);
        if (st_register_is_known(&registers, ST_RV_SP)) {
            add_user_thread(span, own, &registers);
        }
        are_frames_current &= own != NULL;
    }
    ST_VEC_EACH (claim, &span->claims) {
        if (claim->space == space && claim->frame_addr && !claim->hart && are_frames_current) {
            add_user_thread(span, claim, &claim->registers);
        }
    }
}

static void list_threads(struct span *span, const struct st_async_space *space)
{
    span->threads.count = 0;
    if (space->view.is_user) {
        list_user_threads(span, space);
        return;
    }
    ST_VEC_EACH (hart, &span->harts) {
        if (!view_of(span, hart).is_user) {
            st_put_format(&span->words, "hart %td", hart - span->harts.items);
            add_thread(span, take_words(span), &hart->thread.registers);
        }
    }
}

/* It lasts until the next call. */
static struct st_async_target target_of(struct span *span, struct st_async_space *space)
{
    const struct st_async_spaces *spaces = span->spaces;
    span->modules.count = span->roots.count = 0;
    for (size_t i = 0; i < spaces->program_count; i++) {
        const struct st_program *program = &spaces->programs[i];
        struct st_rust_module module = {program->catalog, program->given.bias};
        span->out_of_memory |=
            space->holds[i] && program->catalog && !st_vec_push(&span->modules, module);
    }
    list_threads(span, space);
    struct st_memory memory = st_view_memory(&space->view);
    span->out_of_memory |= !st_instances_settle(spaces->instances, space->number, &memory) ||
                           !st_instances_roots(spaces->instances, space->number, &span->roots);
    return (struct st_async_target){
        .unwind = {st_arch_of_elf(spaces->programs[0].module->elf), memory},
        .block_size = space->view.asks_hart ? HART_BLOCK : 0,
        .modules = span->modules.items,
        .module_count = span->modules.count,
        .threads = span->threads.items,
        .thread_count = span->threads.count,
        .roots = span->roots.items,
        .root_count = span->roots.count,
        .wants_locals = span->wants_locals,
    };
}

static void take_snapshot(struct span *span, const struct st_async_target *target)
{
    if (target->module_count) {
        st_async_snapshot(target, span->tree);
    }
}

static void decorate(struct span *span, const struct st_async_space *space, size_t first)
{
    const struct st_async_spaces *spaces = span->spaces;
    struct st_moment now = {space->number};
    for (size_t i = 0; i < spaces->program_count && st_spaces_are_readable(spaces); i++) {
        const struct st_plan *plan = spaces->programs[i].plan;
        span->out_of_memory |= space->holds[i] && plan &&
                               !st_instances_decorate(spaces->instances, plan, &now, span->tree,
                                                      first, span->tree->nodes.count);
    }
}

/* The state of a running future still shows its last .await, so what hangs under it is gone. */
static void mark_running(struct span *span, size_t index, const struct st_hart *hart)
{
    struct st_async_tree *tree = span->tree;
    struct st_async_node *node = &tree->nodes.items[index];
    size_t end = st_async_subtree_end(tree, index);
    memmove(node + 1, &tree->nodes.items[end], (tree->nodes.count - end) * sizeof *node);
    tree->nodes.count -= end - index - 1;
    ST_VEC_EACH (claim, &span->claims) {
        claim->node =
            claim->node >= end ? claim->node - (end - index - 1) : st_min(claim->node, index);
        claim->root = claim->root >= end ? claim->root - (end - index - 1) : claim->root;
    }

    st_put_format(&span->words, "runs user code on hart %td", hart - span->harts.items);
    node->note = take_words(span);
    node->file = NULL;
    node->line = node->local_count = 0;
    for (uint32_t depth = node->depth + 1; depth > 0; node--) {
        if (node->depth < depth) {
            node->state = ST_STATE_RUNNING;
            depth = node->depth;
        }
    }
}

/* Of a process's threads, that with the hart's thread pointer; or else that with the nearest sp. */
static struct st_ownership *claim_on(const struct span *span, const struct st_hart *hart)
{
    const struct st_registers *now = &hart->thread.registers;
    struct st_ownership *best = NULL;
    uint64_t least = UINT64_MAX;
    ST_VEC_EACH (claim, &span->claims) {
        if (!is_in_tables(span, hart, claim->tables.root) || claim->hart) {
            continue;
        }
        if (count_claims(span, claim->tables.root) == 1) {
            return claim;
        }
        const uint64_t *saved = claim->registers.values;
        uint64_t sp = now->values[ST_RV_SP];
        uint64_t distance = st_max(sp, saved[ST_RV_SP]) - st_min(sp, saved[ST_RV_SP]);
        if (st_register_is_known(now, ST_RV_SP) && st_register_is_known(now, THREAD_POINTER) &&
            saved[THREAD_POINTER] == now->values[THREAD_POINTER] && distance < least) {
            best = claim;
            least = distance;
        }
    }
    return best;
}

static void place_claims(struct span *span)
{
    ST_VEC_EACH (hart, &span->harts) {
        struct st_ownership *claim = claim_on(span, hart);
        if (claim) {
            claim->hart = hart;
        }
        if (claim && !claim->is_disputed) {
            mark_running(span, claim->node, hart);
        }
    }
}

static bool may_have_users(const struct span *span)
{
    const struct st_async_spaces *spaces = span->spaces;
    bool has_more = memchr(spaces->kernel.holds, false, spaces->program_count);
    ST_VEC_EACH (hart, &span->harts) {
        has_more |= view_of(span, hart).is_user;
    }
    return has_more && spaces->machine.target->has_physical_memory;
}

static bool read_kernel(struct span *span)
{
    struct st_async_spaces *spaces = span->spaces;
    if (!st_spaces_scan_kernel(spaces, span->harts.items, span->harts.count)) {
        return false;
    }
    struct st_async_target target = target_of(span, &spaces->kernel);
    take_snapshot(span, &target);
    if (may_have_users(span)) {
        span->out_of_memory |= !st_find_owners(spaces, &target, span->harts.items,
                                               span->harts.count, span->tree, &span->claims);
        st_choose_drivers(spaces, span->tree, &span->claims);
    }
    return true;
}

static void add_kernel(struct span *span)
{
    span->has_kernel = read_kernel(span);
    if (span->has_kernel) {
        place_claims(span);
        decorate(span, &span->spaces->kernel, 0);
    }
    span->kernel_end = span->tree->nodes.count;
}

/* A hart in the kernel may still be in the tables of the process that called it. */
static void survey_current(struct span *span)
{
    ST_VEC_EACH (hart, &span->harts) {
        struct st_view view = view_of(span, hart);
        bool is_user = view.is_user;
        view = st_view_in_bulk(view);
        view.is_user |= view.tables.levels && !view.asks_hart;
        if (view.is_user && !st_spaces_scan(span->spaces, &view) && is_user) {
            st_put_format(&span->words,
                          "Hart %td runs user code at 0x%" PRIx64
                          ", in none of the given programs.",
                          hart - span->harts.items, hart->thread.registers.pc);
            add_finding(span);
        }
    }
}

static bool is_current(const struct span *span, const struct st_async_space *space)
{
    ST_VEC_EACH (hart, &span->harts) {
        if (is_in_tables(span, hart, space->view.tables.root)) {
            return true;
        }
    }
    return false;
}

static bool is_readable_now(struct span *span, struct st_async_space *space)
{
    struct st_view view = st_view_in_bulk(space->view);
    return (!view.asks_hart || is_current(span, space)) && st_spaces_scan(span->spaces, &view);
}

static struct st_driver driver_at(const struct span *span, size_t node)
{
    const struct st_async_node *nodes = span->tree->nodes.items;
    return (struct st_driver){nodes[node].type, nodes[node].runtime_addr};
}

static bool is_alive(const struct span *span, struct st_driver driver)
{
    for (size_t i = 0; i < span->kernel_end; i++) {
        const struct st_async_node *node = &span->tree->nodes.items[i];
        struct st_driver unplaced = {driver.type}; /* optimized code may not tell which it polls */
        if ((st_is_driver(driver, node) || st_is_driver(unplaced, node)) &&
            node->state <= ST_STATE_RUNNING) {
            return true;
        }
    }
    return false;
}

/* The tables and the code of a process outlast it, until their pages are used again. */
static bool has_ended(struct span *span, struct st_async_space *space)
{
    if (is_current(span, space)) {
        return false;
    }
    bool has_lost_owner = span->has_kernel && space->owner.type && !is_alive(span, space->owner);
    ST_VEC_EACH (claim, &span->claims) {
        bool is_owner = st_is_driver(space->owner, &span->tree->nodes.items[claim->node]);
        if (claim->space == space && (is_owner || !space->owner.type ||
                                      st_is_sure_driver(span->spaces, span->tree, claim))) {
            return false;
        }
        has_lost_owner |= is_owner; /* another future of its type has its address */
    }
    struct st_memory memory = st_view_memory(&space->view);
    return has_lost_owner ||
           st_instances_are_overwritten(span->spaces->instances, space->number, &memory);
}

static void adopt(struct span *span, const char *place, struct st_driver parent)
{
    span->out_of_memory |=
        parent.type && place &&
        !st_vec_push(&span->adoptions,
                     (struct st_adoption){place, parent.type, parent.runtime_addr});
}

/* What was polled last before the process ran may be any future, if the kernel has threads. */
static void adopt_as_traced(struct span *span, const struct st_async_space *space)
{
    if (space->driver.type && !space->has_several_drivers &&
        (!span->spaces->machine.target->has_physical_memory || space->owner.type ||
         st_enters_user_mode(span->spaces, space->driver.type))) {
        adopt(span, space->name, space->driver);
    }
}

/* Each thread of a process has a place of its own, which reads like the space's. */
static void adopt_threads(struct span *span, struct st_async_space *space)
{
    size_t count = count_claims(span, space->view.tables.root);
    bool is_disputed = false;
    ST_VEC_EACH (claim, &span->claims) {
        if (claim->space == space) {
            st_put(&span->words, space->name);
            claim->place = take_words(span);
            claim->place = count == 1 ? space->name : claim->place;
            is_disputed |= claim->is_disputed;
            adopt(span, claim->is_disputed ? NULL : claim->place, driver_at(span, claim->node));
        }
    }
    if (count == 0) {
        adopt_as_traced(span, space);
    }
    if (is_disputed) {
        st_put_format(&span->words,
                      "Several futures of the kernel lead to [%s], and nothing tells which one "
                      "drives it. Trace them to see that.",
                      space->name);
        add_finding(span);
    }
}

/* Notes for each root the place of the only thread that leads to it, or else the space's. */
static void find_places(struct span *span, const struct st_async_space *space,
                        struct st_async_target target, struct st_dict *places)
{
    target.root_count = 0;
    target.thread_count = 1;
    for (size_t thread = 0; thread < span->threads.count && !span->out_of_memory; thread++) {
        const struct st_ownership *claim = span->thread_claims.items[thread];
        struct st_async_tree alone;
        st_async_tree_init(&alone);
        target.threads = &span->threads.items[thread];
        st_async_snapshot(&target, &alone);
        for (size_t i = 0; i < alone.nodes.count; i = st_async_subtree_end(&alone, i)) {
            struct st_key key =
                ST_FUTURE_KEY(alone.nodes.items[i].type, alone.nodes.items[i].runtime_addr);
            const char *place = claim && !st_dict_get(places, key) ? claim->place : space->name;
            span->out_of_memory |= !st_dict_put(places, key, (uintptr_t)place);
        }
        st_async_tree_free(&alone);
    }
}

static void add_user(struct span *span, struct st_async_space *space)
{
    struct st_async_tree *tree = span->tree;
    size_t first = tree->nodes.count;
    struct st_async_target target = target_of(span, space);
    take_snapshot(span, &target);
    decorate(span, space, first);
    adopt_threads(span, space);
    struct st_dict places = {0};
    if (target.module_count > 0 && target.thread_count > 1) {
        find_places(span, space, target, &places);
    }
    for (size_t i = first; i < tree->nodes.count; i = st_async_subtree_end(tree, i)) {
        struct st_async_node *root = &tree->nodes.items[i];
        const char *place =
            st_dict_get_pointer(&places, ST_FUTURE_KEY(root->type, root->runtime_addr));
        root->place = place ? place : space->name;
    }
    st_dict_free(&places);
    if (target.module_count > 0 && target.thread_count == 0 && target.root_count == 0 &&
        (count_claims(span, space->view.tables.root) > 0 || is_current(span, space))) {
        st_put_format(&span->words,
                      "The registers of [%s] were not found, so futures that only its stack leads "
                      "to are missing.",
                      space->name);
        add_finding(span);
    }
}

/* False if it can only be shown as tracing last saw it. */
static bool add_space(struct span *span, struct st_async_space *space)
{
    if (!is_readable_now(span, space)) {
        adopt_as_traced(span, space);
        return span->spaces->machine.target->has_physical_memory;
    }
    if (!has_ended(span, space)) {
        add_user(span, space);
        return true;
    }
    span->out_of_memory |= !st_instances_presume_ended(span->spaces->instances, space->number);
    if (!is_alive(span, space->driver)) {
        adopt_as_traced(span, space);
    }
    return true;
}

static void read_harts(struct span *span)
{
    struct st_async_spaces *spaces = span->spaces;
    span->out_of_memory =
        !st_machine_read_harts(&spaces->machine, &span->harts) && st_spaces_are_readable(spaces);
    ST_VEC_EACH (hart, &span->harts) {
        enum st_crossing crossing =
            st_cross_to_user(&spaces->machine, spaces->programs, spaces->program_count, hart);
        span->out_of_memory |= !st_vec_push(&span->crossings, (uint8_t)crossing);
    }
    span->harts.count = span->crossings.count;
}

/* False if memory ran out. */
static bool end_span(struct span *span)
{
    st_vec_free(&span->harts);
    st_vec_free(&span->crossings);
    st_vec_free(&span->claims);
    st_vec_free(&span->adoptions);
    st_vec_free(&span->modules);
    st_vec_free(&span->threads);
    st_vec_free(&span->thread_claims);
    st_vec_free(&span->roots);
    st_buffer_free(&span->words);
    return !span->out_of_memory && !span->spaces->out_of_memory;
}

bool st_span_find_owner(struct st_async_spaces *spaces, struct st_async_space *space,
                        const struct st_hart *hart)
{
    struct st_async_tree tree;
    struct span span = {spaces, &tree};
    st_async_tree_init(&tree);
    span.out_of_memory = !st_vec_push(&span.harts, *hart);
    const struct st_ownership *claim = read_kernel(&span) ? claim_on(&span, hart) : NULL;
    if (claim && st_is_sure_driver(spaces, &tree, claim)) {
        space->owner = driver_at(&span, claim->node);
    }
    st_async_tree_free(&tree);
    return end_span(&span);
}

bool st_snapshot_guest(struct st_async_spaces *spaces, bool wants_locals,
                       struct st_async_tree *tree, struct st_error *err)
{
    struct span span = {spaces, tree, wants_locals};
    enum st_history history = ST_HISTORY_BRIEF;
    read_harts(&span);
    if (st_spaces_are_readable(spaces)) {
        survey_current(&span);
        add_kernel(&span);
    }
    for (size_t i = 0; i < spaces->users.count && st_spaces_are_readable(spaces); i++) {
        history = add_space(&span, spaces->users.items[i]) ? history : ST_HISTORY_ALL;
    }
    if (!st_spaces_are_readable(spaces)) {
        span.out_of_memory |= !st_instances_report(spaces->instances, ST_HISTORY_NONE, tree);
        tree->nodes.count = tree->findings.count = span.adoptions.count = 0;
        history = ST_HISTORY_ALL;
        ST_VEC_EACH (space, &spaces->users) {
            adopt_as_traced(&span, *space);
        }
    }

    bool ok = !span.out_of_memory && st_instances_report(spaces->instances, history, tree) &&
              st_regroup(tree, &span.adoptions);
    return (end_span(&span) && ok) || st_fail_memory(err);
}
