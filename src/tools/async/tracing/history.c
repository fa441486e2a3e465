/* Putting what instances.h knows into a snapshot. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/must.h"
#include "rust/types.h"
#include "tools/async/tracing/instance_table.h"

#define LAST_SEEN "as last seen; it may have ended since"
#define END_UNSEEN "or returned: its end was not seen"

/* A poll that is under way counts too: it may be why the program hangs. */
static void put_tally(const struct st_instances *instances, const struct st_instance *instance,
                      uint64_t now_ns, struct st_async_node *node)
{
    uint64_t ns = 0;
    if (instance->stack && instance->coverage.leaves) {
        ST_VEC_EACH (activation, &instances->stacks.items[instance->stack - 1]) {
            ns = activation->instance == instance ? now_ns - st_min(activation->entered_ns, now_ns)
                                                  : ns;
        }
    }
    bool is_one = instance->count == 1 && instance->function->kind != ST_FUNCTION_SYNC;
    node->cid = is_one ? instance->cid : 0;
    node->instances = instance->function->kind == ST_FUNCTION_SYNC ? 0 : instance->count;
    node->polls = instance->tally.polls;
    node->poll_ns = instance->coverage.is_thin ? 0 : instance->tally.poll_ns + ns;
    node->longest_poll_ns = st_max(instance->tally.longest_ns, ns);
    node->blocking_polls =
        instance->tally.blocking + (instances->blocking_ns && ns >= instances->blocking_ns);
}

void st_instances_name_space(struct st_instances *instances, uint64_t space, const char *place)
{
    st_must(st_map_put(&instances->places, space, (uintptr_t)place));
}

void st_instances_presume_ended(struct st_instances *instances, uint64_t space)
{
    st_must(st_map_put(&instances->ended, space, 1));
}

void st_instances_roots(const struct st_instances *instances, uint64_t space, bool only_sure,
                        st_future_ids *roots)
{
    roots->count = 0;
    for (const struct st_instance *at = instances->top.live; at; at = at->next) {
        if (at->space == space && at->function->kind != ST_FUNCTION_SYNC &&
            !at->future->is_ambiguous && (!only_sure || at->coverage.drops)) {
            st_vec_add(roots, (struct st_future_id){at->future->type, at->runtime_addr});
        }
    }
}

static uint32_t await_at(const struct st_function *function, uint32_t line)
{
    uint32_t await = function->await_count;
    while (await > 0 && st_place_of_await(function, await).line != line) {
        await--;
    }
    return await;
}

static void rename_node(struct st_async_node *node, const struct st_instance *instance)
{
    const struct st_function *future = instance->future;
    if (future == instance->function) {
        return;
    }
    if (future->name != instance->function->name) {
        node->file = NULL;
        node->line = node->local_count = 0;
    }
    node->name = future->name;
    node->type = future->type;
    node->note = future->note;
    node->is_library = future->is_library;
}

/* An async function that tracing has not yet seen polled gets its CID now. */
static struct st_instance *instance_of(struct st_instances *instances, const struct st_plan *plan,
                                       uint64_t space, struct st_async_node *node,
                                       struct st_instance *parent)
{
    bool is_live = node->kind == ST_NODE_ASYNC && node->type && node->state <= ST_STATE_RUNNING;
    const struct st_function *function =
        is_live ? st_function_of_type(plan->functions, node->type) : NULL;
    if (!function || !node->runtime_addr) {
        return NULL;
    }

    /* A running one may have been named by its code, of which tracing knows more. */
    struct st_instance *instance =
        st_instance_table_find(instances, space, function, node->runtime_addr);
    if (instance && instance->stack && instance->coverage.leaves &&
        node->state == ST_STATE_RUNNING) {
        rename_node(node, instance);
        return instance;
    }
    instance = st_instance_table_find_future(instances, space, function, node->runtime_addr);
    bool is_fresh = node->state == ST_STATE_UNRESUMED;
    if (instance && is_fresh && instance->state != ST_STATE_UNRESUMED && !instance->stack) {
        return NULL; /* the one that we know is gone, and its next poll will say so */
    }
    if (instance) {
        st_instance_table_name(instance, function);
        instance->await =
            instance->coverage.is_thin ? await_at(function, node->line) : instance->await;
    }
    if (instance || function->kind != ST_FUNCTION_ASYNC ||
        !st_plan_coverage(plan, function).counts || !(parent || st_plan_is_root(plan, function))) {
        return instance;
    }

    if (node->state == ST_STATE_RUNNING && instances->has_seen_start && !instances->has_gap) {
        return NULL; /* its thread has not quite reached the probe */
    }

    instance = st_instance_table_add(instances, plan, function, parent ? parent : &instances->top,
                                     space, node->runtime_addr);
    bool has_missed = !is_fresh && (instances->has_seen_start || instances->has_gap);
    instance->state = is_fresh ? ST_STATE_UNRESUMED : ST_STATE_SUSPENDED;
    instance->await = await_at(function, node->line);
    instance->tally.polls = has_missed ? ST_POLLS_UNKNOWN : 0;
    return instance;
}

void st_instances_annotate(struct st_instances *instances, const struct st_plan *plan,
                           const struct st_moment *now, struct st_async_tree *tree, size_t first)
{
    /* Per depth: the nearest instance at or above it, or NULL. */
    ST_AUTO_FREE st_instance_list above = {0};
    for (size_t i = first; i < tree->nodes.count; i++) {
        struct st_async_node *node = &tree->nodes.items[i];
        above.count = st_min(above.count, node->depth);
        struct st_instance *parent = above.count ? *st_vec_last(&above) : NULL;
        struct st_instance *instance = instance_of(instances, plan, now->space, node, parent);
        if (instance) {
            instance->shown_in = instances->snapshot;
            put_tally(instances, instance, now->time_ns, node);
            st_must(st_map_put(&instances->shown, instance->cid, (uintptr_t)instance));
        }
        while (above.count <= node->depth) {
            st_vec_add(&above, instance ? instance : parent);
        }
    }
}

struct history_item {
    const struct st_instance *instance;
    uint32_t depth;
    bool is_live;
};

struct history_walk {
    struct st_instances *instances;
    enum st_history history;
    struct st_async_tree *tree;
    ST_VEC(struct history_item) pending; /* a stack */
};

static int latest_first(const void *left, const void *right)
{
    const struct st_instance *a = ((const struct history_item *)left)->instance;
    const struct st_instance *b = ((const struct history_item *)right)->instance;
    return st_compare(b->cid, a->cid) ?: strcmp(b->future->name, a->future->name);
}

static void queue_children(struct history_walk *walk, const struct st_instance *parent,
                           uint32_t depth)
{
    size_t first = walk->pending.count;
    bool is_brief =
        walk->history == ST_HISTORY_BRIEF && parent->shown_in == walk->instances->snapshot;
    for (const struct st_instance *at = parent->finished; at; at = at->next) {
        if (!is_brief || at->function->kind == ST_FUNCTION_SYNC) {
            st_vec_add(&walk->pending, (struct history_item){at, depth});
        }
    }

    /* One that memory did not show has most likely been dropped unseen, or is a call. */
    for (const struct st_instance *at = parent->live; at && !is_brief; at = at->next) {
        if (at->shown_in != walk->instances->snapshot &&
            (walk->history == ST_HISTORY_ALL || st_map_get(&walk->instances->ended, at->space) ||
             (at->finished && !at->stack))) {
            st_vec_add(&walk->pending, (struct history_item){at, depth, true});
        }
    }
    if (walk->pending.count > first) {
        qsort(walk->pending.items + first, walk->pending.count - first, sizeof(struct history_item),
              latest_first);
    }
}

static struct st_async_node node_of(const struct history_walk *walk, struct history_item item)
{
    const struct st_instance *instance = item.instance;
    const struct st_function *function = instance->future;
    bool is_call = function->kind == ST_FUNCTION_SYNC;
    bool is_called =
        item.depth > 0 && (is_call || instance->parent->function->kind == ST_FUNCTION_SYNC);
    struct st_declaration place = st_place_of_await(function, instance->await);
    struct st_async_node node = {
        .name = function->name,
        .type = is_call ? NULL : function->type,
        .file = st_text_chars(place.path),
        .line = place.line,
        .depth = item.depth,
        .kind = is_call ? ST_NODE_SYNC : ST_NODE_ASYNC,
        .edge = item.depth == 0 ? ST_EDGE_NONE
                : is_called     ? ST_EDGE_CALL
                                : ST_EDGE_AWAIT,
        .state = instance->state,
        .is_library = function->is_library,
        .runtime_addr = instance->count == 1 ? instance->runtime_addr : 0,
    };
    if (item.depth == 0) {
        node.place = item.is_live ? st_map_get_pointer(&walk->instances->places, instance->space)
                                  : instance->place;
    }
    if (item.is_live && !instance->coverage.leaves && instance->state == ST_STATE_RUNNING) {
        node.state = ST_STATE_SUSPENDED;
    }
    if (item.is_live && st_map_get(&walk->instances->ended, instance->space)) {
        node.state = ST_STATE_DROPPED;
        node.note = END_UNSEEN;
    } else if (item.is_live &&
               (!instance->coverage.leaves || (!instance->coverage.drops && !instance->stack))) {
        node.note = LAST_SEEN;
    } else if (instance->is_end_unseen && instance->state == ST_STATE_DROPPED) {
        node.note = END_UNSEEN;
    }
    node.note = function->note ? function->note : node.note;
    put_tally(walk->instances, instance, 0, &node);
    return node;
}

static void put_below(struct history_walk *walk, const struct st_instance *parent, uint32_t depth)
{
    queue_children(walk, parent, depth);
    while (walk->pending.count > 0) {
        struct history_item item = walk->pending.items[--walk->pending.count];
        st_vec_add(&walk->tree->nodes, node_of(walk, item));
        queue_children(walk, item.instance, item.depth + 1);
    }
}

/* Each node's history follows its children. */
static void add_history(struct history_walk *walk)
{
    struct st_async_tree *tree = walk->tree;
    ST_AUTO_FREE __auto_type live = tree->nodes;
    ST_AUTO_FREE st_instance_list open = {0}; /* per depth */
    memset(&tree->nodes, 0, sizeof tree->nodes);
    for (size_t i = 0; i <= live.count; i++) {
        const struct st_async_node *node = i < live.count ? &live.items[i] : NULL;
        for (; open.count > (node ? node->depth : 0); open.count--) {
            if (*st_vec_last(&open)) {
                put_below(walk, *st_vec_last(&open), (uint32_t)open.count);
            }
        }
        if (node) {
            st_vec_add(&tree->nodes, *node);
            st_vec_add(&open, st_map_get_pointer(&walk->instances->shown, node->cid));
        }
    }
    put_below(walk, &walk->instances->top, 0);
    st_vec_free(&walk->pending);
}

void st_instances_report(struct st_instances *instances, enum st_history history,
                         struct st_async_tree *tree)
{
    if (history != ST_HISTORY_NONE) {
        add_history(&(struct history_walk){instances, history, tree});
    }
    ST_VEC_EACH (blocker, &instances->blockers) {
        bool is_call = blocker->function->kind == ST_FUNCTION_SYNC;
        st_async_tree_add_finding(
            tree, "%s blocked the executor in %" PRIu64 " %s%s, for %s%.1f ms.",
            blocker->function->name, blocker->count, is_call ? "call" : "poll",
            st_plural(blocker->count), blocker->count == 1 ? "" : "up to ",
            (double)blocker->longest_ns / ST_NS_PER_MS);
    }
    st_map_free(&instances->ended);
    st_map_free(&instances->shown);
    instances->snapshot++;
}
