#include "profile_data/call_tree.h"

#include "base/sort.h"

/* Node 0 is above the roots. It is no node's child, so in a link 0 means none. */
struct call_node {
    uint64_t total;
    uint64_t self;
    uint64_t base_total;
    uint64_t base_self;
    uint32_t label;
    uint32_t parent;
    uint32_t child; /* the first: as added, and later as sorted */
    uint32_t sibling;
};

/* Where a call of the profile was last put. */
struct placed_call {
    uint32_t root; /* the node of its command or thread, plus one */
    uint32_t node;
};

struct call_tree_builder {
    const struct st_profile *profile;
    const struct st_labels *labels;
    struct placed_call *placed; /* by call */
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
    if (label == ST_PROFILE_NONE) {
        return parent;
    }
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

/* It goes outwards only as far as a call that has its node already. */
static uint32_t node_of_call(struct call_tree_builder *builder, uint32_t root, uint32_t call)
{
    const struct st_profile_call *calls = builder->profile->calls.items;
    const struct st_labels *labels = builder->labels;
    builder->path.count = 0;
    for (; call && builder->placed[call].root != root + 1; call = calls[call].caller) {
        st_vec_add(&builder->path, call);
    }

    uint32_t node = call ? builder->placed[call].node : root;
    for (size_t i = builder->path.count; i-- > 0;) {
        call = builder->path.items[i];
        const uint32_t *start = &labels->starts.items[calls[call].location];
        for (uint32_t frame = start[1]; frame-- > start[0];) {
            node = descend(builder, node, labels->frames.items[frame]);
        }
        builder->placed[call] = (struct placed_call){root + 1, node};
    }
    return node;
}

static void add_stack(struct call_tree_builder *builder, const struct st_profile_stack *stack)
{
    const struct st_labels *labels = builder->labels;
    uint32_t node = descend(builder, 0, labels->commands.items[stack->thread]);
    node = descend(builder, node, labels->threads.items[stack->thread]);
    node = stack->call ? node_of_call(builder, node, stack->call)
                       : descend(builder, node, labels->unknown);
    node = descend(builder, node, labels->states[stack->state]);

    builder->nodes.items[node].self += stack->count;
    builder->nodes.items[node].base_self += stack->is_base ? stack->count : 0;
}

/* A node's index is above its parent's. */
static void add_up(struct call_node *nodes, size_t count)
{
    for (struct call_node *node = nodes + count - 1; node > nodes; node--) {
        node->total += node->self;
        node->base_total += node->base_self;
        nodes[node->parent].total += node->total;
        nodes[node->parent].base_total += node->base_total;
    }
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
        *calls++ = (struct st_tree_call){
            .total = nodes[node].total,
            .self = nodes[node].self,
            .base_total = nodes[node].base_total,
            .base_self = nodes[node].base_self,
            .start = start,
            .label = nodes[node].label,
            .depth = depth,
        };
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
    struct st_labels *labels = &tree->labels;
    struct call_tree_builder builder = {
        .profile = profile,
        .labels = labels,
        .placed = st_xnew_array(struct placed_call, profile->calls.count),
    };
    st_labels_build(labels, profile, spell);
    st_vec_add(&builder.nodes, (struct call_node){0});
    ST_VEC_EACH (stack, &profile->stacks) {
        if (stack->count > 0) {
            add_stack(&builder, stack);
        }
    }
    add_up(builder.nodes.items, builder.nodes.count);
    free(builder.placed);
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
