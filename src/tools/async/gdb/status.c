#include "tools/async/gdb/status.h"

#include "base/must.h"
#include "io/json.h"
#include "tools/async/tracing/listing.h"

#define MOST_NAMES_SHOWN 12

struct crate_summary {
    const char *name;
    uint64_t poll_functions;
    uint64_t sync_functions;
    bool is_library;
    bool is_listed;
};

typedef ST_VEC(const char *) names;

struct whitelist_summary {
    ST_VEC(struct crate_summary) crates; /* the user's first */
    names candidates;                    /* for the root */
    names inferred;
};

static void free_summary(struct whitelist_summary *summary)
{
    st_vec_free(&summary->crates);
    st_vec_free(&summary->candidates);
    st_vec_free(&summary->inferred);
}

static void add_crates(struct whitelist_summary *summary, const st_listeds *all)
{
    for (size_t first = 0, end; first < all->count; first = end) {
        const struct st_listed *head = &all->items[first];
        struct crate_summary crate = {.name = head->function->crate,
                                      .is_library = head->is_library};
        end = st_crate_end(all, first, &crate.is_listed);
        for (size_t i = first; i < end; i++) {
            bool is_sync = all->items[i].function->kind == ST_FUNCTION_SYNC;
            crate.poll_functions += !is_sync;
            crate.sync_functions += is_sync;
        }
        if (crate.poll_functions > 0 || crate.is_listed) {
            st_vec_add(&summary->crates, crate);
        }
    }
}

static void add_roots(struct whitelist_summary *summary, const st_listeds *all)
{
    ST_VEC_EACH (it, all) {
        const struct st_function *function = it->function;
        if (function->kind != ST_FUNCTION_ASYNC || !it->is_listed) {
            continue;
        }
        st_vec_add(&summary->candidates, function->name);
        if (!function->is_only_awaited) {
            st_vec_add(&summary->inferred, function->name);
        }
    }
}

static bool summarize(struct st_gdb_engine *engine, const struct st_whitelist *whitelist,
                      struct whitelist_summary *summary, struct st_error *err)
{
    if (!st_gdb_read_functions(engine, err)) {
        return false;
    }
    st_listeds all = {0};
    st_list_functions(engine->tracer.functions.items, engine->tracer.functions.count, whitelist,
                      &all);
    add_crates(summary, &all);
    add_roots(summary, &all);
    st_vec_free(&all);
    return true;
}

static void put_json(const struct st_gdb_engine *engine, const struct whitelist_summary *summary,
                     struct st_buffer *out)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_bool(&json, "tracing", engine->is_tracing);
    st_json_string(&json, "root", engine->root);

    st_json_array(&json, "crates");
    ST_VEC_EACH (crate, &summary->crates) {
        st_json_object(&json, NULL);
        st_json_string(&json, "name", crate->name);
        st_json_number(&json, "poll_functions", crate->poll_functions);
        st_json_number(&json, "sync_functions", crate->sync_functions);
        st_json_bool(&json, "library", crate->is_library);
        st_json_bool(&json, "listed", crate->is_listed);
        st_json_end_object(&json);
    }
    st_json_end_array(&json);

    st_json_array(&json, "roots");
    ST_VEC_EACH (name, &summary->candidates) {
        st_json_string(&json, NULL, *name);
    }
    st_json_end_array(&json);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void put_root(const struct st_gdb_engine *engine, const struct whitelist_summary *summary,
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

static void put_text(const struct st_gdb_engine *engine, const struct whitelist_summary *summary,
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
    struct whitelist_summary summary = {0};
    bool is_done = !engine->whitelist || summarize(engine, engine->whitelist, &summary, err);
    (as_json ? put_json : put_text)(engine, &summary, out);
    free_summary(&summary);
    return is_done;
}

bool st_gdb_put_root(struct st_gdb_engine *engine, struct st_buffer *out, struct st_error *err)
{
    struct whitelist_summary summary = {0};
    bool is_done = summarize(engine, st_gdb_whitelist(engine), &summary, err);
    put_root(engine, &summary, out);
    free_summary(&summary);
    return is_done;
}
