/* The questions that the later steps ask of the finished trees. */
#include <inttypes.h>

#include "base/sort.h"
#include "rust/names.h"
#include "tools/async/snapshot/state.h"

/* Roots are in the order of their nodes until the tree is written. */
struct st_snapshot_root *st_root_above(struct st_snapshot *self, uint32_t node)
{
    while (self->nodes.items[node].parent != ST_NONE) {
        node = self->nodes.items[node].parent;
        st_snapshot_step(self);
    }
    const struct st_snapshot_root *roots = self->roots.items;
    return &self->roots.items[ST_PARTITION_POINT(i, self->roots.count, roots[i].node < node)];
}

uint32_t st_node_of_task(const struct st_snapshot *self, uint64_t header)
{
    uint64_t known = st_map_get(&self->tasks, header);
    return known == 0 || known == ST_NONE ? ST_NONE : (uint32_t)known - 1;
}

static bool is_users(const struct st_snapshot *self, const struct st_snapshot_node *node)
{
    return node->value.type ? !st_rust_is_library_future(node->value.type)
                            : self->frames.items[node->frame].is_users;
}

const char *st_future_name(struct st_snapshot *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->nodes.items[index];
    while (node->parent != ST_NONE && !is_users(self, node) && st_snapshot_step(self)) {
        node = &self->nodes.items[node->parent];
    }
    uint64_t id = st_root_above(self, index)->task_id;
    if (node->value.type && id && !is_users(self, node)) {
        return st_async_tree_format(self->tree, "task %" PRIu64, id);
    }
    if (node->value.type) {
        return st_rust_type_label(node->value.type);
    }
    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    st_rust_put_plain(&name, st_slice_of(self->frames.items[node->frame].name ?: "??"));
    return st_async_tree_take(self->tree, &name);
}

const char *st_thread_name(const struct st_snapshot *self, uint32_t thread)
{
    return self->input->threads[thread].place ?: "a thread";
}
