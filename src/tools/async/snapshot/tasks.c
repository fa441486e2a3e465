/* Tasks as candidates for roots, and the wakers and handles that refer to them. */
#include <inttypes.h>

#include "tools/async/snapshot/state.h"

/* Whether a header is there, of a live task or not. */
bool st_propose_task(struct st_snapshot *self, uint64_t header, bool is_scan_hit)
{
    if (header == 0 || st_map_get(&self->tasks, header)) {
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
    bool may_guard = layout->runtime->keeps_results && (task.future.type->reach & ST_REACHES_GUARD);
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
    };
    st_must(st_map_put(&self->tasks, header, ST_NONE));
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

void st_follow_waker(struct st_snapshot *self, struct st_work_item waker)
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

void st_note_task_handles(struct st_snapshot *self)
{
    ST_VEC_EACH (node, &self->nodes) {
        struct st_rust_type *type = node->value.type;
        if (!type || type->role != ST_RUST_TASK_HANDLE || !node->value.addr) {
            continue;
        }
        uint64_t header =
            st_read_field(&self->reader, node->value.addr, (struct st_rust_field){type});
        uint64_t task = st_map_get(&self->tasks, header);
        if (task != 0 && task != ST_NONE) {
            struct st_rust_value awaited = self->nodes.items[task - 1].value;
            node->note = st_async_tree_format(self->tree, "waits for the task %s at 0x%" PRIx64,
                                              st_rust_type_label(awaited.type), awaited.addr);
        }
    }
}
