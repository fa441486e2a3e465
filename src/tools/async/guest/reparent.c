#include "tools/async/guest/reparent.h"

#include "base/must.h"

/* Processes share addresses, so it takes the place of its root to tell a future of the user. */
#define NODE_KEY(future, within)                                                                   \
    ST_KEY(st_slice_of((future)->type), st_key_of((future)->runtime_addr), st_key_of(within))

struct reparenting {
    const struct st_async_tree *tree;
    struct st_map by_place; /* the struct st_new_parent of a root */
    struct st_dict nodes;   /* by NODE_KEY: the index plus one of a node that stays */
    uint32_t *first_moved;  /* per node: the first root that moves under it, plus one */
    uint32_t *next_moved;   /* per root: likewise the next with the same parent */
    struct st_async_node *out;
};

static const struct st_new_parent *wanted_parent(const struct reparenting *self, size_t node)
{
    const struct st_async_node *root = &self->tree->nodes.items[node];
    return root->depth == 0 ? st_map_get_pointer(&self->by_place, (uintptr_t)root->place) : NULL;
}

/* The index plus one of the node that this one moves under, or 0. */
static size_t parent_of(const struct reparenting *self, size_t node)
{
    const struct st_new_parent *parent = wanted_parent(self, node);
    return parent ? st_dict_get(&self->nodes, NODE_KEY(&parent->future, parent->within)) : 0;
}

static void add_node(struct reparenting *self, size_t index, const char *within)
{
    const struct st_async_node *node = &self->tree->nodes.items[index];
    if (!st_dict_get(&self->nodes, NODE_KEY(node, within))) {
        st_must(st_dict_put(&self->nodes, NODE_KEY(node, within), index + 1));
    }
}

/* Live nodes come before finished ones that had their address, so the first one counts. */
static void link_roots(struct reparenting *self)
{
    const struct st_async_tree *tree = self->tree;
    const char *place = NULL;
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct st_async_node *node = &tree->nodes.items[i];
        place = node->depth == 0 ? node->place : place;
        if (wanted_parent(self, i)) {
            i = st_async_subtree_end(tree, i) - 1;
        } else if (node->type && node->runtime_addr) {
            add_node(self, i, NULL);
            add_node(self, i, place);
        }
    }
    for (size_t i = tree->nodes.count; i-- > 0;) {
        size_t parent = parent_of(self, i);
        if (parent) {
            self->next_moved[i] = self->first_moved[parent - 1];
            self->first_moved[parent - 1] = (uint32_t)i + 1;
        }
    }
}

static void put_moved(struct reparenting *self, size_t parent)
{
    const struct st_async_node *nodes = self->tree->nodes.items;
    for (size_t root = self->first_moved[parent]; root; root = self->next_moved[root - 1]) {
        size_t end = st_async_subtree_end(self->tree, root - 1);
        for (size_t i = root - 1; i < end; i++, self->out++) {
            *self->out = nodes[i];
            self->out->depth += nodes[parent].depth + 1;
            self->out->edge = i == root - 1 ? ST_EDGE_CALL : nodes[i].edge;
        }
    }
}

static void put_all(struct reparenting *self)
{
    const struct st_async_tree *tree = self->tree;
    ST_AUTO_FREE st_u64s open = {0}; /* per depth: the node whose subtree is being copied */
    for (size_t i = 0; i <= tree->nodes.count; i++) {
        bool is_end = i == tree->nodes.count;
        while (open.count > (is_end ? 0 : tree->nodes.items[i].depth)) {
            put_moved(self, open.items[--open.count]);
        }
        if (!is_end && parent_of(self, i)) {
            i = st_async_subtree_end(tree, i) - 1;
        } else if (!is_end) {
            *self->out++ = tree->nodes.items[i];
            st_vec_add(&open, i);
        }
    }
}

void st_reparent(struct st_async_tree *tree, const st_new_parents *parents)
{
    size_t count = tree->nodes.count;
    if (parents->count == 0 || count == 0) {
        return;
    }
    struct st_async_node *nodes = st_xnew_array(struct st_async_node, count);
    struct reparenting self = {
        .tree = tree,
        .first_moved = st_xnew_array(uint32_t, count),
        .next_moved = st_xnew_array(uint32_t, count),
        .out = nodes,
    };
    ST_VEC_EACH (parent, parents) {
        st_must(st_map_put(&self.by_place, (uintptr_t)parent->place, (uintptr_t)parent));
    }
    link_roots(&self);
    put_all(&self);
    memcpy(tree->nodes.items, nodes, count * sizeof *nodes);

    free(nodes);
    free(self.first_moved);
    free(self.next_moved);
    st_map_free(&self.by_place);
    st_dict_free(&self.nodes);
}
