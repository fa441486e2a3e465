#include "profile_data/call_tree.h"

#include "base/sort.h"

/* Node 0 is above the roots. It is no node's child, so in a link 0 means none. */
struct call_node {
    uint64_t total;
    uint64_t self;
    uint32_t label;
    uint32_t parent;
    uint32_t child; /* the first: as added, and later as sorted */
    uint32_t sibling;
};

struct call_tree_builder {
    ST_VEC(struct call_node) nodes;
    struct st_map later_children; /* by parent and label; an only child needs no entry */
    st_u32s path;
};

static uint64_t child_key(uint32_t parent, uint32_t label)
{
    return (uint64_t)label << 32 | (uint32_t)(parent * 0x9e3779b1U);
}

/* The child that has the label, which is added if need be. */
static uint32_t descend(struct call_tree_builder *builder, uint32_t parent, uint32_t label)
{
    uint32_t first = builder->nodes.items[parent].child;
    if (first && builder->nodes.items[first].label == label) {
        return first;
    }
    uint64_t key = child_key(parent, label);
    uint32_t child = first ? (uint32_t)st_map_get(&builder->later_children, key) : 0;
    if (child) {
        return child;
    }

    child = (uint32_t)builder->nodes.count;
    st_must(child < UINT32_MAX);
    st_vec_add(&builder->nodes, (struct call_node){.label = label, .parent = parent});
    if (first) {
        st_must(st_map_put(&builder->later_children, key, child));
    } else {
        builder->nodes.items[parent].child = child;
    }
    return child;
}

static void add_stack(struct call_tree_builder *builder, const struct st_labels *labels,
                      const struct st_profile_stack *stack, uint32_t command)
{
    st_labels_of_stack(labels, stack, &builder->path);
    if (command != ST_PROFILE_NONE) {
        st_vec_add(&builder->path, command);
    }

    uint32_t node = 0;
    for (size_t i = builder->path.count; i-- > 0;) {
        node = descend(builder, node, builder->path.items[i]);
        builder->nodes.items[node].total += stack->count;
    }
    builder->nodes.items[node].self += stack->count;
}

static int compare_labels(const void *a, const void *b, void *labels)
{
    return strcmp(st_label_text(labels, *(const uint32_t *)a).text,
                  st_label_text(labels, *(const uint32_t *)b).text);
}

/* Links each node's children in the order of their labels, with one sort for the whole tree. */
static void link_children(struct call_tree_builder *builder, const struct st_labels *labels)
{
    struct call_node *nodes = builder->nodes.items;
    ST_AUTO_FREE st_u32s order = {0};
    ST_AUTO_FREE st_u64s items = {0};
    ST_AUTO_FREE st_u64s spare = {0};
    for (uint32_t label = 0; label < st_label_count(labels); label++) {
        st_vec_add(&order, label);
    }
    if (order.count > 1) {
        qsort_r(order.items, order.count, sizeof *order.items, compare_labels, (void *)labels);
    }

    ST_AUTO_FREE uint32_t *ranks = st_xnew_array(uint32_t, order.count);
    for (uint32_t rank = 0; rank < order.count; rank++) {
        ranks[order.items[rank]] = rank;
    }
    for (uint32_t node = 1; node < builder->nodes.count; node++) {
        st_vec_add(&items, st_sort_item(ranks[nodes[node].label], node));
        nodes[nodes[node].parent].child = 0;
    }

    st_must(st_sort_items(&items, &spare));
    for (size_t i = items.count; i-- > 0;) {
        uint32_t node = st_sort_payload(items.items[i]);
        nodes[node].sibling = nodes[nodes[node].parent].child;
        nodes[nodes[node].parent].child = node;
    }
}

/* A call's own counts lie to the right of its callees'. */
static void flatten(const struct call_node *nodes, struct st_tree_call *calls)
{
    uint64_t start = 0;
    uint32_t depth = 0;
    for (uint32_t node = nodes[0].child; node;) {
        *calls++ = (struct st_tree_call){nodes[node].total, nodes[node].self, start,
                                         nodes[node].label, depth};
        if (nodes[node].child) {
            node = nodes[node].child;
            depth++;
            continue;
        }

        for (; node && !nodes[node].sibling; node = nodes[node].parent) {
            start += nodes[node].self;
            depth--;
        }
        start += nodes[node].self;
        node = nodes[node].sibling;
    }
}

void st_call_tree_build(struct st_call_tree *tree, const struct st_profile *profile,
                        st_label_speller *spell)
{
    *tree = (struct st_call_tree){0};
    struct call_tree_builder builder = {0};
    struct st_labels *labels = &tree->labels;
    st_labels_build(labels, profile, spell);
    st_vec_add(&builder.nodes, (struct call_node){0});
    for (size_t i = 0; i < profile->stacks.count; i++) {
        if (profile->stacks.items[i].count > 0) {
            add_stack(&builder, labels, &profile->stacks.items[i], labels->commands.items[i]);
        }
    }
    st_map_free(&builder.later_children);
    st_vec_free(&builder.path);

    link_children(&builder, labels);
    st_must(st_vec_resize(&tree->calls, builder.nodes.count - 1));
    flatten(builder.nodes.items, tree->calls.items);
    st_vec_free(&builder.nodes);
}

void st_call_tree_free(struct st_call_tree *tree)
{
    st_labels_free(&tree->labels);
    st_vec_free(&tree->calls);
}
