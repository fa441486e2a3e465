/* What each thread is doing, by the functions on its stack; and which trees depend on it. */
#include "base/scan.h"
#include "rust/names.h"
#include "tools/async/snapshot/state.h"

#define LARGEST_FRAME (64 * ST_KIB) /* that is searched for a task's header */
#define UNKNOWN_CALL 1

static const struct st_known_call *known_call(struct st_snapshot *self, struct st_map *cache,
                                              const struct st_async_frame *frame)
{
    const struct st_rust_call *call = st_call_of(self, frame);
    uint64_t row = call ? st_map_get(cache, (uintptr_t)call) : UNKNOWN_CALL;
    if (!row) {
        struct st_rust_index *index = st_machine_frame_of(self, frame)->module->index;
        row = (uintptr_t)st_known_call_of(index, &call->die) ?: UNKNOWN_CALL;
        st_must(st_map_put(cache, (uintptr_t)call, row));
    }
    return row == UNKNOWN_CALL ? NULL : (const struct st_known_call *)(uintptr_t)row;
}

static struct st_slice name_of_call(const struct st_snapshot *self, uint32_t frame)
{
    const struct st_rust_call *call = st_call_of(self, &self->frames.items[frame]);
    return call ? st_die_name(&call->die) : (struct st_slice){0};
}

/* The locks inside libraries are often contended for a moment, which is of no interest. */
static bool is_locking_for_user(const struct st_snapshot *self, const struct st_async_stack *stack)
{
    uint32_t callee = stack->end;
    while (callee > stack->first && !self->frames.items[callee - 1].is_users) {
        callee--;
    }
    struct st_slice name = callee > stack->first && callee < stack->end
                               ? st_rust_base_name(name_of_call(self, callee))
                               : (struct st_slice){0};
    return st_slice_is(name, "lock") || st_slice_is(name, "read") || st_slice_is(name, "write") ||
           st_slice_starts(name, "try_");
}

static void read_activity(struct st_snapshot *self, struct st_map *cache,
                          struct st_async_stack *stack)
{
    for (uint32_t i = stack->first; i < stack->end; i++) {
        const struct st_known_call *row = known_call(self, cache, &self->frames.items[i]);
        if (!row) {
            continue;
        }
        /* A runtime's workers are jobs of its own pool. */
        if (row->activity == ST_RUNS_JOB && st_rust_mentions(name_of_call(self, i), "::worker::")) {
            continue;
        }
        stack->activity |= row->activity;
        stack->job_frame = row->activity == ST_RUNS_JOB ? i : stack->job_frame;
        stack->lock_call = row->read_lock ? row : stack->lock_call;
    }

    if (stack->lock_call || (stack->activity & ST_RUNS_JOB)) {
        st_name_frames(self, stack->first, stack->first_anchor);
    }
    if (stack->lock_call && !is_locking_for_user(self, stack)) {
        stack->lock_call = NULL;
    }
}

void st_read_activities(struct st_snapshot *self)
{
    ST_CLEANUP(st_map_free) struct st_map cache = {0};
    for (size_t i = 0; self->input->is_process && i < self->input->thread_count; i++) {
        read_activity(self, &cache, &self->stacks[i]);
    }
}

static void count_roots(struct st_snapshot *self, size_t first)
{
    for (size_t i = first; i < self->roots.count; i++) {
        const struct st_snapshot_root *root = &self->roots.items[i];
        if (root->thread != ST_NONE && self->nodes.items[root->node].parent == ST_NONE) {
            struct st_async_stack *stack = &self->stacks[root->thread];
            if (stack->root_count++ == 0 || root->layout) {
                stack->root = root->node;
            }
        }
    }
}

/* A job that is parked in blocking_recv or the like has only a library's future to show. */
static void note_caller(struct st_snapshot *self, const struct st_async_stack *stack)
{
    struct st_snapshot_node *root = &self->nodes.items[stack->root];
    if (!root->value.type || !st_rust_is_library_future(root->value.type) || root->note) {
        return;
    }
    for (uint32_t i = stack->end; --i > stack->job_frame;) {
        const struct st_async_frame *frame = &self->frames.items[i];
        if (frame->is_users && frame->name) {
            struct st_slice file = st_base_name(st_slice_of(frame->file));
            st_put(&self->text, "called by ");
            st_rust_put_plain(&self->text, st_slice_of(frame->name));
            st_put_format(&self->text, " at %.*s:%u", (int)file.length, file.text, frame->line);
            root->note = st_snapshot_text(self);
            return;
        }
    }
}

void st_add_thread_roots(struct st_snapshot *self)
{
    count_roots(self, 0);
    size_t first = self->roots.count;
    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        const struct st_async_stack *stack = &self->stacks[i];
        bool is_job = stack->activity & ST_RUNS_JOB;
        if (stack->root_count == 0 && (is_job || stack->lock_call)) {
            st_add_stack_root(self, i, is_job ? stack->job_frame + 1 : stack->first);
        }
    }
    count_roots(self, first);

    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        struct st_async_stack *stack = &self->stacks[i];
        stack->leaf = ST_NONE;
        for (uint32_t k = stack->end; stack->leaf == ST_NONE && k-- > stack->first;) {
            stack->leaf = self->frames.items[k].node;
        }
        if (stack->root_count == 1 && (stack->activity & ST_RUNS_JOB) &&
            !st_root_above(self, stack->root)->layout) {
            st_root_above(self, stack->root)->task_state = ST_TASK_STATE_JOB;
            note_caller(self, stack);
        }
    }
}

static bool frame_has(struct st_snapshot *self, const struct st_frame *frame, uint64_t word)
{
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        if (st_register_is_known(&frame->registers, i) && frame->registers.values[i] == word) {
            return true;
        }
    }
    unsigned size = self->input->rust.modules[0].index->word_size;
    uint64_t sp = frame->registers.values[self->input->unwind.arch->sp];
    for (uint64_t at = sp; at < frame->cfa && at - sp < LARGEST_FRAME; at += size) {
        if (st_cached_peek(&self->reader.memory, at, size) == word) {
            return true;
        }
    }
    return false;
}

/* The function that polls a task is generic over it, and has its header at hand. */
static bool runs_job(struct st_snapshot *self, const struct st_async_stack *stack, uint64_t header)
{
    for (uint32_t i = stack->first; i <= stack->job_frame; i++) {
        if (st_rust_mentions(name_of_call(self, i), "BlockingTask<") &&
            frame_has(self, &st_machine_frame_of(self, &self->frames.items[i])->frame, header)) {
            return true;
        }
    }
    return false;
}

uint32_t st_bind_job(struct st_snapshot *self, const struct st_task_layout *layout, uint64_t header)
{
    const struct st_async_stack *found = NULL;
    bool is_running = st_read_field(&self->reader, header, layout->state) & 1;
    for (uint32_t i = 0; is_running && i < self->input->thread_count; i++) {
        const struct st_async_stack *stack = &self->stacks[i];
        if ((stack->activity & ST_RUNS_JOB) && stack->root_count == 1 &&
            !st_root_above(self, stack->root)->layout && runs_job(self, stack, header)) {
            if (found) {
                return ST_NONE;
            }
            found = stack;
        }
    }
    if (!found) {
        return ST_NONE;
    }

    struct st_snapshot_root *root = st_root_above(self, found->root);
    root->layout = layout;
    root->header = header;
    root->task_id = st_read_field(&self->reader, header, layout->id);
    st_must(st_map_put(&self->tasks, header, found->root + 1ULL));
    return found->root;
}

uint64_t st_scheduler_of(struct st_snapshot *self, const struct st_snapshot_root *root)
{
    return root->layout ? st_read_field(&self->reader, root->header, root->layout->owner) : 0;
}

/* The scheduler of this kind that a thread runs, or 0 if that cannot be told. */
static uint64_t scheduler_on(struct st_snapshot *self, uint32_t thread, enum st_activity kind)
{
    const struct st_async_stack *stack = &self->stacks[thread];
    const struct st_snapshot_root *running = st_root_above(self, stack->root);
    if (running->layout && running->layout->runs_on == kind) {
        return st_scheduler_of(self, running);
    }
    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        if ((i == thread) != ((self->stacks[i].activity & kind) != 0)) {
            return 0;
        }
    }

    uint64_t only = 0;
    ST_VEC_EACH (root, &self->roots) {
        if (root->layout && root->layout->runs_on == kind) {
            if (only && only != st_scheduler_of(self, root)) {
                return 0;
            }
            only = st_scheduler_of(self, root);
        }
    }
    return only;
}

void st_bind_local_tasks(struct st_snapshot *self, uint32_t thread)
{
    static const enum st_activity kinds[] = {ST_RUNS_RUNTIME, ST_RUNS_LOCAL_SET};
    for (size_t i = 0; i < ST_COUNT(kinds); i++) {
        uint64_t scheduler =
            self->stacks[thread].activity & kinds[i] ? scheduler_on(self, thread, kinds[i]) : 0;
        for (size_t k = 0; scheduler && k < self->roots.count; k++) {
            struct st_snapshot_root *root = &self->roots.items[k];
            root->needs_thread =
                st_scheduler_of(self, root) == scheduler ? thread + 1 : root->needs_thread;
        }
    }
}

uint32_t st_gate_of(const struct st_snapshot *self, const struct st_snapshot_root *root)
{
    uint32_t thread = root->needs_thread ? root->needs_thread - 1 : root->thread;
    if (root->keeper) {
        return st_keeper_of(root);
    }
    return thread != ST_NONE && self->stacks[thread].lock_key ? self->stacks[thread].leaf : ST_NONE;
}
