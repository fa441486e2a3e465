/* From variables and tasks to the futures that they lead to, by types alone. It stops at each. */
#include "tools/async/snapshot/state.h"

#define SMALLEST_TASK 256 /* bytes, but for a few */

void st_add_work_item(struct st_snapshot *self, struct st_work_item item)
{
    if (!(item.value.type->reach & ST_REACHES_ROOT) && !(item.value.how & ST_PART_DYN_FUTURE)) {
        return;
    }
    if (!(item.value.how & ST_PART_ELSEWHERE) ||
        st_set_add(&self->seen, st_value_key(item.value) + (item.value.how & ST_VIA_PIN))) {
        st_vec_add(&self->work, item);
    }
}

static void queue_statics(struct st_snapshot *self, const struct st_rust_module *module)
{
    struct st_rust_index *index = module->index;
    ST_VEC_EACH (variable, &index->statics) {
        if (variable->key >= index->extent.start && variable->key < index->extent.end) {
            struct st_rust_value value = {
                st_rust_classify(st_rust_static_type(index, variable->die)),
                variable->key + module->bias, ST_PART_ELSEWHERE};
            st_add_work_item(self, (struct st_work_item){value, ST_NONE, ST_NONE});
            if (value.type->reach & ST_REACHES_CLAIM) {
                st_vec_add(&self->unowned, value);
            }
        }
    }
}

/* The last item is followed first. Of a value's moved-out copies, the innermost is the real one. */
void st_queue_variables(struct st_snapshot *self)
{
    for (size_t i = 0; i < self->input->rust.module_count; i++) {
        queue_statics(self, &self->input->rust.modules[i]);
    }
    for (uint32_t i = 0; i < self->frames.count; i++) {
        const struct st_async_frame *frame = &self->frames.items[i];
        bool is_in_future = i >= self->stacks[frame->thread].first_anchor;
        for (uint32_t k = 0; k < frame->variable_count; k++) {
            struct st_rust_value value = self->variables.items[frame->first_variable + k].value;
            value.how = ST_VIA_FRAME | (is_in_future ? ST_VIA_FUTURE : 0);
            st_add_work_item(self, (struct st_work_item){value, frame->thread, ST_NONE});
        }
    }
}

/* The state of a running coroutine is out of date, but its frame has its variables. */
void st_queue_node_parts(struct st_snapshot *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->nodes.items[index];
    if (!node->value.type || !node->value.addr || node->fault || node->is_reference) {
        return;
    }
    if (node->value.type->kind != ST_RUST_COROUTINE) {
        struct st_rust_value value = {node->value.type, node->value.addr,
                                      ST_VIA_FUTURE | ST_VIA_OPEN};

        /* The closure of a select! only borrows the branches that are off. */
        bool borrows = st_slice_starts(value.type->name, "PollFn<") && node->parent != ST_NONE &&
                       self->nodes.items[node->parent].state == ST_STATE_SUSPENDED;
        st_add_work_item(self,
                         (struct st_work_item){value, ST_NONE, borrows ? node->parent : ST_NONE});
        return;
    }

    const struct st_rust_variant *variant = node->state == ST_STATE_RUNNING ? NULL : node->variant;
    for (size_t i = 0; variant && i < variant->members.count; i++) {
        const struct st_rust_member *member = &variant->members.items[i];
        struct st_rust_value value = {member->type, node->value.addr + member->offset,
                                      ST_VIA_FUTURE};
        if (!member->is_moved && member != variant->awaitee) {
            st_add_work_item(self, (struct st_work_item){value, ST_NONE, index});
        }
    }
}

/*
 * A variable that was moved out of still looks whole. But a future cannot move once it is pinned,
 * and a collection that the program can still reach owns what it has.
 */
static enum st_proof proof_for(uint32_t how)
{
    if (how & ST_VIA_FUTURE) {
        return ST_PROOF_STARTED;
    }
    if (how & ST_VIA_FRAME) {
        return how & ST_VIA_PIN ? ST_PROOF_SOUND : ST_PROOF_STARTED;
    }
    return how & ST_PART_DYN_FUTURE ? ST_PROOF_NONE : ST_PROOF_STARTED;
}

static void propose(struct st_snapshot *self, struct st_work_item item)
{
    if (st_node_of(self, item.value) == ST_NONE) {
        struct st_root_candidate candidate = {
            .value = {item.value.type, item.value.addr, ST_VIA_AWAIT},
            .order = item.value.addr,
            .thread = item.value.how & ST_VIA_FRAME ? item.thread : ST_NONE,
            .holder = item.holder,
            .proof = (uint8_t)proof_for(item.value.how),
            .is_late = item.value.how & ST_VIA_FUTURE,
        };
        st_vec_add(&self->candidates, candidate);
    }
}

/*
 * Each task links to others, which mostly lie close to it. A table in the order of addresses has
 * those in the processor's cache, as a hash table does not. Its size is a power of two.
 */
static uint64_t *nearby_slot(struct st_snapshot *self, uint64_t header)
{
    return &self->nearby_tasks.items[header / SMALLEST_TASK & (self->nearby_tasks.count - 1)];
}

/* Whether a header is there, of a live task or not. */
bool st_propose_task(struct st_snapshot *self, uint64_t header, bool is_scan_hit)
{
    if (header == 0 || *nearby_slot(self, header) == header || st_map_get(&self->tasks, header)) {
        return header != 0;
    }
    const struct st_task_layout *layout = st_task_layout_at(&self->reader, header);
    if (!layout) {
        return false;
    }

    struct st_rust_task task = {
        .layout = layout,
        .header = header,
        .future = {st_rust_classify(layout->future.type), header + layout->future.offset,
                   ST_VIA_AWAIT},
        .is_scan_hit = is_scan_hit,
    };
    enum st_task_state state = layout->runtime->read_state(&self->reader, &task);
    bool may_guard = layout->runtime->keeps_results && (task.future.type->reach & ST_REACHES_CLAIM);
    if ((state == ST_NOT_A_TASK && !may_guard) ||
        (is_scan_hit && st_malloc_refutes(&self->reader.malloc, header, layout->size))) {
        return true;
    }
    if (state == ST_NOT_A_TASK) {
        st_vec_add(&self->unowned, (struct st_rust_value){task.future.type, task.future.addr});
        return true;
    }

    struct st_root_candidate candidate = {
        .value = task.future,
        .layout = layout,
        .header = header,
        .order = layout->id.type ? st_read_field(&self->reader, header, layout->id) : header,
        .thread = ST_NONE,
        .holder = ST_NONE,
        .task = (uint8_t)state,
        .is_cancelled = task.is_cancelled,
        .is_woken = task.is_woken,
        .lacks_waker = task.lacks_waker,
    };
    st_must(st_map_put(&self->tasks, header, ST_NONE));
    *nearby_slot(self, header) = header;
    st_vec_add(&self->candidates, candidate);
    return true;
}

void st_queue_task_links(struct st_snapshot *self, const struct st_root_candidate *task)
{
    for (size_t i = 0; i < ST_COUNT(task->layout->links); i++) {
        const struct st_rust_field *link = &task->layout->links[i];
        if (link->type) {
            struct st_rust_value value = {st_rust_classify(link->type),
                                          task->header + link->offset};
            st_add_work_item(self, (struct st_work_item){value, ST_NONE, ST_NONE});
        }
    }
}

static void follow_waker(struct st_snapshot *self, struct st_work_item waker)
{
    uint64_t data = st_waker_data(&self->reader, waker.value);
    if (data == 0 || st_propose_task(self, data, false)) {
        return;
    }
    struct st_rust_value woken = st_waker_target(&self->reader, waker.value);
    if (woken.type) {
        st_add_work_item(self, (struct st_work_item){woken, ST_NONE, ST_NONE});
    }
}

static bool is_pointer(const struct st_rust_type *type)
{
    return type->kind >= ST_RUST_POINTER && type->kind <= ST_RUST_DYN;
}

/* What the parts of a value inherit from it. */
static struct st_work_item inherited_from(struct st_work_item item)
{
    const struct st_rust_type *type = item.value.type;
    uint32_t kept = ST_VIA_FUTURE | ST_VIA_FRAME;
    if (type->role >= ST_RUST_VEC || type->kind == ST_RUST_SLICE) {
        kept = ST_VIA_FUTURE;
    }
    if (type->kind == ST_RUST_POINTER || type->kind == ST_RUST_DYN) {
        kept |= type->access == ST_RUST_UNIQUE ? ST_VIA_PIN : 0;
    }
    if (type->role == ST_RUST_COUNTED || (is_pointer(type) && type->access == ST_RUST_SHARED)) {
        item.holder = ST_NONE;
    }
    item.value.how = (item.value.how & kept) | (type->role == ST_RUST_PIN ? ST_VIA_PIN : 0);
    return item;
}

static void follow(struct st_snapshot *self, struct st_work_item item)
{
    const struct st_rust_type *type = item.value.type;
    bool is_future =
        type->is_future || ((item.value.how & ST_PART_DYN_FUTURE) && !is_pointer(type));
    if (is_future && !(item.value.how & ST_VIA_OPEN) && !st_is_scratch(item.value.addr)) {
        propose(self, item);
        return;
    }
    if (type->role == ST_RUST_WAKER) {
        follow_waker(self, item);
        return;
    }
    if (type->kind == ST_RUST_POINTER && type->target &&
        type->target->role == ST_RUST_TASK_HEADER) {
        st_propose_task(self,
                        st_cached_peek(&self->reader.memory, item.value.addr, (unsigned)type->size),
                        false);
        return;
    }

    struct st_work_item part = inherited_from(item);
    uint32_t how = part.value.how;
    self->parts.count = 0;
    st_snapshot_parts(self, item.value, ST_REACHES_ROOT);
    for (size_t i = self->parts.count; i-- > 0;) {
        part.value = self->parts.items[i];
        part.value.how |= how;
        st_add_work_item(self, part);
    }
}

void st_follow_work_items(struct st_snapshot *self)
{
    while (self->work.count > 0 && st_snapshot_step(self)) {
        follow(self, self->work.items[--self->work.count]);
    }
}
