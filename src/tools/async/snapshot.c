#include "tools/async/snapshot.h"

#include "tools/async/snapshot/state.h"

#define USUAL_TASK_NODES 8 /* room that is never touched costs nothing */
#define MOST_STEPS (1ULL << 29)
#define LAST_RANK (ST_PROOF_STARTED + 2)

static void begin(struct st_snapshot *self, const struct st_snapshot_input *input,
                  struct st_async_tree *tree)
{
    *self = (struct st_snapshot){
        .input = input,
        .tree = tree,
        .steps_left = MOST_STEPS,
        .stacks = st_xnew_array(struct st_async_stack, input->thread_count),
    };
    st_value_reader_init(&self->reader, input->rust);
    self->paths.reader = &self->reader;
}

static void end(struct st_snapshot *self)
{
    struct st_map *maps[] = {&self->running, &self->seen,       &self->tasks,
                             &self->buckets, &self->wait_names, &self->static_names};
    for (size_t i = 0; i < ST_COUNT(maps); i++) {
        st_map_free(maps[i]);
    }
    st_value_reader_free(&self->reader);
    free(self->stacks);
    st_vec_free(&self->machine_frames);
    st_vec_free(&self->frames);
    st_vec_free(&self->variables);
    st_vec_free(&self->work);
    st_vec_free(&self->nearby_tasks);
    st_vec_free(&self->candidates);
    st_vec_free(&self->unowned);
    st_vec_free(&self->nodes);
    st_vec_free(&self->roots);
    st_vec_free(&self->links);
    st_vec_free(&self->children);
    st_vec_free(&self->parts);
    st_buffer_free(&self->text);
    st_member_paths_free(&self->paths);
    st_leaf_search_free(self->leaves);
    st_vec_free(&self->waits);
    st_vec_free(&self->demands);
    st_vec_free(&self->awaited_tasks);
}

static uint32_t thread_with(const struct st_snapshot *self, uint64_t addr)
{
    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        if (st_is_on_stack(&self->stacks[i], addr)) {
            return i;
        }
    }
    return ST_NONE;
}

static void propose_known_roots(struct st_snapshot *self)
{
    const struct st_snapshot_input *input = self->input;
    for (size_t i = 0; i < input->root_count; i++) {
        const struct st_future_id *root = &input->roots[i];
        struct st_rust_type *type = st_rust_type_in(&self->reader.target, root->type);
        if (type) {
            struct st_root_candidate candidate = {.value = {type, root->runtime_addr, ST_VIA_AWAIT},
                                                  .order = root->runtime_addr,
                                                  .thread = thread_with(self, root->runtime_addr),
                                                  .holder = ST_NONE};
            st_vec_add(&self->candidates, candidate);
        }
    }
}

/*
 * What a running future has in hand, it may be building or dropping just now. Only a future that
 * its callees keep on the stack, as a nested block_on does, is a root of its own.
 */
static bool is_in_flux(struct st_snapshot *self, const struct st_root_candidate *candidate)
{
    uint64_t addr = candidate->value.addr;
    const struct st_async_stack *stack =
        candidate->thread == ST_NONE ? NULL : &self->stacks[candidate->thread];
    if (stack && !st_is_on_stack(stack, addr)) {
        return true;
    }
    ST_VEC_EACH (frame, &self->frames) {
        if (frame->node == ST_NONE || !frame->future) {
            continue;
        }
        uint64_t state = self->nodes.items[frame->node].value.addr;
        if (state ? stack && addr - state < frame->future->size
                  : st_same_type(frame->future, candidate->value.type)) {
            return true;
        }
    }
    return false;
}

/* Its work items are followed at once, while its memory is in the processor's cache. */
static void add_root(struct st_snapshot *self, struct st_root_candidate candidate)
{
    uint32_t first = (uint32_t)self->nodes.count;
    st_add_root(self, &candidate, ST_NONE);
    if (candidate.layout) {
        st_queue_task_links(self, &candidate);
    }
    if (candidate.layout && !self->input->wants_frames_only) {
        st_read_task_waits(self, first, candidate.header);
    }
    st_follow_work_items(self);
}

/* A future that tasks share belongs under the one that is polling it. */
static unsigned rank_of(const struct st_root_candidate *candidate)
{
    return candidate->task ? candidate->task != ST_TASK_RUNNING : candidate->proof + 2U;
}

/* Adds the candidates as roots, the surest first, and those that their trees lead to. */
static void add_roots(struct st_snapshot *self, bool takes_late)
{
    for (size_t first = 0; st_snapshot_step(self);) {
        st_follow_work_items(self);
        size_t end = self->candidates.count;
        if (first == end) {
            break;
        }

        st_bind_candidates(self, first, end);
        for (unsigned rank = 0; rank <= LAST_RANK; rank++) {
            for (size_t i = first; i < end; i++) {
                const struct st_root_candidate *candidate = &self->candidates.items[i];
                if (rank_of(candidate) == rank &&
                    (!candidate->is_late || (takes_late && !is_in_flux(self, candidate)))) {
                    if (i + ST_TURNS_AHEAD < end && candidate[ST_TURNS_AHEAD].layout) {
                        const struct st_root_candidate *later = candidate + ST_TURNS_AHEAD;
                        st_prefetch_task(self, later->header, later->layout->size);
                    }
                    add_root(self, *candidate);
                }
            }
        }

        size_t kept = first;
        for (size_t i = first; !takes_late && i < end; i++) {
            if (self->candidates.items[i].is_late) {
                self->candidates.items[kept++] = self->candidates.items[i];
            }
        }
        size_t added = self->candidates.count - end;
        memmove(self->candidates.items + kept, self->candidates.items + end,
                added * sizeof *self->candidates.items);
        self->candidates.count = kept + added;
        first = kept;
    }
}

/* What no candidate has led to is running all the same. */
static void add_running_roots(struct st_snapshot *self)
{
    for (uint32_t i = 0; i < self->frames.count; i++) {
        const struct st_async_frame *frame = &self->frames.items[i];
        if (frame->is_anchor && frame->node == ST_NONE) {
            struct st_root_candidate candidate = {
                .value = {frame->future, frame->addr}, .thread = frame->thread, .holder = ST_NONE};
            st_add_root(self, &candidate, i);
        }
    }
}

static bool has_polled(const struct st_snapshot *self)
{
    ST_VEC_EACH (node, &self->nodes) {
        if (node->state != ST_STATE_UNRESUMED && (node->value.addr || node->frame != ST_NONE)) {
            return true;
        }
    }
    return false;
}

static void explain(struct st_snapshot *self)
{
    st_read_activities(self);
    st_add_thread_roots(self);
    st_read_waits(self);
    st_explain_waits(self);
    st_explain_stalls(self);
}

static void walk(struct st_snapshot *self, const st_u64s *scan_hits)
{
    /* Most hits of the scan are tasks. */
    st_must(st_map_reset(&self->tasks, scan_hits->count));
    st_must(st_map_reset(&self->buckets, scan_hits->count));
    st_must(st_vec_extend(&self->nearby_tasks, (size_t)2 << st_bit_width(scan_hits->count)));
    st_must(st_vec_reserve(&self->nodes, scan_hits->count * USUAL_TASK_NODES) &&
            st_vec_reserve(&self->links, scan_hits->count * USUAL_TASK_NODES) &&
            st_vec_reserve(&self->roots, scan_hits->count));
    st_unwind_threads(self);
    st_propose_scanned_tasks(self, scan_hits);
    propose_known_roots(self);
    st_queue_variables(self);
    add_roots(self, false);
    st_add_parked_root(self);

    /* With a runtime that we know, a box that its tasks do not lead to is most likely stale. */
    if (self->tasks.count == 0) {
        st_propose_scanned_boxes(self, scan_hits);
        add_roots(self, false);
    }
    add_running_roots(self);
    add_roots(self, true);

    if (!has_polled(self)) {
        st_add_physical_stacks(self);
    }
    if (!self->input->wants_frames_only) {
        explain(self);
    }
    st_note_cut_stacks(self);
    if (self->steps_left == 0) {
        st_vec_add(&self->tree->findings,
                   "The tree is not whole: the program's data is too large to follow.");
    }
}

void st_async_snapshot(const struct st_snapshot_input *input, struct st_async_tree *tree)
{
    struct st_snapshot self;
    ST_AUTO_FREE st_u64s scan_hits = {0};
    if (!input->scan_hits) {
        st_async_search(input, &scan_hits);
    }
    begin(&self, input, tree);
    walk(&self, input->scan_hits ? input->scan_hits : &scan_hits);
    st_write_tree(&self);
    st_add_untyped_tasks(&self, input->scan_hits ? input->scan_hits : &scan_hits);
    end(&self);
}
