#include "tools/async/guest/reparent.h"

#include "base/sort.h"

struct job {
    const struct st_async_tree *tree;
    const st_adoptions *adoptions;
    struct st_map by_place; /* an adoption's index plus one */
    struct st_dict parents; /* by ST_FUTURE_KEY: a node's index plus one */
    st_u64s moves;          /* st_sort_item(where the parent's subtree ends, a root) */
};

static const struct st_adoption *adoption_of(const struct job *job, size_t root)
{
    uint64_t number = st_map_get(&job->by_place, (uintptr_t)job->tree->nodes.items[root].place);
    return number ? &job->adoptions->items[number - 1] : NULL;
}

/* The index plus one of the node that a root moves under, or 0. */
static size_t parent_of(const struct job *job, size_t root)
{
    const struct st_adoption *adoption = adoption_of(job, root);
    return adoption ? st_dict_get(&job->parents,
                                  ST_FUTURE_KEY(adoption->parent_type, adoption->parent_addr))
                    : 0;
}

/* Live nodes come before finished ones that had their address, so the first one counts. */
static bool index_nodes(struct job *job)
{
    const struct st_async_tree *tree = job->tree;
    bool ok = true;
    for (size_t i = 0; ok && i < job->adoptions->count; i++) {
        ok = st_map_put(&job->by_place, (uintptr_t)job->adoptions->items[i].place, i + 1);
    }
    for (size_t i = 0; ok && i < tree->nodes.count; i++) {
        const struct st_async_node *node = &tree->nodes.items[i];
        if (node->depth == 0 && adoption_of(job, i)) {
            i = st_async_subtree_end(tree, i) - 1;
        } else if (node->type && node->runtime_addr) {
            struct st_key key = ST_FUTURE_KEY(node->type, node->runtime_addr);
            ok = st_dict_get(&job->parents, key) || st_dict_put(&job->parents, key, i + 1);
        }
    }
    return ok;
}

/* Where the subtrees of two parents end together, the inner one goes first. */
static bool list_moves(struct job *job)
{
    const struct st_async_tree *tree = job->tree;
    st_u64s spare = {0};
    bool ok = true;
    for (size_t root = 0; ok && root < tree->nodes.count; root = st_async_subtree_end(tree, root)) {
        size_t parent = parent_of(job, root);
        ok = !parent || st_vec_push(&job->moves, st_sort_item(~(uint32_t)parent, (uint32_t)root));
    }
    ok = ok && st_sort_items(&job->moves, &spare);
    ST_VEC_EACH (move, &job->moves) {
        size_t end = st_async_subtree_end(tree, ~st_sort_key(*move) - 1);
        *move = st_sort_item((uint32_t)end, st_sort_payload(*move));
    }
    ok = ok && st_sort_items(&job->moves, &spare);
    st_vec_free(&spare);
    return ok;
}

static struct st_async_node *put_moved(const struct job *job, size_t root,
                                       struct st_async_node *out)
{
    const struct st_async_node *nodes = job->tree->nodes.items;
    uint32_t depth = nodes[parent_of(job, root) - 1].depth + 1;
    for (size_t i = root, end = st_async_subtree_end(job->tree, root); i < end; i++, out++) {
        *out = nodes[i];
        out->depth += depth;
        out->edge = i == root ? ST_EDGE_CALL : out->edge;
    }
    return out;
}

static void put_all(const struct job *job, struct st_async_node *out)
{
    const struct st_async_tree *tree = job->tree;
    size_t next_move = 0;
    for (size_t i = 0; i < tree->nodes.count;) {
        if (tree->nodes.items[i].depth == 0 && parent_of(job, i)) {
            i = st_async_subtree_end(tree, i);
            continue;
        }
        *out++ = tree->nodes.items[i++];
        for (; next_move < job->moves.count && st_sort_key(job->moves.items[next_move]) == i;
             next_move++) {
            out = put_moved(job, st_sort_payload(job->moves.items[next_move]), out);
        }
    }
}

bool st_reparent(struct st_async_tree *tree, const st_adoptions *adoptions)
{
    struct job job = {tree, adoptions};
    bool ok = adoptions->count == 0 || (index_nodes(&job) && list_moves(&job));
    if (ok && job.moves.count > 0) {
        struct st_async_node *nodes = malloc(tree->nodes.count * sizeof *nodes);
        ok = nodes != NULL;
        if (ok) {
            put_all(&job, nodes);
            memcpy(tree->nodes.items, nodes, tree->nodes.count * sizeof *nodes);
        }
        free(nodes);
    }
    st_map_free(&job.by_place);
    st_dict_free(&job.parents);
    st_vec_free(&job.moves);
    return ok;
}
