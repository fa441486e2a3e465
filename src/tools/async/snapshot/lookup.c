/* The questions that the later steps ask of the finished trees. */
#include <inttypes.h>

#include "rust/names.h"
#include "tools/async/snapshot/state.h"

/* A parent mostly comes before its children, so each takes a step or two. */
static void index_roots(struct st_snapshot *self)
{
    free(self->root_indexes);
    uint32_t *indexes = st_xnew_array(uint32_t, self->nodes.count);
    for (uint32_t i = 0; i < self->roots.count; i++) {
        uint32_t node = self->roots.items[i].node;
        indexes[node] = self->nodes.items[node].parent == ST_NONE ? i + 1 : 0;
    }
    for (uint32_t i = 0; i < self->nodes.count; i++) {
        uint32_t known = i;
        while (!indexes[known]) {
            known = self->nodes.items[known].parent;
        }
        for (uint32_t at = i; at != known; at = self->nodes.items[at].parent) {
            indexes[at] = indexes[known];
        }
    }
    self->root_indexes = indexes;
}

struct st_snapshot_root *st_root_above(struct st_snapshot *self, uint32_t node)
{
    if (!self->root_indexes) {
        index_roots(self);
    }
    return &self->roots.items[self->root_indexes[node] - 1];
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
    const struct st_snapshot_root *root = st_root_above(self, index);
    uint64_t id = root->layout ? st_read_field(&self->reader, root->header, root->layout->id) : 0;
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
