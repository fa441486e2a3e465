#include "tools/async/guest/snapshot.h"

#include <inttypes.h>

#include "base/must.h"
#include "rust/runtimes/task.h"
#include "tools/async/guest/state.h"

#define HART_BLOCK 256 /* bytes in each read that asks a hart */

static void list_kernel_threads(struct st_guest_snapshot *self)
{
    ST_VEC_EACH (thread, &self->data.threads) {
        if (!thread->is_stale) {
            st_vec_add(&self->threads, (struct st_async_thread){thread->place, thread->registers});
        }
    }
    ST_VEC_EACH (hart, &self->harts) {
        if (!self->data.search && !st_view_of_hart(&self->guest->memory, hart).is_user) {
            const char *place =
                st_async_tree_format(self->tree, "hart %td", hart - self->harts.items);
            st_vec_add(&self->threads, (struct st_async_thread){place, hart->thread.registers});
        }
    }
}

/* It lasts until the list changes. */
static struct st_rust_target rust_target_of(struct st_guest_space *space, st_rust_modules *modules)
{
    modules->count = 0;
    ST_VEC_EACH (image, &space->images) {
        if (image->program->index) {
            st_vec_add(modules, (struct st_rust_module){image->program->index, image->bias});
        }
    }
    return (struct st_rust_target){st_view_memory(&space->view),
                                   space->view.asks_hart ? HART_BLOCK : 0, modules->items,
                                   modules->count};
}

static void add_hidden_roots(struct st_guest_snapshot *self)
{
    ST_VEC_EACH (task, &self->data.scan.tasks) {
        if (task->is_hidden) {
            st_vec_add(&self->roots, (struct st_future_id){st_rust_full_name(task->future.type),
                                                           task->future.addr});
        }
    }
}

/* Appends the space's futures to the tree. The result lasts until the next call. */
static struct st_snapshot_input read_space(struct st_guest_snapshot *self,
                                           struct st_guest_space *space)
{
    struct st_instances *instances = self->guest->tracer->instances;
    struct st_rust_target rust = rust_target_of(space, &self->modules);
    st_instances_settle(instances, space->number, &rust.memory);
    st_instances_roots(instances, space->number, false, &self->roots);
    self->threads.count = self->thread_tasks.count = 0;
    if (space->view.is_user) {
        st_list_user_threads(self, space);
    } else {
        list_kernel_threads(self);
        add_hidden_roots(self);
    }

    struct st_snapshot_input target = {
        .rust = rust,
        .unwind = st_guest_unwind_view(space),
        .threads = self->threads.items,
        .thread_count = self->threads.count,
        .roots = self->roots.items,
        .root_count = self->roots.count,
        .wants_locals = self->wants_locals,
    };
    if (rust.module_count > 0 || !space->view.is_user) {
        st_async_snapshot(&target, self->tree);
    }
    return target;
}

static void annotate(struct st_guest_snapshot *self, const struct st_guest_space *space,
                     size_t first)
{
    const struct st_guest *guest = self->guest;
    struct st_moment now = {space->number};
    ST_VEC_EACH (image, &space->images) {
        const struct st_plan *plan = image->program->traced->plan;
        if (plan && st_guest_is_readable(guest)) {
            st_instances_annotate(guest->tracer->instances, plan, &now, self->tree, first);
        }
    }
}

/* The state of a running future still shows its last .await, so what hangs under it is gone. */
static void mark_running(struct st_guest_snapshot *self, size_t index, const struct st_hart *hart)
{
    struct st_async_tree *tree = self->tree;
    struct st_async_node *node = &tree->nodes.items[index];
    size_t end = st_async_subtree_end(tree, index);
    size_t removed = end - index - 1;
    memmove(node + 1, &tree->nodes.items[end], (tree->nodes.count - end) * sizeof *node);
    tree->nodes.count -= removed;
    ST_VEC_EACH (task, &self->tasks) {
        if (task->node != ST_NO_NODE) {
            task->node = task->node >= end ? task->node - removed : st_min(task->node, index);
            task->root = task->root >= end ? task->root - removed : task->root;
        }
    }

    node->note = st_async_tree_format(tree, "runs user code on hart %td", hart - self->harts.items);
    node->file = NULL;
    node->line = node->local_count = 0;
    for (uint32_t depth = node->depth + 1; depth > 0; node--) {
        if (node->depth < depth) {
            node->state = ST_STATE_RUNNING;
            depth = node->depth;
        }
    }
}

/* Firmware on a runtime that we know has no tasks but that runtime's, and no processes. */
static bool needs_kernel_data(const struct st_guest_snapshot *self,
                              const struct st_rust_target *kernel)
{
    const struct st_guest *guest = self->guest;
    return guest->memory.system && guest->memory.target->has_physical_memory &&
           (guest->kernel.view.tables.levels || guest->program_count > 1 ||
            !st_may_have_tasks(kernel));
}

static bool read_kernel(struct st_guest_snapshot *self)
{
    struct st_guest *guest = self->guest;
    if (!st_guest_scan_kernel(guest, &self->harts)) {
        return false;
    }
    struct st_rust_target kernel = rust_target_of(&guest->kernel, &self->kernel_modules);
    if (needs_kernel_data(self, &kernel)) {
        st_read_kernel_data(guest, kernel, &self->harts, self->tree, &self->data);
    }

    read_space(self, &guest->kernel);
    if (self->data.search) {
        st_find_kernel_tasks(guest, self->data.search, self->tree, &self->tasks);
        st_add_owned_tasks(guest, &self->data, self->tree, &self->tasks);
        st_note_missing_tasks(&self->data, self->tree);
    }
    return true;
}

static void add_kernel(struct st_guest_snapshot *self)
{
    self->has_kernel = read_kernel(self);
    if (!self->has_kernel) {
        return;
    }
    ST_VEC_EACH (hart, &self->harts) {
        struct st_kernel_task *task = st_task_with(self, hart) ? NULL : st_match_task(self, hart);
        if (task) {
            task->hart = hart;
        }
        if (task && !task->is_ambiguous && task->node != ST_NO_NODE) {
            mark_running(self, task->node, hart);
        }
    }
    st_find_served_threads(self);
    st_list_async_calls(self->guest, &self->data, &self->tasks, self->tree, &self->calls);
    annotate(self, &self->guest->kernel, 0);
    self->kernel_end = self->tree->nodes.count;
}

/* A hart in the kernel may still be in the tables of the process that called it. */
static void scan_current_spaces(struct st_guest_snapshot *self)
{
    ST_VEC_EACH (hart, &self->harts) {
        struct st_view view = st_view_in_bulk(st_view_of_hart(&self->guest->memory, hart));
        bool is_user = view.is_user;
        view.is_user |= view.tables.levels && !view.asks_hart;
        if (view.is_user && !st_guest_scan_user(self->guest, &view) && is_user) {
            st_async_tree_add_finding(self->tree,
                                      "Hart %td runs user code at 0x%" PRIx64
                                      ", in none of the given programs.",
                                      hart - self->harts.items, hart->thread.registers.pc);
        }
    }
}

static bool is_alive(const struct st_guest_snapshot *self, struct st_future_id future)
{
    struct st_future_id unplaced = {future.type}; /* optimized code may not tell which it polls */
    for (size_t i = 0; i < self->kernel_end; i++) {
        const struct st_async_node *node = &self->tree->nodes.items[i];
        if ((st_is_future(future, node) || st_is_future(unplaced, node)) &&
            node->state <= ST_STATE_RUNNING) {
            return true;
        }
    }
    return false;
}

/* The tables and the code of a process outlast it, until their pages are used again. */
static bool has_ended(struct st_guest_snapshot *self, struct st_guest_space *space)
{
    bool has_lost_task = self->has_kernel && space->task.type && !is_alive(self, space->task);
    ST_VEC_EACH (task, &self->tasks) {
        bool is_its_task = task->node != ST_NO_NODE &&
                           st_is_future(space->task, &self->tree->nodes.items[task->node]);
        if (task->user.space == space && (is_its_task || !space->task.type ||
                                          st_kernel_task_is_sure(self->guest, self->tree, task))) {
            return false;
        }
        has_lost_task |= is_its_task; /* another future of its type has its address */
    }

    struct st_memory memory = st_view_memory(&space->view);
    bool is_unlisted = self->guest->has_process_table && st_kernel_data_is_whole(&self->data);
    return has_lost_task || is_unlisted ||
           st_instances_are_overwritten(self->guest->tracer->instances, space->number, &memory);
}

static void add_parent(struct st_guest_snapshot *self, const char *place,
                       struct st_future_id parent)
{
    if (parent.type && place) {
        st_vec_add(&self->parents, (struct st_new_parent){place, parent});
    }
}

/* What was polled last before the process ran may be any future, if the kernel has threads. */
static void add_traced_parent(struct st_guest_snapshot *self, const struct st_guest_space *space)
{
    if (space->polled.type && !space->has_several_polled &&
        (!self->guest->memory.target->has_physical_memory || space->task.type ||
         st_enters_user_mode(self->guest, space->polled.type))) {
        add_parent(self, space->name, space->polled);
    }
}

/* Of a kernel thread, that is the first future on its stack. */
static struct st_future_id future_of_task(const struct st_guest_snapshot *self,
                                          const struct st_kernel_task *task)
{
    const struct st_async_node *nodes = self->tree->nodes.items;
    if (task->node != ST_NO_NODE) {
        return st_future_of(&nodes[task->node]);
    }
    for (size_t i = 0; task->kernel_place && i < self->kernel_end; i++) {
        if (nodes[i].place == task->kernel_place && nodes[i].kind == ST_NODE_ASYNC) {
            return st_future_of(&nodes[i]);
        }
    }
    return (struct st_future_id){0};
}

/* Each thread of a process has a place of its own, which reads like the space's. */
static void add_thread_parents(struct st_guest_snapshot *self, struct st_guest_space *space)
{
    struct st_async_tree *tree = self->tree;
    size_t count = st_count_tasks(self, space->view.tables.root);
    bool is_ambiguous = false;
    ST_VEC_EACH (task, &self->tasks) {
        if (task->user.space == space) {
            task->place = count == 1 ? space->name : st_async_tree_format(tree, "%s", space->name);
            is_ambiguous |= task->is_ambiguous;
            add_parent(self, task->is_ambiguous ? NULL : task->place, future_of_task(self, task));
        }
    }
    if (count == 0) {
        add_traced_parent(self, space);
    }
    if (is_ambiguous) {
        st_async_tree_add_finding(
            tree,
            "Several futures of the kernel lead to [%s], and nothing tells which one "
            "drives it. Trace them to see that.",
            space->name);
    }
}

/* Notes for each root the place of the only thread that leads to it, or else the space's. */
static void find_places(struct st_guest_snapshot *self, const struct st_guest_space *space,
                        struct st_snapshot_input target, struct st_dict *places)
{
    target.root_count = 0;
    target.thread_count = 1;
    for (size_t thread = 0; thread < self->threads.count; thread++) {
        const struct st_kernel_task *task = self->thread_tasks.items[thread];
        struct st_async_tree alone;
        st_async_tree_init(&alone);
        target.threads = &self->threads.items[thread];
        st_async_snapshot(&target, &alone);
        for (size_t i = 0; i < alone.nodes.count; i = st_async_subtree_end(&alone, i)) {
            struct st_key key = ST_FUTURE_KEY(&alone.nodes.items[i]);
            const char *place = task && !st_dict_get(places, key) ? task->place : space->name;
            st_must(st_dict_put(places, key, (uintptr_t)place));
        }
        st_async_tree_free(&alone);
    }
}

static void add_user(struct st_guest_snapshot *self, struct st_guest_space *space, bool is_current)
{
    struct st_async_tree *tree = self->tree;
    size_t first = tree->nodes.count;
    struct st_snapshot_input target = read_space(self, space);
    annotate(self, space, first);
    add_thread_parents(self, space);

    ST_CLEANUP(st_dict_free) struct st_dict places = {0};
    if (target.rust.module_count > 0 && target.thread_count > 1) {
        find_places(self, space, target, &places);
    }
    for (size_t i = first; i < tree->nodes.count; i = st_async_subtree_end(tree, i)) {
        struct st_async_node *root = &tree->nodes.items[i];
        const char *place = st_dict_get_pointer(&places, ST_FUTURE_KEY(root));
        root->place = place ? place : space->name;
    }
    st_link_async_calls(&self->calls, space, target.rust, tree, first, &self->call_parents);

    if (target.rust.module_count > 0 && target.thread_count == 0 && target.root_count == 0 &&
        (is_current || st_count_tasks(self, space->view.tables.root) > 0)) {
        st_async_tree_add_finding(
            tree,
            "The registers of [%s] were not found, so futures that only its stack leads "
            "to are missing.",
            space->name);
    }
}

/* False if it can only be shown as tracing last saw it. */
static bool add_space(struct st_guest_snapshot *self, struct st_guest_space *space)
{
    struct st_view view = st_view_in_bulk(space->view);
    bool is_current = st_has_hart_in(self, view.tables.root);
    if ((view.asks_hart && !is_current) || !st_guest_scan_user(self->guest, &view)) {
        add_traced_parent(self, space);
        return self->guest->memory.target->has_physical_memory;
    }
    if (is_current || !has_ended(self, space)) {
        add_user(self, space, is_current);
        return true;
    }
    st_instances_presume_ended(self->guest->tracer->instances, space->number);
    if (!is_alive(self, space->polled)) {
        add_traced_parent(self, space);
    }
    return true;
}

static void free_snapshot(struct st_guest_snapshot *self)
{
    st_vec_free(&self->harts);
    st_vec_free(&self->phases);
    st_vec_free(&self->stopped);
    st_kernel_data_free(&self->data);
    st_vec_free(&self->calls);
    st_vec_free(&self->call_parents);
    st_vec_free(&self->kernel_modules);
    st_vec_free(&self->tasks);
    st_vec_free(&self->parents);
    st_vec_free(&self->modules);
    st_vec_free(&self->threads);
    st_vec_free(&self->thread_tasks);
    st_vec_free(&self->roots);
}

struct st_future_id st_guest_task_of_hart(struct st_guest *guest, const struct st_hart *hart)
{
    struct st_async_tree tree;
    struct st_guest_snapshot self = {.guest = guest, .tree = &tree};
    struct st_future_id future = {0};
    st_async_tree_init(&tree);
    st_vec_add(&self.harts, *hart);
    const struct st_kernel_task *task = read_kernel(&self) ? st_match_task(&self, hart) : NULL;
    if (task && st_kernel_task_is_sure(guest, &tree, task)) {
        future = st_future_of(&tree.nodes.items[task->node]);
        future.type = st_arena_string(&guest->arena, st_slice_of(future.type));
    }
    st_async_tree_free(&tree);
    free_snapshot(&self);
    return future;
}

void st_guest_snapshot(struct st_guest *guest, bool wants_locals, struct st_async_tree *tree)
{
    struct st_guest_snapshot self = {.guest = guest, .tree = tree, .wants_locals = wants_locals};
    enum st_history history = ST_HISTORY_BRIEF;
    guest->served.count = 0;
    st_take_harts(&self);
    if (st_guest_is_readable(guest)) {
        scan_current_spaces(&self);
        add_kernel(&self);
    }
    for (size_t i = 0; i < guest->users.count && st_guest_is_readable(guest); i++) {
        history = add_space(&self, guest->users.items[i]) ? history : ST_HISTORY_ALL;
    }

    /* What was read before the target failed may be wrong, so only the history is shown. */
    if (!st_guest_is_readable(guest)) {
        st_instances_report(guest->tracer->instances, ST_HISTORY_NONE, tree);
        tree->nodes.count = tree->findings.count = 0;
        self.parents.count = self.call_parents.count = 0;
        history = ST_HISTORY_ALL;
        ST_VEC_EACH (space, &guest->users) {
            add_traced_parent(&self, *space);
        }
    }

    st_instances_report(guest->tracer->instances, history, tree);
    st_reparent(tree, &self.call_parents);
    st_reparent(tree, &self.parents);
    free_snapshot(&self);
}
