#include "tools/async/gdb/status.h"

#include "io/escape.h"
#include "tools/async/tracing/listing.h"

#define MOST_NAMES_SHOWN 12

struct crate {
    const char *name;
    uint64_t poll_functions;
    uint64_t sync_functions;
    bool is_library;
    bool is_listed;
};

typedef ST_VEC(const char *) names;

struct summary {
    ST_VEC(struct crate) crates; /* the user's first */
    names candidates;            /* for the root */
    names inferred;
};

static void free_summary(struct summary *summary)
{
    st_vec_free(&summary->crates);
    st_vec_free(&summary->candidates);
    st_vec_free(&summary->inferred);
}

static bool add_crates(struct summary *summary, const st_listeds *all)
{
    for (size_t first = 0, end; first < all->count; first = end) {
        const struct st_listed *head = &all->items[first];
        struct crate crate = {.name = head->function->crate, .is_library = head->is_library};
        end = st_crate_end(all, first, &crate.is_listed);
        for (size_t i = first; i < end; i++) {
            bool is_sync = all->items[i].function->kind == ST_FUNCTION_SYNC;
            crate.poll_functions += !is_sync;
            crate.sync_functions += is_sync;
        }
        if ((crate.poll_functions > 0 || crate.is_listed) &&
            !st_vec_push(&summary->crates, crate)) {
            return false;
        }
    }
    return true;
}

static bool add_roots(struct summary *summary, const st_listeds *all)
{
    ST_VEC_EACH (it, all) {
        const struct st_function *function = it->function;
        if (function->kind != ST_FUNCTION_ASYNC || !it->is_listed) {
            continue;
        }
        if (!st_vec_push(&summary->candidates, function->name) ||
            (!function->is_only_awaited && !st_vec_push(&summary->inferred, function->name))) {
            return false;
        }
    }
    return true;
}

static bool summarize(struct st_gdb_engine *engine, const struct st_whitelist *whitelist,
                      struct summary *summary, struct st_error *err)
{
    if (!st_gdb_read_functions(engine, err)) {
        return false;
    }
    st_listeds all = {0};
    st_list_functions(engine->functions.items, engine->functions.count, whitelist, &all);
    bool is_done = add_crates(summary, &all) && add_roots(summary, &all);
    st_vec_free(&all);
    return is_done || st_fail_memory(err);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void put_json(const struct st_gdb_engine *engine, const struct summary *summary,
                     struct st_buffer *out)
{
    st_put_format(out, "{\"tracing\":%s,\"root\":", truth(engine->is_tracing));
    st_put_json_string(out, st_slice_of(engine->root));
    st_put(out, ",\"crates\":[");
    ST_VEC_EACH (crate, &summary->crates) {
        st_put(out, crate == summary->crates.items ? "{\"name\":" : ",{\"name\":");
        st_put_json_string(out, st_slice_of(crate->name));
        st_put(out, ",\"poll_functions\":");
        st_put_decimal(out, crate->poll_functions);
        st_put(out, ",\"sync_functions\":");
        st_put_decimal(out, crate->sync_functions);
        st_put_format(out, ",\"library\":%s,\"listed\":%s}", truth(crate->is_library),
                      truth(crate->is_listed));
    }
    st_put(out, "],\"roots\":[");
    for (size_t i = 0; i < summary->candidates.count; i++) {
        st_put(out, i ? "," : "");
        st_put_json_string(out, st_slice_of(summary->candidates.items[i]));
    }
    st_put(out, "]}\n");
}

static void put_root(const struct st_gdb_engine *engine, const struct summary *summary,
                     struct st_buffer *out)
{
    const names *inferred = &summary->inferred;
    st_put(out, "Root:");
    if (engine->root) {
        st_put_char(out, ' ');
        st_put_printable(out, st_slice_of(engine->root));
    } else {
        st_put(out, " inferred");
        for (size_t i = 0; i < st_min(inferred->count, MOST_NAMES_SHOWN); i++) {
            st_put(out, i ? ", " : " as ");
            st_put_printable(out, st_slice_of(inferred->items[i]));
        }
        if (inferred->count > MOST_NAMES_SHOWN) {
            st_put_format(out, " and %zu more", inferred->count - MOST_NAMES_SHOWN);
        }
    }
    st_put_char(out, '\n');
}

static void put_text(const struct st_gdb_engine *engine, const struct summary *summary,
                     struct st_buffer *out)
{
    size_t listed = 0;
    st_put_format(out, "Tracing: %s\nWhitelist:", engine->is_tracing ? "on" : "off");
    ST_VEC_EACH (crate, &summary->crates) {
        if (crate->is_listed) {
            st_put(out, listed++ ? ", " : " ");
            st_put_printable(out, st_slice_of(crate->name));
        }
    }
    st_put(out, listed ? "\n" : engine->whitelist ? " empty\n" : " not generated yet\n");
    put_root(engine, summary, out);
}

bool st_gdb_put_status(struct st_gdb_engine *engine, bool as_json, struct st_buffer *out,
                       struct st_error *err)
{
    struct summary summary = {0};
    bool is_done = !engine->whitelist || summarize(engine, engine->whitelist, &summary, err);
    (as_json ? put_json : put_text)(engine, &summary, out);
    free_summary(&summary);
    return is_done;
}

bool st_gdb_put_root(struct st_gdb_engine *engine, struct st_buffer *out, struct st_error *err)
{
    struct summary summary = {0};
    bool is_done = summarize(engine, st_gdb_whitelist(engine), &summary, err);
    put_root(engine, &summary, out);
    free_summary(&summary);
    return is_done;
}
