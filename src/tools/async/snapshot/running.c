/*
 * Joining the threads' stacks with the futures in memory.
 *
 * A coroutine writes its state only when it suspends, so the stack tells where a running one is.
 * Optimized code often does not tell which instance a frame polls; then types and registers do.
 */
#include "tools/async/snapshot/state.h"

#define LARGEST_FRAME (64 * ST_KIB) /* that is searched for a pointer */
#define MOST_TOPS 64

/* How sure it is that a frame polls a certain future of its type. */
enum confidence {
    UNLIKELY,
    POSSIBLE,
    IN_SLOT,
    IN_REGISTER,
    DECLARED
};

static enum confidence confidence_in(struct st_snapshot *self, const struct st_async_frame *frame,
                                     struct st_rust_value future, uint64_t header)
{
    if (frame->addr) {
        return frame->addr == future.addr ? DECLARED : UNLIKELY;
    }
    const struct st_arch *arch = self->input->unwind.arch;
    const struct st_frame *machine = &self->machine_frames.items[frame->machine_frame].frame;
    uint64_t start = header ? header : future.addr;
    uint64_t size = future.addr - start + st_max(future.type->size, 1);
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        if (st_register_is_known(&machine->registers, i) &&
            machine->registers.values[i] - start < size) {
            return IN_REGISTER;
        }
    }

    unsigned word = future.type->index->word_size;
    uint64_t sp = arch ? machine->registers.values[arch->sp] : UINT64_MAX;
    for (uint64_t at = sp; at < machine->cfa && at - sp < LARGEST_FRAME; at += word) {
        if (st_cached_peek(&self->reader.memory, at, word) - start < size) {
            return IN_SLOT;
        }
    }
    return POSSIBLE;
}

/* The best of several, unless it has an equal. */
struct best_match {
    enum confidence best;
    bool is_tied;
    size_t count;
    size_t winner;
    uint64_t addr;
};

static void consider(struct best_match *match, enum confidence confidence, size_t index,
                     uint64_t addr)
{
    if (match->count > 0 && addr == match->addr) {
        match->best = confidence > match->best ? confidence : match->best;
        return;
    }
    if (match->count++ == 0 || confidence > match->best) {
        *match = (struct best_match){
            .best = confidence, .count = match->count, .winner = index, .addr = addr};
    } else {
        match->is_tied |= confidence == match->best;
    }
}

/* Leaves in self->children the outermost anchors of a candidate: what a stack would show first. */
static void list_tops(struct st_snapshot *self, struct st_rust_value value)
{
    self->children.count = 0;
    st_list_futures(self, value, ST_NONE);
    for (size_t i = 0; i < st_min(self->children.count, MOST_TOPS); i++) {
        struct st_pending_child top = self->children.items[i];
        if (!top.fault && top.value.type->kind != ST_RUST_COROUTINE &&
            st_rust_is_library_future(top.value.type)) {
            top.value.how = ST_VIA_OPEN;
            st_list_futures(self, top.value, ST_NONE);
        }
    }
}

static enum confidence confidence_in_top(struct st_snapshot *self, uint32_t index,
                                         const struct st_root_candidate *candidate,
                                         struct st_rust_value top)
{
    const struct st_async_frame *frame = &self->frames.items[index];
    const struct st_async_stack *stack = &self->stacks[frame->thread];
    enum confidence confidence = confidence_in(self, frame, top, candidate->header);
    if (confidence == DECLARED || candidate->task == ST_TASK_RUNNING) {
        return confidence;
    }

    /* Code reaches its own stack and statics with no pointer. Any other must be seen. */
    bool needs_pointer =
        !st_is_on_stack(stack, top.addr) && !st_module_holding(&self->reader.target, top.addr);
    return index != stack->first_anchor || (confidence == POSSIBLE && needs_pointer) ? UNLIKELY
                                                                                     : confidence;
}

static void bind_frame(struct st_snapshot *self, uint32_t index, size_t first, size_t end)
{
    struct st_async_frame *frame = &self->frames.items[index];
    struct best_match match = {0};
    for (size_t i = first; i < end && st_snapshot_step(self); i++) {
        const struct st_root_candidate *candidate = &self->candidates.items[i];
        if (candidate->task == ST_TASK_IDLE || candidate->is_late) {
            continue;
        }
        list_tops(self, candidate->value);
        ST_VEC_EACH (top, &self->children) {
            if (top->fault || !st_same_type(top->value.type, frame->future)) {
                continue;
            }
            uint64_t taken = st_map_get(&self->running, st_value_key(top->value));
            enum confidence confidence = confidence_in_top(self, index, candidate, top->value);
            if (confidence != UNLIKELY && (!taken || taken == index + 1)) {
                consider(&match, confidence, i, top->value.addr);
            }
        }
    }

    if (match.count > 0 && !match.is_tied) {
        frame->addr = match.addr;
        frame->is_task = self->candidates.items[match.winner].task != ST_NOT_A_TASK;
        uint64_t key = st_value_key((struct st_rust_value){frame->future, frame->addr});
        st_must(st_map_put(&self->running, key, index + 1));
    }
}

/* Finds the frames that poll the candidates from `first` to `end`. */
void st_bind_candidates(struct st_snapshot *self, size_t first, size_t end)
{
    for (uint32_t i = 0; i < self->frames.count; i++) {
        const struct st_async_frame *frame = &self->frames.items[i];
        if (frame->is_anchor && frame->node == ST_NONE && !frame->is_task) {
            bind_frame(self, i, first, end);
        }
    }
}

/* The end of the frames that may poll a child of the future in this frame. */
static uint32_t end_of_callees(const struct st_snapshot *self, uint32_t index)
{
    const struct st_async_frame *frame = &self->frames.items[index];
    return (uint32_t)st_min(frame->next_anchor + 1ULL, self->stacks[frame->thread].end);
}

/* Of polls with equal code the optimizer keeps one, and the others' types then have none. */
static bool may_be_merged(const struct st_async_frame *frame, const struct st_rust_type *awaited)
{
    return frame->level == 0 && frame->future->kind != ST_RUST_COROUTINE && !awaited->is_future &&
           awaited->size == frame->future->size;
}

static bool match_frame(struct st_snapshot *self, size_t first, uint32_t index, bool is_direct)
{
    const struct st_async_frame *frame = &self->frames.items[index];
    struct best_match match = {0};
    for (size_t i = first; i < self->children.count; i++) {
        const struct st_pending_child *child = &self->children.items[i];
        if (!child->fault && (st_same_type(child->value.type, frame->future) ||
                              (is_direct && may_be_merged(frame, child->value.type)))) {
            consider(&match, confidence_in(self, frame, child->value, 0), i, child->value.addr);
        }
    }

    /* At a function's entry, a debug build has not yet stored the pointer where it says. */
    bool is_refuted = match.best == UNLIKELY && (match.count > 1 || !is_direct);
    if (match.count == 0 || match.is_tied || is_refuted) {
        return false;
    }
    self->children.items[match.winner].frame = index;
    return true;
}

/* Of the children from `first` on, finds the one that is running below the frame `above`. */
void st_match_children(struct st_snapshot *self, size_t first, uint32_t above)
{
    if (above == ST_NONE || first == self->children.count) {
        return;
    }
    bool is_direct = self->frames.items[above].node == self->children.items[first].parent;
    for (uint32_t i = above + 1; i < end_of_callees(self, above); i++) {
        const struct st_async_frame *frame = &self->frames.items[i];
        if (frame->future && frame->node == ST_NONE && !frame->is_task) {
            if (match_frame(self, first, i, is_direct)) {
                return;
            }
            is_direct = false;
        }
    }

    /* A tail call leaves no frame, so the running one may yet be further down. */
    for (size_t i = first; i < self->children.count; i++) {
        self->children.items[i].above = above;
    }
}

/* What a running coroutine awaits is valid only while it is at the line of that .await. */
void st_list_running_children(struct st_snapshot *self, uint32_t index)
{
    const struct st_snapshot_node node = self->nodes.items[index];
    const struct st_rust_type *type = node.value.type;
    uint32_t line = self->frames.items[node.frame].line;
    size_t first = self->children.count;
    for (size_t i = ST_COROUTINE_SUSPENDED; i < type->variant_count; i++) {
        const struct st_rust_member *awaitee = type->variants[i].awaitee;
        bool has_line = line != 0 && !type->variants[i].is_in_macro;
        if (!awaitee || (has_line && type->variants[i].place.line != line)) {
            continue;
        }
        struct st_rust_value value = {awaitee->type, node.value.addr + awaitee->offset,
                                      ST_VIA_AWAIT};
        st_list_futures(self, value, index);
        st_match_children(self, first, node.frame);
        for (size_t k = first; k < self->children.count; k++) {
            if (self->children.items[k].frame != ST_NONE) {
                self->nodes.items[index].variant = &type->variants[i];
                return;
            }
        }
        self->children.count = first;
    }
}

/* Hangs frames under one another: the user's, and the library function that the last one is in. */
static uint32_t add_calls(struct st_snapshot *self, uint32_t parent, uint32_t first, uint32_t end)
{
    uint32_t library = first;
    for (uint32_t i = first; i < end; i++) {
        library = self->frames.items[i].is_users ? i + 1 : library;
    }
    bool is_innermost = first < end && end == self->stacks[self->frames.items[first].thread].end;
    bool shows_all = parent == ST_NONE && library == first;

    for (uint32_t i = first; i < end; i++) {
        const struct st_async_frame *frame = &self->frames.items[i];
        if (shows_all || frame->is_users || (is_innermost && i == library)) {
            struct st_snapshot_node node = {.parent = parent,
                                            .frame = i,
                                            .state = ST_STATE_RUNNING,
                                            .edge =
                                                parent == ST_NONE ? ST_EDGE_NONE : ST_EDGE_CALL};
            parent = st_add_node(self, node);
        }
    }
    return parent;
}

/* Adds what a running future calls, unless its memory has already led there. */
void st_continue_running(struct st_snapshot *self, uint32_t index)
{
    const struct st_snapshot_node node = self->nodes.items[index];
    if (!node.value.type || node.frame == ST_NONE) {
        return;
    }
    uint32_t end = end_of_callees(self, node.frame);
    uint32_t next = end;
    for (uint32_t i = end; --i > node.frame;) {
        const struct st_async_frame *frame = &self->frames.items[i];
        if (frame->node != ST_NONE || frame->is_task) {
            return;
        }
        next = frame->future ? i : next;
    }

    uint32_t parent = add_calls(self, index, node.frame + 1, next);
    if (next < end) {
        const struct st_async_frame *frame = &self->frames.items[next];
        struct st_pending_child child = {
            .value = {frame->future, frame->addr},
            .parent = parent,
            .frame = next,
            .above = ST_NONE,
            .edge = parent == index ? ST_EDGE_AWAIT : ST_EDGE_CALL,
        };
        st_vec_add(&self->children, child);
    }
}

static bool runs_user_code(const struct st_snapshot *self, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        if (self->frames.items[i].is_users) {
            return true;
        }
    }
    return false;
}

void st_add_stack_root(struct st_snapshot *self, uint32_t thread, uint32_t first_frame)
{
    struct st_snapshot_root root = {(uint32_t)self->nodes.count, thread};
    if (add_calls(self, ST_NONE, first_frame, self->stacks[thread].end) != ST_NONE) {
        st_vec_add(&self->roots, root);
    }
}

/* Threads with none of the user's code, such as idle workers, show only if there are no others. */
void st_add_physical_stacks(struct st_snapshot *self)
{
    st_name_frames(self, 0, (uint32_t)self->frames.count);
    bool shows_all = !runs_user_code(self, 0, (uint32_t)self->frames.count);
    for (uint32_t thread = 0; thread < self->input->thread_count; thread++) {
        const struct st_async_stack *stack = &self->stacks[thread];
        if (shows_all || runs_user_code(self, stack->first, stack->end)) {
            st_add_stack_root(self, thread, stack->first);
        }
    }
}
