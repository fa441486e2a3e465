#include "tools/async/output/labels.h"

#include "base/scan.h"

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
    };
    return names[node->state];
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
        st_put(out, row->members > 1 ? " each" : row->node->instances > 1 ? " in all" : "");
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
