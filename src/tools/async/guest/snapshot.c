#include "tools/async/guest/snapshot.h"

#include <inttypes.h>

#include "base/must.h"
#include "tools/async/guest/kernel_tasks.h"
#include "tools/async/guest/reparent.h"

#define HART_BLOCK 256 /* bytes in each read that asks a hart */

struct guest_snapshot {
    struct st_guest *guest;
    struct st_async_tree *tree;
    bool wants_locals;
    st_harts harts;
    ST_VEC(enum st_trap_phase) phases; /* per hart */
    st_kernel_tasks tasks;
    bool has_kernel;
    size_t kernel_end; /* of its nodes */
    st_new_parents parents;

    /* For one space. */
    ST_VEC(struct st_rust_module) modules;
    ST_VEC(struct st_async_thread) threads;
    ST_VEC(const struct st_kernel_task *) thread_tasks; /* per user thread; some are NULL */
    st_future_ids roots;
};

struct hart_reader {
    struct st_target *target;
    uint64_t hart;
};

static bool read_register(void *context, const char *name, uint64_t *value)
{
    const struct hart_reader *reader = context;
    return st_target_read_register(reader->target, reader->hart, name, value);
}

static enum st_trap_phase undo_trap(struct st_guest *guest, struct st_hart *hart)
{
    if ((hart->privilege != ST_PRIVILEGE_SUPERVISOR && hart->privilege != ST_PRIVILEGE_MACHINE) ||
        !st_guest_tables(&guest->memory, hart->satp).levels) {
        return ST_TRAP_NONE;
    }
    uint64_t pc = hart->thread.registers.pc;
    struct st_view view = st_view_in_bulk(st_view_of_hart(&guest->memory, hart));
    struct st_trap_query query = {
        .arch = guest->memory.arch,
        .is_firmware = hart->privilege == ST_PRIVILEGE_MACHINE,
        .memory = st_view_memory(&view),
        .read_register = read_register,
        .context = &(struct hart_reader){guest->memory.target, hart->thread.tid},
    };
    for (size_t i = 0; i < guest->program_count && !query.is_in_program; i++) {
        query.is_in_program = st_guest_elf_has_code(&guest->programs[i], pc);
        query.is_in_function =
            query.is_in_program && st_guest_elf_function_at(&guest->programs[i], pc).end;
    }
    return guest->memory.system->undo_trap(&query, &hart->thread.registers);
}

/*
 * A hart in a trap's entry or return counts as one in user mode. That code is assembly, so no
 * frames lead from it to the kernel's futures; but it has the user's address space and registers in
 * hand.
 */
static void read_harts(struct guest_snapshot *self)
{
    st_read_harts(self->guest->memory.target, &self->harts);
    ST_VEC_EACH (hart, &self->harts) {
        enum st_trap_phase phase = undo_trap(self->guest, hart);
        hart->privilege = phase == ST_TRAP_NONE ? hart->privilege : ST_PRIVILEGE_USER;
        st_vec_add(&self->phases, phase);
    }
}

static bool is_in_tables(const struct guest_snapshot *self, const struct st_hart *hart,
                         uint64_t root)
{
    struct st_view view = st_view_of_hart(&self->guest->memory, hart);
    return view.is_user && view.tables.root == root;
}

/* Whether a hart is in user mode in the space with this root table. */
static bool has_hart_in(const struct guest_snapshot *self, uint64_t root)
{
    ST_VEC_EACH (hart, &self->harts) {
        if (is_in_tables(self, hart, root)) {
            return true;
        }
    }
    return false;
}

static size_t count_tasks(const struct guest_snapshot *self, uint64_t root)
{
    size_t count = 0;
    ST_VEC_EACH (task, &self->tasks) {
        count += task->tables.root == root;
    }
    return count;
}

/*
 * The task whose thread runs on the hart, of those that have no hart yet; or NULL. Of a process's
 * threads with the hart's thread pointer, it is that with the nearest sp.
 */
static struct st_kernel_task *task_on(const struct guest_snapshot *self, const struct st_hart *hart)
{
    const struct st_registers *now = &hart->thread.registers;
    struct st_kernel_task *best = NULL;
    uint64_t least = UINT64_MAX;
    ST_VEC_EACH (task, &self->tasks) {
        if (!is_in_tables(self, hart, task->tables.root) || task->hart) {
            continue;
        }
        if (count_tasks(self, task->tables.root) == 1) {
            return task;
        }
        unsigned sp = self->guest->memory.arch->sp;
        unsigned tp = self->guest->memory.system->thread_pointer;
        const uint64_t *saved = task->registers.values;
        uint64_t distance = st_max(now->values[sp], saved[sp]) - st_min(now->values[sp], saved[sp]);
        if (st_register_is_known(now, sp) && st_register_is_known(now, tp) &&
            saved[tp] == now->values[tp] && distance < least) {
            best = task;
            least = distance;
        }
    }
    return best;
}

/* A trap keeps the page tables, and assembly that we could not follow may be saving registers. */
static bool may_be_saving(struct st_guest *guest, const struct st_hart *hart, uint64_t root)
{
    struct st_view view = st_view_of_hart(&guest->memory, hart);
    uint64_t pc = hart->thread.registers.pc;
    if (view.is_user || !view.tables.levels || view.tables.root != root) {
        return false;
    }
    const struct st_guest_elf *program = st_guest_program_at(guest, &guest->kernel, pc);
    return !program || !st_guest_elf_function_at(program, pc).end;
}

static void add_user_thread(struct guest_snapshot *self, struct st_registers registers,
                            const struct st_kernel_task *task)
{
    st_vec_add(&self->threads, (struct st_async_thread){.registers = registers});
    st_vec_add(&self->thread_tasks, task);
}

/* A hart in a trap has left in the trap frame what it no longer has. */
static struct st_registers user_registers(const struct guest_snapshot *self,
                                          const struct st_hart *hart,
                                          const struct st_kernel_task *task)
{
    struct st_registers registers = hart->thread.registers;
    enum st_trap_phase phase =
        task && task->frame_addr ? self->phases.items[hart - self->harts.items] : ST_TRAP_NONE;
    for (unsigned i = 0; phase == ST_TRAP_ENTRY && i < ST_REGISTER_COUNT; i++) {
        if (!st_register_is_known(&registers, i)) {
            st_register_set(&registers, i, task->registers.values[i]);
        }
    }
    return phase == ST_TRAP_RETURN ? task->registers : registers;
}

/* The trap frame of a thread that is on a hart is stale. The tasks must have their harts. */
static void list_user_threads(struct guest_snapshot *self, const struct st_guest_space *space)
{
    uint64_t root = space->view.tables.root;
    bool are_frames_current = true;
    ST_VEC_EACH (hart, &self->harts) {
        if (!is_in_tables(self, hart, root)) {
            are_frames_current &= !may_be_saving(self->guest, hart, root);
            continue;
        }
        const struct st_kernel_task *running = NULL;
        ST_VEC_EACH (task, &self->tasks) {
            running = task->hart == hart ? task : running;
        }
        struct st_registers registers = user_registers(self, hart, running);
        if (st_register_is_known(&registers, self->guest->memory.arch->sp)) {
            add_user_thread(self, registers, running);
        }
        are_frames_current &= running != NULL;
    }
    ST_VEC_EACH (task, &self->tasks) {
        if (task->space == space && task->frame_addr && !task->hart && are_frames_current) {
            add_user_thread(self, task->registers, task);
        }
    }
}

static void list_kernel_threads(struct guest_snapshot *self)
{
    ST_VEC_EACH (hart, &self->harts) {
        if (!st_view_of_hart(&self->guest->memory, hart).is_user) {
            const char *place =
                st_async_tree_format(self->tree, "hart %td", hart - self->harts.items);
            st_vec_add(&self->threads, (struct st_async_thread){place, hart->thread.registers});
        }
    }
}

/* Appends the space's futures to the tree. The result lasts until the next call. */
static struct st_snapshot_input read_space(struct guest_snapshot *self,
                                           struct st_guest_space *space)
{
    const struct st_guest *guest = self->guest;
    self->modules.count = self->threads.count = self->thread_tasks.count = 0;
    for (size_t i = 0; i < guest->program_count; i++) {
        const struct st_guest_elf *program = &guest->programs[i];
        if (space->holds[i] && program->index) {
            st_vec_add(&self->modules,
                       (struct st_rust_module){program->index, program->given.bias});
        }
    }
    if (space->view.is_user) {
        list_user_threads(self, space);
    } else {
        list_kernel_threads(self);
    }
    struct st_memory memory = st_view_memory(&space->view);
    st_instances_settle(guest->tracer->instances, space->number, &memory);
    st_instances_roots(guest->tracer->instances, space->number, false, &self->roots);

    struct st_snapshot_input target = {
        .rust = {memory, space->view.asks_hart ? HART_BLOCK : 0, self->modules.items,
                 self->modules.count},
        .unwind = {.arch = guest->memory.arch},
        .threads = self->threads.items,
        .thread_count = self->threads.count,
        .roots = self->roots.items,
        .root_count = self->roots.count,
        .wants_locals = self->wants_locals,
    };
    if (target.rust.module_count > 0) {
        st_async_snapshot(&target, self->tree);
    }
    return target;
}

static void annotate(struct guest_snapshot *self, const struct st_guest_space *space, size_t first)
{
    const struct st_guest *guest = self->guest;
    struct st_moment now = {space->number};
    for (size_t i = 0; i < guest->program_count && st_guest_is_readable(guest); i++) {
        const struct st_plan *plan = guest->programs[i].traced->plan;
        if (space->holds[i] && plan) {
            st_instances_annotate(guest->tracer->instances, plan, &now, self->tree, first);
        }
    }
}

/* The state of a running future still shows its last .await, so what hangs under it is gone. */
static void mark_running(struct guest_snapshot *self, size_t index, const struct st_hart *hart)
{
    struct st_async_tree *tree = self->tree;
    struct st_async_node *node = &tree->nodes.items[index];
    size_t end = st_async_subtree_end(tree, index);
    size_t removed = end - index - 1;
    memmove(node + 1, &tree->nodes.items[end], (tree->nodes.count - end) * sizeof *node);
    tree->nodes.count -= removed;
    ST_VEC_EACH (task, &self->tasks) {
        task->node = task->node >= end ? task->node - removed : st_min(task->node, index);
        task->root = task->root >= end ? task->root - removed : task->root;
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

static bool may_have_users(const struct guest_snapshot *self)
{
    struct st_guest *guest = self->guest;
    bool has_more = memchr(guest->kernel.holds, false, guest->program_count);
    ST_VEC_EACH (hart, &self->harts) {
        has_more |= st_view_of_hart(&guest->memory, hart).is_user;
    }
    return has_more && guest->memory.system && guest->memory.target->has_physical_memory;
}

static bool read_kernel(struct guest_snapshot *self)
{
    struct st_guest *guest = self->guest;
    if (!st_guest_scan_kernel(guest, &self->harts)) {
        return false;
    }
    struct st_snapshot_input target = read_space(self, &guest->kernel);
    if (may_have_users(self)) {
        st_find_kernel_tasks(guest, target.rust, &self->harts, self->tree, &self->tasks);
    }
    return true;
}

static void add_kernel(struct guest_snapshot *self)
{
    self->has_kernel = read_kernel(self);
    if (!self->has_kernel) {
        return;
    }
    ST_VEC_EACH (hart, &self->harts) {
        struct st_kernel_task *task = task_on(self, hart);
        if (task) {
            task->hart = hart;
        }
        if (task && !task->is_ambiguous) {
            mark_running(self, task->node, hart);
        }
    }
    annotate(self, &self->guest->kernel, 0);
    self->kernel_end = self->tree->nodes.count;
}

/* A hart in the kernel may still be in the tables of the process that called it. */
static void scan_current_spaces(struct guest_snapshot *self)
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

static bool is_alive(const struct guest_snapshot *self, struct st_future_id future)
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
static bool has_ended(struct guest_snapshot *self, struct st_guest_space *space)
{
    bool has_lost_task = self->has_kernel && space->task.type && !is_alive(self, space->task);
    ST_VEC_EACH (task, &self->tasks) {
        bool is_its_task = st_is_future(space->task, &self->tree->nodes.items[task->node]);
        if (task->space == space && (is_its_task || !space->task.type ||
                                     st_kernel_task_is_sure(self->guest, self->tree, task))) {
            return false;
        }
        has_lost_task |= is_its_task; /* another future of its type has its address */
    }
    struct st_memory memory = st_view_memory(&space->view);
    return has_lost_task ||
           st_instances_are_overwritten(self->guest->tracer->instances, space->number, &memory);
}

static void add_parent(struct guest_snapshot *self, const char *place, struct st_future_id parent)
{
    if (parent.type && place) {
        st_vec_add(&self->parents, (struct st_new_parent){place, parent});
    }
}

/* What was polled last before the process ran may be any future, if the kernel has threads. */
static void add_traced_parent(struct guest_snapshot *self, const struct st_guest_space *space)
{
    if (space->polled.type && !space->has_several_polled &&
        (!self->guest->memory.target->has_physical_memory || space->task.type ||
         st_enters_user_mode(self->guest, space->polled.type))) {
        add_parent(self, space->name, space->polled);
    }
}

/* Each thread of a process has a place of its own, which reads like the space's. */
static void add_thread_parents(struct guest_snapshot *self, struct st_guest_space *space)
{
    struct st_async_tree *tree = self->tree;
    size_t count = count_tasks(self, space->view.tables.root);
    bool is_ambiguous = false;
    ST_VEC_EACH (task, &self->tasks) {
        if (task->space == space) {
            task->place = count == 1 ? space->name : st_async_tree_format(tree, "%s", space->name);
            is_ambiguous |= task->is_ambiguous;
            add_parent(self, task->is_ambiguous ? NULL : task->place,
                       st_future_of(&tree->nodes.items[task->node]));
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
static void find_places(struct guest_snapshot *self, const struct st_guest_space *space,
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

static void add_user(struct guest_snapshot *self, struct st_guest_space *space, bool is_current)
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

    if (target.rust.module_count > 0 && target.thread_count == 0 && target.root_count == 0 &&
        (is_current || count_tasks(self, space->view.tables.root) > 0)) {
        st_async_tree_add_finding(
            tree,
            "The registers of [%s] were not found, so futures that only its stack leads "
            "to are missing.",
            space->name);
    }
}

/* False if it can only be shown as tracing last saw it. */
static bool add_space(struct guest_snapshot *self, struct st_guest_space *space)
{
    struct st_view view = st_view_in_bulk(space->view);
    bool is_current = has_hart_in(self, view.tables.root);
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

static void free_snapshot(struct guest_snapshot *self)
{
    st_vec_free(&self->harts);
    st_vec_free(&self->phases);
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
    struct guest_snapshot self = {.guest = guest, .tree = &tree};
    struct st_future_id future = {0};
    st_async_tree_init(&tree);
    st_vec_add(&self.harts, *hart);
    const struct st_kernel_task *task = read_kernel(&self) ? task_on(&self, hart) : NULL;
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
    struct guest_snapshot self = {.guest = guest, .tree = tree, .wants_locals = wants_locals};
    enum st_history history = ST_HISTORY_BRIEF;
    read_harts(&self);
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
        tree->nodes.count = tree->findings.count = self.parents.count = 0;
        history = ST_HISTORY_ALL;
        ST_VEC_EACH (space, &guest->users) {
            add_traced_parent(&self, *space);
        }
    }

    st_instances_report(guest->tracer->instances, history, tree);
    st_reparent(tree, &self.parents);
    free_snapshot(&self);
}
