/*
 * A task is its own name, the user's frames, and what its leaves wait for. All the wrappers of
 * libraries between those are folded, unless something is said of one.
 */
#include "tools/async/output/outline.h"

#include "base/sort.h"
#include "tools/async/output/labels.h"

/* What a node inherits from those above it. */
struct outline_level {
    uint32_t depth; /* at which its children are shown */
    bool is_below_user;
    bool is_below_wait; /* in the same run of library nodes */
};

struct outline_builder {
    struct st_async_outline *outline;
    const struct st_async_node *nodes;
    ST_VEC(struct outline_level) levels; /* by depth in the tree */
    ST_VEC(struct st_outline_entry) library_entries;
    struct st_map counts; /* of the census, by kinds */
    struct st_buffer text;
    bool has_tasks;
};

struct root_outline {
    size_t first;
    size_t end;
    bool has_user_code;
    bool has_main_wait; /* one that does more than listen */
    uint32_t connection;
    uint32_t kinds;
};

static bool is_leaf(const struct outline_builder *self, const struct root_outline *root, size_t at)
{
    return at + 1 == root->end || self->nodes[at + 1].depth <= self->nodes[at].depth;
}

static bool is_remarkable(const struct st_async_node *node)
{
    return node->note || node->place || node->cid || node->polls != ST_POLLS_UNKNOWN ||
           node->kind == ST_NODE_SYNC || node->state == ST_STATE_CORRUPT ||
           node->state == ST_STATE_PANICKED;
}

/* Its name says nothing, so the function that awaits it stands for it. */
static bool is_bare_closure(const struct outline_builder *self, const struct root_outline *root,
                            size_t at)
{
    const struct st_async_node *node = &self->nodes[at];
    return at < root->end && at > root->first && !node->wait && is_leaf(self, root, at) &&
           node[-1].depth < node->depth && node[-1].is_library &&
           st_slice_ends(st_slice_of(node->name), "::PollFn");
}

/* Beside their work, the tasks of libraries listen for the other end of a channel to go away. */
static bool only_listens(const struct st_wait *wait)
{
    return wait->direction == ST_TO_CLOSE ||
           (wait->kind != ST_WAIT_TIMER && st_slice_ends(st_slice_of(wait->name), "<Infallible>"));
}

/* A server polls its handlers from inside the future that has the connection's socket. */
static void survey_root(struct outline_builder *self, struct root_outline *root)
{
    uint32_t user_depth = UINT32_MAX;
    for (root->end = root->first; root->end < self->outline->tree->nodes.count &&
                                  (root->end == root->first || self->nodes[root->end].depth > 0);
         root->end++) {
        const struct st_async_node *node = &self->nodes[root->end];
        user_depth = node->depth <= user_depth ? UINT32_MAX : user_depth;
        root->has_main_wait |= node->wait && !only_listens(node->wait);
        if (!node->is_library) {
            root->has_user_code = true;
            user_depth = (uint32_t)st_min(user_depth, node->depth);
        } else if (node->wait && node->wait->kind == ST_WAIT_SOCKET && user_depth == UINT32_MAX &&
                   !root->connection && node->wait->direction != ST_TO_ACCEPT) {
            root->connection = (uint32_t)root->end + 1;
        }
    }
}

static enum st_async_look look_of(const struct outline_builder *self,
                                  const struct root_outline *root, size_t at,
                                  struct outline_level above)
{
    const struct st_async_node *node = &self->nodes[at];
    if (!node->is_library || is_remarkable(node)) {
        return ST_LOOK_FULL;
    }
    if (at == root->first) {
        return ST_LOOK_NAME;
    }

    bool is_in_connection = root->connection && !above.is_below_user;
    if (node->wait) {
        bool is_aside = only_listens(node->wait)
                            ? root->has_main_wait && !above.is_below_user
                            : root->has_user_code && at + 1 == root->connection;
        bool is_repeated = node[-1].depth < node->depth &&
                           st_async_waits_read_alike(node[-1].wait, node->wait) &&
                           node->wait->kind == ST_WAIT_HTTP2;
        return is_aside || is_repeated ? ST_LOOK_FOLDED : ST_LOOK_WAIT;
    }
    if (above.is_below_wait || is_in_connection || node->state == ST_STATE_UNRESUMED) {
        return ST_LOOK_FOLDED;
    }
    bool is_last = is_leaf(self, root, at) ? !is_bare_closure(self, root, at)
                                           : is_bare_closure(self, root, at + 1);
    return is_last ? ST_LOOK_FULL : ST_LOOK_FOLDED;
}

/* A combinator such as Map is the root of many tasks, and says nothing of any. */
static uint32_t named_by(const struct outline_builder *self, const struct root_outline *root,
                         size_t at, enum st_async_look look)
{
    size_t named = at;
    while (look == ST_LOOK_NAME && !is_leaf(self, root, named) &&
           st_slice_starts(st_slice_of(self->nodes[named].name), "futures_util::future::")) {
        named++;
    }
    return (uint32_t)(self->nodes[named].is_library ? named : at);
}

static bool matches(struct outline_builder *self, const struct st_async_node *node)
{
    struct st_buffer *text = &self->text;
    struct st_async_row row = st_async_row_of(node);
    st_buffer_clear(text);
    st_put_format(text, "%s\n%s\n%s\n", node->name ?: "", st_async_state_name(node),
                  node->note ?: "");
    st_async_put_location(text, node->file, node->line, (struct st_slice){0});
    st_put_char(text, '\n');
    st_async_put_place(text, &row);
    st_put_char(text, '\n');
    st_async_put_waits(text, &row);
    return strcasestr(st_must(st_buffer_string(text)), self->outline->request.filter);
}

static void count_wait(struct root_outline *root, const struct st_async_node *node,
                       enum st_async_look look, bool ends_here)
{
    bool is_waiting = node->state == ST_STATE_PENDING || node->state == ST_STATE_SUSPENDED;
    if (look != ST_LOOK_FOLDED && node->wait) {
        root->kinds |= 1U << node->wait->kind;
    } else if (look != ST_LOOK_FOLDED && is_waiting && ends_here) {
        root->kinds |= 1U << ST_WAIT_UNKNOWN;
    }
}

/* Appends the root's entries, and tells whether the filter takes it. */
static bool add_entries(struct outline_builder *self, struct root_outline *root)
{
    struct st_async_outline *outline = self->outline;
    const struct st_outline_request *request = &outline->request;
    bool is_taken = !request->filter;
    for (size_t at = root->first; at < root->end; at++) {
        const struct st_async_node *node = &self->nodes[at];
        assert(node->depth == 0 || self->levels.items);
        struct outline_level level =
            node->depth > 0 ? self->levels.items[node->depth - 1] : (struct outline_level){0};
        enum st_async_look look = look_of(self, root, at, level);
        count_wait(root, node, look,
                   is_leaf(self, root, at) || is_bare_closure(self, root, at + 1));

        bool is_match = request->filter && matches(self, node);
        is_taken |= is_match;
        look = request->unfolds || is_match ? ST_LOOK_FULL : look;
        if (look != ST_LOOK_FOLDED || request->keeps_folded) {
            bool has_handler = at == root->first && root->has_user_code && !request->unfolds;
            struct st_outline_entry entry = {(uint32_t)at,
                                             level.depth,
                                             named_by(self, root, at, look),
                                             has_handler ? root->connection : 0,
                                             (uint8_t)look,
                                             !root->has_user_code};
            st_vec_add(&outline->entries, entry);
            level.depth += look != ST_LOOK_WAIT || request->keeps_folded;
        }

        level.is_below_user |= !node->is_library;
        level.is_below_wait = node->is_library && (level.is_below_wait || node->wait);
        self->levels.count = node->depth;
        st_vec_add(&self->levels, level);
    }
    return is_taken;
}

static void count_root(struct outline_builder *self, const struct root_outline *root)
{
    struct st_async_census *census = &self->outline->census;
    const struct st_async_node *node = &self->nodes[root->first];
    census->states[node->task_state]++;

    /* Beside tasks, a root with no thread is a future that one of them keeps. */
    if (root->kinds && (node->task_state || node->place || !self->has_tasks)) {
        uint64_t line = st_map_get(&self->counts, root->kinds);
        if (!line) {
            st_vec_add(&census->waits, (struct st_census_line){root->kinds});
            line = census->waits.count;
            st_must(st_map_put(&self->counts, root->kinds, line));
        }
        census->waits.items[line - 1].count++;
    }
}

static int compare_lines(const void *left, const void *right)
{
    const struct st_census_line *a = left;
    const struct st_census_line *b = right;
    return st_compare(b->count, a->count) ?: st_compare(a->kinds, b->kinds);
}

void st_async_outline_make(struct st_async_outline *outline, const struct st_async_tree *tree,
                           struct st_outline_request request)
{
    *outline = (struct st_async_outline){tree, request};
    struct outline_builder self = {outline, tree->nodes.items};
    for (size_t i = 0; i < tree->nodes.count && !self.has_tasks; i++) {
        self.has_tasks = self.nodes[i].task_state != ST_TASK_STATE_NONE;
    }

    for (size_t first = 0; first < tree->nodes.count; outline->root_count++) {
        struct root_outline root = {first};
        size_t before = outline->entries.count;
        survey_root(&self, &root);
        bool is_taken = add_entries(&self, &root);
        count_root(&self, &root);
        bool comes_last = !root.has_user_code && !request.keeps_order;
        if (is_taken && comes_last) {
            st_must(st_vec_append(&self.library_entries, outline->entries.items + before,
                                  outline->entries.count - before));
        }
        outline->entries.count = is_taken && !comes_last ? outline->entries.count : before;
        outline->matched_count += is_taken;
        first = root.end;
    }

    st_must(
        st_vec_append(&outline->entries, self.library_entries.items, self.library_entries.count));
    st_vec_sort(&outline->census.waits, compare_lines);
    st_vec_free(&self.levels);
    st_vec_free(&self.library_entries);
    st_map_free(&self.counts);
    st_buffer_free(&self.text);
}

void st_async_outline_free(struct st_async_outline *outline)
{
    st_vec_free(&outline->entries);
    st_vec_free(&outline->census.waits);
}
