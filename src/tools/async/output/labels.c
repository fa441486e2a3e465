#include "tools/async/output/labels.h"

#include "base/scan.h"

#define LONGEST_CENSUS 80 /* a line that has reached this length takes no more kinds */

const char *st_async_kind_name(const struct st_async_node *node)
{
    return node->kind == ST_NODE_ASYNC ? "async" : "sync";
}

const char *st_async_state_name(const struct st_async_node *node)
{
    static const char *const names[] = {
        [ST_STATE_PENDING] = "pending",     [ST_STATE_UNRESUMED] = "unresumed",
        [ST_STATE_SUSPENDED] = "suspended", [ST_STATE_RUNNING] = "running",
        [ST_STATE_RETURNED] = "returned",   [ST_STATE_PANICKED] = "panicked",
        [ST_STATE_DROPPED] = "dropped",     [ST_STATE_CORRUPT] = "corrupt",
        [ST_STATE_ENDED] = "ended",
    };
    return names[node->state];
}

void st_async_put_heading(struct st_buffer *out, const struct st_async_tree *tree)
{
    uint64_t roots = 0;
    uint64_t futures = 0;
    ST_VEC_EACH (node, &tree->nodes) {
        roots += node->depth == 0;
        futures += node->kind == ST_NODE_ASYNC;
    }

    st_put(out, tree->target ? tree->target : "snapshot");
    if (tree->reason) {
        st_put_format(out, ", at %s", tree->reason);
    }
    if (tree->elapsed_ns) {
        st_put(out, " after ");
        st_async_put_duration(out, tree->elapsed_ns);
    }
    st_put(out, ": ");
    st_put_counted(out, roots, "root");
    st_put(out, ", ");
    st_put_counted(out, futures, "future");
}

static const char *const task_states[] = {
    [ST_TASK_STATE_IDLE] = "idle",       [ST_TASK_STATE_WOKEN] = "woken",
    [ST_TASK_STATE_RUNNING] = "running", [ST_TASK_STATE_CANCELLED] = "cancelled",
    [ST_TASK_STATE_JOB] = "blocking",
};

const char *st_async_task_state_name(const struct st_async_node *node)
{
    return task_states[node->task_state];
}

static void put_task_counts(struct st_buffer *out, const struct st_async_census *census)
{
    const char *separator = "tasks: ";
    for (size_t state = ST_TASK_STATE_IDLE; state < ST_TASK_STATE_COUNT; state++) {
        if (census->states[state] > 0) {
            st_put(out, separator);
            st_put_count(out, census->states[state]);
            st_put_format(out, " %s", task_states[state]);
            separator = ", ";
        }
    }
}

static void put_wait_counts(struct st_buffer *out, const struct st_async_census *census)
{
    if (census->waits.count == 1 && census->waits.items->kinds == 1U << ST_WAIT_UNKNOWN) {
        return;
    }
    size_t start = out->bytes.count;
    uint64_t others = 0;
    ST_VEC_EACH (line, &census->waits) {
        if (out->bytes.count - start > LONGEST_CENSUS) {
            others += line->count;
            continue;
        }
        st_put(out, line == census->waits.items ? "waiting for: " : ", ");
        st_put_count(out, line->count);
        for (unsigned kind = 0; kind <= ST_WAIT_UNKNOWN; kind++) {
            if (line->kinds >> kind & 1) {
                st_put_char(out, line->kinds & ((1U << kind) - 1) ? '+' : ' ');
                st_put(out, st_wait_kind_name(kind));
            }
        }
    }
    if (others > 0) {
        st_put(out, ", ");
        st_put_count(out, others);
        st_put(out, " other");
    }
}

void st_async_put_census(struct st_buffer *out, const struct st_async_outline *outline,
                         unsigned line)
{
    if (line == 0) {
        put_task_counts(out, &outline->census);
    } else if (line == 1) {
        put_wait_counts(out, &outline->census);
    } else if (outline->request.filter) {
        st_put(out, "filter: ");
        st_put_count(out, outline->matched_count);
        st_put(out, " of ");
        st_put_counted(out, outline->root_count, "root");
        st_put_format(out, " mention%s \"%s\"", outline->matched_count == 1 ? "s" : "",
                      outline->request.filter);
    }
}

void st_async_put_place(struct st_buffer *out, const struct st_async_row *row)
{
    const struct st_async_node *node = row->node;
    size_t start = out->bytes.count;
    if (node->task_state == ST_TASK_STATE_JOB || row->highest_task) {
        st_put(out, node->task_state == ST_TASK_STATE_JOB ? "blocking job" : "task");
    }
    if (row->highest_task) {
        st_put(out, row->highest_task == row->lowest_task ? " " : "s ");
        st_put_decimal(out, row->lowest_task);
    }
    if (row->highest_task != row->lowest_task) {
        st_put(out, "…");
        st_put_decimal(out, row->highest_task);
    }

    const char *parts[] = {node->task_state == ST_TASK_STATE_WOKEN       ? "woken but not polled"
                           : node->task_state == ST_TASK_STATE_CANCELLED ? "cancelled"
                                                                         : NULL,
                           node->place};
    for (size_t i = 0; i < ST_COUNT(parts); i++) {
        st_put(out, parts[i] && out->bytes.count > start ? ", " : "");
        st_put(out, parts[i] ?: "");
    }
}

/* Cargo's and rustc's own folders end in one more part, a hash, before the crate's name. */
static struct st_slice shorten(struct st_slice path, struct st_slice folder)
{
    static const char *const stores[] = {"/registry/src/", "/git/checkouts/", "/rustc/"};
    for (size_t i = 0; i < ST_COUNT(stores); i++) {
        const char *store = strstr(path.text, stores[i]);
        if (store) {
            struct st_slice rest = st_slice_of(store + strlen(stores[i]));
            bool is_checkout = i == 1; /* there the crate's name comes first */
            struct st_slice inner = rest;
            st_scan_until(&inner, '/');
            rest = is_checkout || st_slice_starts(inner, "src/") ? rest : inner;
            return rest.length ? rest : path;
        }
    }

    if (folder.length > 1 && path.length > folder.length + 1 && path.text[folder.length] == '/' &&
        memcmp(path.text, folder.text, folder.length) == 0) {
        st_scan_drop(&path, folder.length + 1);
    }
    return path;
}

void st_async_put_location(struct st_buffer *out, const char *file, uint32_t line,
                           struct st_slice folder)
{
    if (!file) {
        return;
    }
    struct st_slice path = shorten(st_slice_of(file), folder);
    st_put_bytes(out, path.text, path.length);
    if (line) {
        st_put_char(out, ':');
        st_put_decimal(out, line);
    }
}

void st_async_put_figures(struct st_buffer *out, const struct st_async_row *row)
{
    size_t start = out->bytes.count;
    if (row->highest_cid) {
        st_put(out, "CID ");
        st_put_decimal(out, row->lowest_cid);
        if (row->highest_cid != row->lowest_cid) {
            st_put(out, "…");
            st_put_decimal(out, row->highest_cid);
        }
    }

    if (row->node->instances > 1) {
        st_put(out, out->bytes.count > start ? ", " : "");
        st_put_counted(out, row->node->instances, "instance");
    }

    bool is_async = row->node->kind == ST_NODE_ASYNC;
    if (row->most_polls != ST_POLLS_UNKNOWN && (is_async || row->most_polls > 0)) {
        st_put(out, out->bytes.count > start ? ", " : "");
        if (row->fewest_polls != row->most_polls) {
            st_put_count(out, row->fewest_polls);
            st_put(out, " to ");
        }
        st_put_counted(out, row->most_polls, is_async ? "poll" : "call");
        bool is_sum = row->node->instances > 1;
        st_put(out, row->members > 1 ? (is_sum ? " in each sum" : " each")
                    : is_sum         ? " in all"
                                     : "");
    } else if (row->highest_cid) {
        st_put(out, ", polls unknown");
    }

    if (row->poll_ns) {
        st_put(out, out->bytes.count > start ? ", " : "");
        st_async_put_duration(out, row->poll_ns);
        st_put(out, row->members > 1 ? " in all" : "");
    }
}

void st_async_put_blocking(struct st_buffer *out, const struct st_async_row *row)
{
    if (row->blocking_polls) {
        st_put(out, "blocked the executor in ");
        st_put_counted(out, row->blocking_polls, "poll");
        st_put(out, row->blocking_polls > 1 ? ", for up to " : ", for ");
        st_async_put_duration(out, row->longest_poll_ns);
    }
}
