#include "tools/async/guest/snapshot.h"

#include <inttypes.h>

#include "tools/async/guest/crossing.h"
#include "tools/async/guest/reparent.h"
#include "tools/async/guest/task_ranking.h"

#define HART_BLOCK 256
#define THREAD_POINTER 4 /* x4 */

struct span {
    struct st_guest *guest;
    struct st_async_tree *tree;
    bool wants_locals;
    st_harts harts;
    st_bytes crossings; /* per hart: an enum st_crossing */
    st_kernel_tasks tasks;
    bool has_kernel;
    size_t kernel_end; /* of its nodes */
    st_adoptions adoptions;
    struct st_buffer words;
    bool out_of_memory;

    /* For one space. */
    ST_VEC(struct st_rust_module) modules;
    ST_VEC(struct st_async_thread) threads;
    ST_VEC(const struct st_kernel_task *) thread_claims; /* per user thread; or NULL */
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
    return st_view_of_hart(&span->guest->machine, hart);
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
    const struct st_guest *guest = span->guest;
    struct st_view view = view_of(span, hart);
    uint64_t pc = hart->thread.registers.pc;
    if (view.is_user || !view.tables.levels || view.tables.root != root) {
        return false;
    }
    size_t index = st_guest_program_at(guest, &guest->kernel, pc);
    return index == ST_NO_PROGRAM || !st_guest_program_function_at(&guest->programs[index], pc).end;
}

static size_t count_claims(const struct span *span, uint64_t root)
{
    size_t count = 0;
    ST_VEC_EACH (task, &span->tasks) {
        count += task->tables.root == root;
    }
    return count;
}

/* A hart that is crossing has left in the trap frame what it no longer has. */
static struct st_registers registers_of(const struct span *span, const struct st_hart *hart,
                                        const struct st_kernel_task *task)
{
    struct st_registers registers = hart->thread.registers;
    enum st_crossing crossing = task && task->frame_addr
                                    ? span->crossings.items[hart - span->harts.items]
                                    : ST_NOT_CROSSING;
    for (unsigned i = 0; crossing == ST_CROSSING_IN && i < ST_REGISTER_COUNT; i++) {
        if (!st_register_is_known(&registers, i)) {
            st_register_set(&registers, i, task->registers.values[i]);
        }
    }
    return crossing == ST_CROSSING_OUT ? task->registers : registers;
}

static void add_user_thread(struct span *span, const struct st_kernel_task *task,
                            const struct st_registers *registers)
{
    add_thread(span, NULL, registers);
    span->out_of_memory |= !st_vec_push(&span->thread_claims, task);
}

/* A thread that is on a hart has left its trap frame behind. */
static void list_user_threads(struct span *span, const struct st_guest_space *space)
{
    uint64_t root = space->view.tables.root;
    bool are_frames_current = true;
    span->thread_claims.count = 0;
    ST_VEC_EACH (hart, &span->harts) {
        if (!is_in_tables(span, hart, root)) {
            are_frames_current &= !may_be_saving(span, hart, root);
            continue;
        }
        const struct st_kernel_task *own = NULL;
        ST_VEC_EACH (task, &span->tasks) {
            own = task->hart == hart ? task : own;
        }
        struct st_registers registers = registers_of(span, hart, own);
        if (st_register_is_known(&registers, ST_RV_SP)) {
            add_user_thread(span, own, &registers);
        }
        are_frames_current &= own != NULL;
    }
    ST_VEC_EACH (task, &span->tasks) {
        if (task->space == space && task->frame_addr && !task->hart && are_frames_current) {
            add_user_thread(span, task, &task->registers);
        }
    }
}

static void list_threads(struct span *span, const struct st_guest_space *space)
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
static struct st_async_target target_of(struct span *span, struct st_guest_space *space)
{
    const struct st_guest *guest = span->guest;
    span->modules.count = span->roots.count = 0;
    for (size_t i = 0; i < guest->program_count; i++) {
        const struct st_guest_program *program = &guest->programs[i];
        struct st_rust_module module = {program->catalog, program->given.bias};
        span->out_of_memory |=
            space->holds[i] && program->catalog && !st_vec_push(&span->modules, module);
    }
    list_threads(span, space);
    struct st_memory memory = st_view_memory(&space->view);
    span->out_of_memory |= !st_instances_settle(guest->instances, space->number, &memory) ||
                           !st_instances_roots(guest->instances, space->number, &span->roots);
    return (struct st_async_target){
        .unwind = {st_arch_of_elf(guest->programs[0].module->elf), memory},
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

static void decorate(struct span *span, const struct st_guest_space *space, size_t first)
{
    const struct st_guest *guest = span->guest;
    struct st_moment now = {space->number};
    for (size_t i = 0; i < guest->program_count && st_guest_is_readable(guest); i++) {
        const struct st_plan *plan = guest->programs[i].plan;
        span->out_of_memory |= space->holds[i] && plan &&
                               !st_instances_decorate(guest->instances, plan, &now, span->tree,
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
    ST_VEC_EACH (task, &span->tasks) {
        task->node = task->node >= end ? task->node - (end - index - 1) : st_min(task->node, index);
        task->root = task->root >= end ? task->root - (end - index - 1) : task->root;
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
static struct st_kernel_task *claim_on(const struct span *span, const struct st_hart *hart)
{
    const struct st_registers *now = &hart->thread.registers;
    struct st_kernel_task *best = NULL;
    uint64_t least = UINT64_MAX;
    ST_VEC_EACH (task, &span->tasks) {
        if (!is_in_tables(span, hart, task->tables.root) || task->hart) {
            continue;
        }
        if (count_claims(span, task->tables.root) == 1) {
            return task;
        }
        const uint64_t *saved = task->registers.values;
        uint64_t sp = now->values[ST_RV_SP];
        uint64_t distance = st_max(sp, saved[ST_RV_SP]) - st_min(sp, saved[ST_RV_SP]);
        if (st_register_is_known(now, ST_RV_SP) && st_register_is_known(now, THREAD_POINTER) &&
            saved[THREAD_POINTER] == now->values[THREAD_POINTER] && distance < least) {
            best = task;
            least = distance;
        }
    }
    return best;
}

static void place_claims(struct span *span)
{
    ST_VEC_EACH (hart, &span->harts) {
        struct st_kernel_task *task = claim_on(span, hart);
        if (task) {
            task->hart = hart;
        }
        if (task && !task->is_ambiguous) {
            mark_running(span, task->node, hart);
        }
    }
}

static bool may_have_users(const struct span *span)
{
    const struct st_guest *guest = span->guest;
    bool has_more = memchr(guest->kernel.holds, false, guest->program_count);
    ST_VEC_EACH (hart, &span->harts) {
        has_more |= view_of(span, hart).is_user;
    }
    return has_more && guest->machine.target->has_physical_memory;
}

static bool read_kernel(struct span *span)
{
    struct st_guest *guest = span->guest;
    if (!st_guest_scan_kernel(guest, span->harts.items, span->harts.count)) {
        return false;
    }
    struct st_async_target target = target_of(span, &guest->kernel);
    take_snapshot(span, &target);
    if (may_have_users(span)) {
        span->out_of_memory |= !st_find_kernel_tasks(guest, &target, span->harts.items,
                                                     span->harts.count, span->tree, &span->tasks);
        st_choose_kernel_tasks(guest, span->tree, &span->tasks);
    }
    return true;
}

static void add_kernel(struct span *span)
{
    span->has_kernel = read_kernel(span);
    if (span->has_kernel) {
        place_claims(span);
        decorate(span, &span->guest->kernel, 0);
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
        if (view.is_user && !st_guest_scan_user(span->guest, &view) && is_user) {
            st_put_format(&span->words,
                          "Hart %td runs user code at 0x%" PRIx64
                          ", in none of the given programs.",
                          hart - span->harts.items, hart->thread.registers.pc);
            add_finding(span);
        }
    }
}

static bool is_current(const struct span *span, const struct st_guest_space *space)
{
    ST_VEC_EACH (hart, &span->harts) {
        if (is_in_tables(span, hart, space->view.tables.root)) {
            return true;
        }
    }
    return false;
}

static bool is_readable_now(struct span *span, struct st_guest_space *space)
{
    struct st_view view = st_view_in_bulk(space->view);
    return (!view.asks_hart || is_current(span, space)) && st_guest_scan_user(span->guest, &view);
}

static struct st_future_id driver_at(const struct span *span, size_t node)
{
    const struct st_async_node *nodes = span->tree->nodes.items;
    return (struct st_future_id){nodes[node].type, nodes[node].runtime_addr};
}

static bool is_alive(const struct span *span, struct st_future_id driver)
{
    for (size_t i = 0; i < span->kernel_end; i++) {
        const struct st_async_node *node = &span->tree->nodes.items[i];
        struct st_future_id unplaced = {
            driver.type}; /* optimized code may not tell which it polls */
        if ((st_is_future(driver, node) || st_is_future(unplaced, node)) &&
            node->state <= ST_STATE_RUNNING) {
            return true;
        }
    }
    return false;
}

/* The tables and the code of a process outlast it, until their pages are used again. */
static bool has_ended(struct span *span, struct st_guest_space *space)
{
    if (is_current(span, space)) {
        return false;
    }
    bool has_lost_owner = span->has_kernel && space->task.type && !is_alive(span, space->task);
    ST_VEC_EACH (task, &span->tasks) {
        bool is_owner = st_is_future(space->task, &span->tree->nodes.items[task->node]);
        if (task->space == space && (is_owner || !space->task.type ||
                                     st_kernel_task_is_sure(span->guest, span->tree, task))) {
            return false;
        }
        has_lost_owner |= is_owner; /* another future of its type has its address */
    }
    struct st_memory memory = st_view_memory(&space->view);
    return has_lost_owner ||
           st_instances_are_overwritten(span->guest->instances, space->number, &memory);
}

static void adopt(struct span *span, const char *place, struct st_future_id parent)
{
    span->out_of_memory |=
        parent.type && place &&
        !st_vec_push(&span->adoptions,
                     (struct st_adoption){place, parent.type, parent.runtime_addr});
}

/* What was polled last before the process ran may be any future, if the kernel has threads. */
static void adopt_as_traced(struct span *span, const struct st_guest_space *space)
{
    if (space->polled.type && !space->has_several_polled &&
        (!span->guest->machine.target->has_physical_memory || space->task.type ||
         st_enters_user_mode(span->guest, space->polled.type))) {
        adopt(span, space->name, space->polled);
    }
}

/* Each thread of a process has a place of its own, which reads like the space's. */
static void adopt_threads(struct span *span, struct st_guest_space *space)
{
    size_t count = count_claims(span, space->view.tables.root);
    bool is_ambiguous = false;
    ST_VEC_EACH (task, &span->tasks) {
        if (task->space == space) {
            st_put(&span->words, space->name);
            task->place = take_words(span);
            task->place = count == 1 ? space->name : task->place;
            is_ambiguous |= task->is_ambiguous;
            adopt(span, task->is_ambiguous ? NULL : task->place, driver_at(span, task->node));
        }
    }
    if (count == 0) {
        adopt_as_traced(span, space);
    }
    if (is_ambiguous) {
        st_put_format(&span->words,
                      "Several futures of the kernel lead to [%s], and nothing tells which one "
                      "drives it. Trace them to see that.",
                      space->name);
        add_finding(span);
    }
}

/* Notes for each root the place of the only thread that leads to it, or else the space's. */
static void find_places(struct span *span, const struct st_guest_space *space,
                        struct st_async_target target, struct st_dict *places)
{
    target.root_count = 0;
    target.thread_count = 1;
    for (size_t thread = 0; thread < span->threads.count && !span->out_of_memory; thread++) {
        const struct st_kernel_task *task = span->thread_claims.items[thread];
        struct st_async_tree alone;
        st_async_tree_init(&alone);
        target.threads = &span->threads.items[thread];
        st_async_snapshot(&target, &alone);
        for (size_t i = 0; i < alone.nodes.count; i = st_async_subtree_end(&alone, i)) {
            struct st_key key =
                ST_FUTURE_KEY(alone.nodes.items[i].type, alone.nodes.items[i].runtime_addr);
            const char *place = task && !st_dict_get(places, key) ? task->place : space->name;
            span->out_of_memory |= !st_dict_put(places, key, (uintptr_t)place);
        }
        st_async_tree_free(&alone);
    }
}

static void add_user(struct span *span, struct st_guest_space *space)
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
static bool add_space(struct span *span, struct st_guest_space *space)
{
    if (!is_readable_now(span, space)) {
        adopt_as_traced(span, space);
        return span->guest->machine.target->has_physical_memory;
    }
    if (!has_ended(span, space)) {
        add_user(span, space);
        return true;
    }
    span->out_of_memory |= !st_instances_presume_ended(span->guest->instances, space->number);
    if (!is_alive(span, space->polled)) {
        adopt_as_traced(span, space);
    }
    return true;
}

static void read_harts(struct span *span)
{
    struct st_guest *guest = span->guest;
    span->out_of_memory =
        !st_machine_read_harts(&guest->machine, &span->harts) && st_guest_is_readable(guest);
    ST_VEC_EACH (hart, &span->harts) {
        enum st_crossing crossing =
            st_cross_to_user(&guest->machine, guest->programs, guest->program_count, hart);
        span->out_of_memory |= !st_vec_push(&span->crossings, (uint8_t)crossing);
    }
    span->harts.count = span->crossings.count;
}

/* False if memory ran out. */
static bool end_span(struct span *span)
{
    st_vec_free(&span->harts);
    st_vec_free(&span->crossings);
    st_vec_free(&span->tasks);
    st_vec_free(&span->adoptions);
    st_vec_free(&span->modules);
    st_vec_free(&span->threads);
    st_vec_free(&span->thread_claims);
    st_vec_free(&span->roots);
    st_buffer_free(&span->words);
    return !span->out_of_memory && !span->guest->out_of_memory;
}

bool st_span_find_owner(struct st_guest *guest, struct st_guest_space *space,
                        const struct st_hart *hart)
{
    struct st_async_tree tree;
    struct span span = {guest, &tree};
    st_async_tree_init(&tree);
    span.out_of_memory = !st_vec_push(&span.harts, *hart);
    const struct st_kernel_task *task = read_kernel(&span) ? claim_on(&span, hart) : NULL;
    if (task && st_kernel_task_is_sure(guest, &tree, task)) {
        space->task = driver_at(&span, task->node);
    }
    st_async_tree_free(&tree);
    return end_span(&span);
}

bool st_guest_snapshot(struct st_guest *guest, bool wants_locals, struct st_async_tree *tree,
                       struct st_error *err)
{
    struct span span = {guest, tree, wants_locals};
    enum st_history history = ST_HISTORY_BRIEF;
    read_harts(&span);
    if (st_guest_is_readable(guest)) {
        survey_current(&span);
        add_kernel(&span);
    }
    for (size_t i = 0; i < guest->users.count && st_guest_is_readable(guest); i++) {
        history = add_space(&span, guest->users.items[i]) ? history : ST_HISTORY_ALL;
    }
    if (!st_guest_is_readable(guest)) {
        span.out_of_memory |= !st_instances_report(guest->instances, ST_HISTORY_NONE, tree);
        tree->nodes.count = tree->findings.count = span.adoptions.count = 0;
        history = ST_HISTORY_ALL;
        ST_VEC_EACH (space, &guest->users) {
            adopt_as_traced(&span, *space);
        }
    }

    bool ok = !span.out_of_memory && st_instances_report(guest->instances, history, tree) &&
              st_reparent(tree, &span.adoptions);
    return (end_span(&span) && ok) || st_fail_memory(err);
}
