#include "tools/async/output/rows.h"

#include "base/dict.h"
#include "tools/async/output/labels.h"

#define NO_ROW UINT32_MAX
#define RECENT_NODES 256

struct recent_shape {
    const struct st_async_node *node;
    uint32_t flags;
    uint32_t shape;
};

struct subtree {
    uint32_t shape; /* a number that equal ones share, whatever the order of their children */
    uint32_t child_count;
    uint32_t row;
    bool has_details;
};

struct row_grouping {
    const struct st_async_tree *tree;
    const struct st_outline_entry *entries;
    ST_VEC(struct subtree) subtrees; /* by entry */
    st_u32s parents;                 /* by entry */
    st_u32s firsts;                  /* by row: the entry of its first member */
    st_u32s shapes;                  /* a stack of those whose parents are still to come */
    struct st_map text_numbers;      /* by address; most nodes share their texts */
    struct st_dict texts;            /* the same by content */
    struct st_map pairs;
    uint32_t last_number;
    struct recent_shape recent[RECENT_NODES];
    struct st_map rows; /* by the parent's row and the shape */
};

static uint64_t number_text(struct row_grouping *grouping, const char *text)
{
    uint64_t number = text ? st_map_get(&grouping->text_numbers, (uintptr_t)text) : 0;
    if (text && number == 0) {
        struct st_key content = ST_KEY(st_slice_of(text));
        number = st_dict_get(&grouping->texts, content) ?: ++grouping->last_number;
        st_must(st_dict_put(&grouping->texts, content, number));
        st_must(st_map_put(&grouping->text_numbers, (uintptr_t)text, number));
    }
    return number;
}

/* Each pair of 32-bit numbers gets a number of its own. */
static uint32_t pair(struct row_grouping *grouping, uint64_t first, uint64_t second)
{
    uint64_t number = st_map_get(&grouping->pairs, first << 32 | second);
    if (number == 0) {
        number = ++grouping->last_number;
        st_must(st_map_put(&grouping->pairs, first << 32 | second, number));
    }
    return (uint32_t)number;
}

static int compare_numbers(const void *left, const void *right)
{
    return st_compare(*(const uint32_t *)left, *(const uint32_t *)right);
}

static uint32_t flags_of(const struct st_async_node *node, const struct st_outline_entry *entry)
{
    const struct st_wait *wait = node->wait;
    uint32_t waits =
        wait ? (wait->kind + 1U) << 4 | (uint32_t)wait->direction << 2 | wait->status : 0;
    return waits << 24 | (uint32_t)node->task_state << 20 | (uint32_t)entry->look << 16 |
           (uint32_t)node->state << 8 | (uint32_t)node->edge << 4 | (uint32_t)node->kind << 3 |
           (uint32_t)(entry->connection != 0) << 2 | (uint32_t)(node->note != NULL) << 1 |
           (node->blocking_polls != 0);
}

/* The shape of a node without its children. Most repeat one that has the very same texts. */
static uint32_t own_shape(struct row_grouping *grouping, const struct st_outline_entry *entry)
{
    const struct st_async_node *node = &grouping->tree->nodes.items[entry->node];
    uint32_t flags = flags_of(node, entry);
    if (entry->look == ST_LOOK_WAIT) {
        return pair(grouping, flags, number_text(grouping, node->wait->name));
    }

    struct recent_shape *recent =
        &grouping->recent[st_map_home((uintptr_t)node->type) % RECENT_NODES];
    const struct st_async_node *twin = recent->node;
    if (twin && twin->type == node->type && twin->name == node->name && twin->file == node->file &&
        twin->place == node->place && twin->line == node->line &&
        twin->instances == node->instances && recent->flags == flags) {
        return recent->shape;
    }

    uint32_t shape = pair(grouping, node->line, flags);
    shape = pair(grouping, shape, pair(grouping, node->instances >> 32, (uint32_t)node->instances));
    const char *texts[] = {node->name, node->type, node->file, node->place};
    for (size_t i = 0; i < ST_COUNT(texts); i++) {
        shape = pair(grouping, shape, number_text(grouping, texts[i]));
    }
    *recent = (struct recent_shape){node, flags, shape};
    return shape;
}

/* It sorts the shapes of the node's children. */
static uint32_t shape_of(struct row_grouping *grouping, const struct st_outline_entry *entry,
                         uint32_t *children, size_t child_count)
{
    uint32_t shape = own_shape(grouping, entry);
    if (child_count > 1) {
        qsort(children, child_count, sizeof *children, compare_numbers);
    }
    for (size_t i = 0; i < child_count; i++) {
        shape = pair(grouping, shape, children[i]);
    }
    return pair(grouping, shape, child_count);
}

static void find_shapes(struct row_grouping *grouping)
{
    const struct st_outline_entry *entries = grouping->entries;
    struct subtree *subtrees = grouping->subtrees.items;
    uint32_t *parents = grouping->parents.items;
    for (uint32_t i = 0; i < grouping->subtrees.count; i++) {
        parents[i] = i - 1;
        while (parents[i] != NO_ROW && entries[parents[i]].depth >= entries[i].depth) {
            parents[i] = parents[parents[i]];
        }
        subtrees[i] = (struct subtree){0};
    }

    uint32_t *shapes = grouping->shapes.items;
    for (size_t i = grouping->subtrees.count, top = 0; i-- > 0;) {
        const struct st_async_node *node = &grouping->tree->nodes.items[entries[i].node];
        top -= subtrees[i].child_count;
        subtrees[i].shape = shape_of(grouping, &entries[i], shapes + top, subtrees[i].child_count);
        shapes[top++] = subtrees[i].shape;
        subtrees[i].has_details |=
            node->cid || node->note || (node->local_count && entries[i].look == ST_LOOK_FULL);
        if (parents[i] != NO_ROW) {
            subtrees[parents[i]].child_count++;
            subtrees[parents[i]].has_details |= subtrees[i].has_details;
        }
    }
}

struct st_async_row st_async_row_of(const struct st_async_node *node)
{
    int64_t left = node->wait && node->wait->kind == ST_WAIT_TIMER ? node->wait->timer.left : 0;
    return (struct st_async_row){
        .node = node,
        .name = node->name,
        .depth = node->depth,
        .lowest_task = node->task_id,
        .highest_task = node->task_id,
        .soonest = left,
        .latest = left,
        .members = 1,
        .count = 1,
        .lowest_cid = node->cid,
        .highest_cid = node->cid,
        .fewest_polls = node->polls,
        .most_polls = node->polls,
        .poll_ns = node->poll_ns,
        .longest_poll_ns = node->longest_poll_ns,
        .blocking_polls = node->blocking_polls,
    };
}

static const struct st_wait *connection_of(const struct st_async_tree *tree,
                                           const struct st_outline_entry *entry)
{
    return entry->connection ? tree->nodes.items[entry->connection - 1].wait : NULL;
}

static struct st_async_row row_of(const struct st_async_tree *tree,
                                  const struct st_outline_entry *entry)
{
    struct st_async_row row = st_async_row_of(&tree->nodes.items[entry->node]);
    row.connection = connection_of(tree, entry);
    row.name = tree->nodes.items[entry->named].name;
    row.depth = entry->depth;
    row.look = entry->look;
    row.is_in_library_task = entry->is_in_library_task;
    return row;
}

static bool same_text(const char *left, const char *right)
{
    return left == right || (left && right && strcmp(left, right) == 0);
}

static bool same_details(const struct st_async_node *left, const struct st_async_node *right)
{
    bool same = same_text(left->note, right->note) && left->local_count == right->local_count;
    for (size_t i = 0; same && i < left->local_count; i++) {
        same = same_text(left->locals[i].value, right->locals[i].value);
    }
    return same;
}

static void add_waits(struct st_async_row *row, const struct st_wait *wait,
                      const struct st_wait *connection)
{
    if (wait && wait->kind == ST_WAIT_TIMER) {
        row->soonest = wait->timer.left < row->soonest ? wait->timer.left : row->soonest;
        row->latest = wait->timer.left > row->latest ? wait->timer.left : row->latest;
    }
    row->waits_differ = row->waits_differ || !st_async_waits_read_alike(row->node->wait, wait) ||
                        !st_async_waits_read_alike(row->connection, connection);
}

static void add_member(struct st_async_row *row, const struct st_async_node *node)
{
    row->members++;
    row->lowest_task = st_min(row->lowest_task, node->task_id);
    row->highest_task = st_max(row->highest_task, node->task_id);
    if (node->cid) {
        row->lowest_cid = row->lowest_cid ? st_min(row->lowest_cid, node->cid) : node->cid;
        row->highest_cid = st_max(row->highest_cid, node->cid);
    }
    row->most_polls = st_max(row->most_polls, node->polls);
    row->fewest_polls = row->most_polls == ST_POLLS_UNKNOWN
                            ? ST_POLLS_UNKNOWN
                            : st_min(row->fewest_polls, node->polls);
    row->poll_ns += node->poll_ns;
    row->longest_poll_ns = st_max(row->longest_poll_ns, node->longest_poll_ns);
    row->blocking_polls += node->blocking_polls;
    row->details_differ = row->details_differ || !same_details(row->node, node);
}

/* Equal subtrees have equal children, so a row's first member makes all the rows below it. */
static void gather(struct row_grouping *grouping, struct st_async_rows *rows)
{
    struct subtree *subtrees = grouping->subtrees.items;
    rows->groups.count = grouping->firsts.count = 0;
    st_must(st_map_reset(&grouping->rows, 0));

    for (size_t i = 0; i < grouping->subtrees.count; i++) {
        const struct st_outline_entry *entry = &grouping->entries[i];
        const struct st_async_node *node = &grouping->tree->nodes.items[entry->node];
        uint32_t parent = grouping->parents.items[i];
        uint64_t key =
            (uint64_t)subtrees[i].shape << 32 | (parent == NO_ROW ? NO_ROW : subtrees[parent].row);
        uint64_t found = st_map_get(&grouping->rows, key);
        if (found) {
            add_member(&rows->groups.items[found - 1], node);
            add_waits(&rows->groups.items[found - 1], node->wait,
                      connection_of(grouping->tree, entry));
        } else {
            st_vec_add(&rows->groups, row_of(grouping->tree, entry));
            st_vec_add(&grouping->firsts, (uint32_t)i);
            st_must(st_map_put(&grouping->rows, key, rows->groups.count));
        }
        subtrees[i].row = (uint32_t)(found ? found : rows->groups.count) - 1;
    }
}

/* Gives each subtree of a small group a shape of its own. False if there was none. */
static bool set_apart(struct row_grouping *grouping, const struct st_async_rows *rows)
{
    bool any = false;
    for (size_t i = grouping->subtrees.count; i-- > 0;) {
        struct subtree *subtree = &grouping->subtrees.items[i];
        const struct st_async_row *row = &rows->groups.items[subtree->row];
        subtree->has_details |= row->waits_differ && !row->is_in_library_task;
        if (grouping->parents.items[i] != NO_ROW) {
            grouping->subtrees.items[grouping->parents.items[i]].has_details |=
                subtree->has_details;
        }
        if (subtree->has_details && row->members > 1 && row->members <= ST_MOST_KEPT_APART) {
            subtree->shape = ++grouping->last_number;
            any = true;
        }
    }
    return any;
}

static void count_per_parent(const struct row_grouping *grouping, struct st_async_rows *rows)
{
    ST_VEC_EACH (row, &rows->groups) {
        uint32_t parent = grouping->parents.items[grouping->firsts.items[row - rows->groups.items]];
        row->count = row->members;
        if (parent != NO_ROW) {
            row->count /= rows->groups.items[grouping->subtrees.items[parent].row].members;
        }
    }
}

void st_async_rows_make(struct st_async_rows *rows, const struct st_async_tree *tree,
                        const struct st_async_outline *outline, bool groups)
{
    size_t count = outline ? outline->entries.count : tree->nodes.count;
    *rows = (struct st_async_rows){tree, outline, count};
    if (!groups || !outline) {
        return;
    }

    struct row_grouping grouping = {tree, outline->entries.items};
    st_must(count < NO_ROW && st_vec_resize(&grouping.subtrees, count) &&
            st_vec_resize(&grouping.parents, count) && st_vec_resize(&grouping.shapes, count));
    find_shapes(&grouping);
    gather(&grouping, rows);
    if (set_apart(&grouping, rows)) {
        gather(&grouping, rows);
    }
    count_per_parent(&grouping, rows);
    rows->count = rows->groups.count;

    st_vec_free(&grouping.subtrees);
    st_vec_free(&grouping.parents);
    st_vec_free(&grouping.firsts);
    st_vec_free(&grouping.shapes);
    st_map_free(&grouping.text_numbers);
    st_dict_free(&grouping.texts);
    st_map_free(&grouping.pairs);
    st_map_free(&grouping.rows);
}

void st_async_rows_free(struct st_async_rows *rows)
{
    st_vec_free(&rows->groups);
}

struct st_async_row st_async_row_at(const struct st_async_rows *rows, size_t index)
{
    if (rows->groups.count > 0) {
        return rows->groups.items[index];
    }
    return rows->outline ? row_of(rows->tree, &rows->outline->entries.items[index])
                         : st_async_row_of(&rows->tree->nodes.items[index]);
}
