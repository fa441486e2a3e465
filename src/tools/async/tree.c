#include "tools/async/tree.h"

void st_async_tree_init(struct st_async_tree *tree)
{
    *tree = (struct st_async_tree){0};
    st_arena_init(&tree->arena);
}

void st_async_tree_free(struct st_async_tree *tree)
{
    st_vec_free(&tree->nodes);
    st_vec_free(&tree->findings);
    st_arena_free(&tree->arena);
}

const char *st_async_tree_take(struct st_async_tree *tree, struct st_buffer *content)
{
    st_must(!content->failed);
    const char *kept = st_arena_string(&tree->arena, st_buffer_slice(content));
    st_buffer_clear(content);
    return kept;
}

void st_async_put_duration(struct st_buffer *out, uint64_t ns)
{
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    double value = (double)ns;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < ST_COUNT(units); unit++) {
        value /= 1000;
    }
    st_put_format(out, "%.*f %s", unit > 0 && value < 9.95, value, units[unit]);
}

size_t st_async_subtree_end(const struct st_async_tree *tree, size_t node)
{
    size_t end = node + 1;
    while (end < tree->nodes.count &&
           tree->nodes.items[end].depth > tree->nodes.items[node].depth) {
        end++;
    }
    return end;
}
