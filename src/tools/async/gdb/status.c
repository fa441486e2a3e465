#include "tools/async/gdb/status.h"

#include "io/json.h"
#include "tools/async/tracing/listing.h"

#define MOST_NAMES_SHOWN 12

static bool list_functions(struct st_gdb_engine *engine, st_listeds *all, struct st_error *err)
{
    if (!st_gdb_read_functions(engine, err)) {
        return false;
    }
    st_list_functions(engine->tracer.functions.items, engine->tracer.functions.count,
                      st_gdb_whitelist(engine), all);
    return true;
}

static bool may_be_root(const struct st_listed *listed)
{
    return listed->is_listed && listed->function->kind == ST_FUNCTION_ASYNC;
}

static void put_crates(struct st_json *json, const st_listeds *all)
{
    for (struct st_listed_crate crate = {0}; st_next_crate(all, &crate);) {
        if (crate.poll_count > 0 || crate.is_listed) {
            st_json_object(json, NULL);
            st_json_string(json, "name", crate.name);
            st_json_number(json, "poll_functions", crate.poll_count);
            st_json_number(json, "sync_functions", crate.count - crate.poll_count);
            st_json_bool(json, "library", crate.items->is_library);
            st_json_bool(json, "listed", crate.is_listed);
            st_json_end_object(json);
        }
    }
}

static void put_json(const struct st_gdb_engine *engine, const st_listeds *all,
                     struct st_buffer *out)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_bool(&json, "tracing", engine->is_tracing);
    st_json_string(&json, "root", engine->root);
    st_json_array(&json, "crates");
    put_crates(&json, all);
    st_json_end_array(&json);

    st_json_array(&json, "roots");
    ST_VEC_EACH (listed, all) {
        if (may_be_root(listed)) {
            st_json_string(&json, NULL, listed->function->name);
        }
    }
    st_json_end_array(&json);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void put_root(const struct st_gdb_engine *engine, const st_listeds *all,
                     struct st_buffer *out)
{
    size_t count = 0;
    st_put(out, "Root: ");
    st_put_printable(out, st_slice_of(engine->root ? engine->root : "inferred"));
    ST_VEC_EACH (listed, all) {
        bool is_inferred =
            !engine->root && may_be_root(listed) && !listed->function->is_only_awaited;
        if (is_inferred && ++count <= MOST_NAMES_SHOWN) {
            st_put(out, count > 1 ? ", " : " as ");
            st_put_printable(out, st_slice_of(listed->function->name));
        }
    }
    if (count > MOST_NAMES_SHOWN) {
        st_put_format(out, " and %zu more", count - MOST_NAMES_SHOWN);
    }
    st_put_char(out, '\n');
}

static void put_text(const struct st_gdb_engine *engine, const st_listeds *all,
                     struct st_buffer *out)
{
    size_t count = 0;
    st_put_format(out, "Tracing: %s\nWhitelist:", engine->is_tracing ? "on" : "off");
    for (struct st_listed_crate crate = {0}; st_next_crate(all, &crate);) {
        if (crate.is_listed) {
            st_put(out, count++ ? ", " : " ");
            st_put_printable(out, st_slice_of(crate.name));
        }
    }
    st_put(out, count ? "\n" : engine->whitelist ? " empty\n" : " not generated yet\n");
    put_root(engine, all, out);
}

bool st_gdb_put_status(struct st_gdb_engine *engine, bool as_json, struct st_buffer *out,
                       struct st_error *err)
{
    ST_AUTO_FREE st_listeds all = {0};
    bool ok = !engine->whitelist || list_functions(engine, &all, err);
    (as_json ? put_json : put_text)(engine, &all, out);
    return ok;
}

bool st_gdb_put_root(struct st_gdb_engine *engine, struct st_buffer *out, struct st_error *err)
{
    ST_AUTO_FREE st_listeds all = {0};
    bool ok = list_functions(engine, &all, err);
    put_root(engine, &all, out);
    return ok;
}
