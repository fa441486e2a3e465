#include "tools/async/tracing/listing.h"

#include <limits.h>
#include <unistd.h>

#include "base/dict.h"
#include "base/sort.h"
#include "io/json.h"
#include "tools/async/output/labels.h"
#include "tools/async/tracing/probes.h"

static int compare(const void *left, const void *right)
{
    const struct st_listed *a = left;
    const struct st_listed *b = right;
    int order = a->is_library - b->is_library;
    order = order ? order : strcmp(a->function->crate, b->function->crate);
    order = order ? order : a->function->kind - b->function->kind;
    return order ? order : strcmp(a->function->name, b->function->name);
}

/* A macro puts functions from a library's files into the user's crate. */
static void mark_libraries(st_listeds *all)
{
    ST_CLEANUP(st_dict_free) struct st_dict own = {0};
    ST_VEC_EACH (at, all) {
        if (!at->function->is_library) {
            st_must(st_dict_put(&own, ST_KEY(st_slice_of(at->function->crate)), 1));
        }
    }
    ST_VEC_EACH (at, all) {
        at->is_library = !st_dict_get(&own, ST_KEY(st_slice_of(at->function->crate)));
    }
}

static void merge_instantiations(st_listeds *all)
{
    size_t count = 0;
    st_vec_sort(all, compare);
    ST_VEC_EACH (at, all) {
        if (count > 0 && compare(&all->items[count - 1], at) == 0) {
            all->items[count - 1].is_counted &= at->is_counted;
            all->items[count - 1].is_partly_counted |= at->is_counted;
        } else {
            all->items[count++] = *at;
        }
    }
    all->count = count;
}

static void list(struct st_functions *const *programs, size_t count,
                 const struct st_whitelist *whitelist, bool tells_counted, st_listeds *out)
{
    ST_AUTO_FREE st_probes probes = {0};
    for (size_t i = 0; i < count; i++) {
        ST_VEC_EACH (function, &programs[i]->all) {
            if (function->is_erased && !function->line) {
                continue; /* only its type is known, which may be no future at all */
            }
            bool counts =
                tells_counted && (st_probes_find(programs[i], function, &probes).counts ||
                                  st_probes_find_held(programs[i], function, &probes).counts);
            st_vec_add(out, (struct st_listed){
                                .function = function,
                                .is_listed = st_whitelist_has(whitelist, function),
                                .is_counted = counts,
                                .is_partly_counted = counts,
                            });
        }
    }
    mark_libraries(out);
    merge_instantiations(out);
}

void st_list_functions(struct st_functions *const *programs, size_t count,
                       const struct st_whitelist *whitelist, st_listeds *out)
{
    list(programs, count, whitelist, false, out);
}

bool st_next_crate(const st_listeds *all, struct st_listed_crate *crate)
{
    const struct st_listed *at = crate->items ? crate->items + crate->count : all->items;
    const struct st_listed *end = all->count ? all->items + all->count : at;
    *crate = (struct st_listed_crate){at, .name = at < end ? at->function->crate : NULL};
    for (; at < end && strcmp(at->function->crate, crate->name) == 0; at++) {
        crate->count++;
        crate->poll_count += at->function->kind != ST_FUNCTION_SYNC;
        crate->is_listed |= at->is_listed;
    }
    return crate->count > 0;
}

static void put_json(const struct st_listed_crate *crate, struct st_buffer *out)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_string(&json, "crate", crate->name);
    st_json_bool(&json, "library", crate->items->is_library);
    st_json_bool(&json, "listed", crate->is_listed);
    st_json_array(&json, "functions");
    ST_VEC_EACH (at, crate) {
        st_json_object(&json, NULL);
        st_json_string(&json, "name", at->function->name);
        st_json_string(&json, "kind", st_function_kinds[at->function->kind]);
        st_json_string(&json, "file", at->function->file);
        st_json_number_or_null(&json, "line", at->function->line, at->function->line != 0);
        st_json_bool(&json, "listed", at->is_listed);
        st_json_bool(&json, "counted", at->is_counted);
        st_json_end_object(&json);
    }
    st_json_end_array(&json);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void put_location(const struct st_function *function, struct st_buffer *out)
{
    char folder[PATH_MAX];
    ST_CLEANUP(st_buffer_free) struct st_buffer location = {0};
    st_async_put_location(&location, function->file, function->line,
                          st_slice_of(getcwd(folder, sizeof folder)));
    st_put_printable(out, st_buffer_slice(&location));
    out->failed |= location.failed;
}

static void put_text(const struct st_listed_crate *crate, struct st_buffer *out)
{
    size_t polls = crate->poll_count;
    size_t helpers = crate->count - polls;
    st_put_printable(out, st_slice_of(crate->name));
    st_put_format(out, ": %zu poll function%s, %zu sync helper%s\n", polls, st_plural(polls),
                  helpers, st_plural(helpers));
    if (!crate->is_listed) {
        return;
    }
    ST_VEC_EACH (at, crate) {
        st_put_format(out, "  [%c] %-6s ", at->is_listed ? 'x' : ' ',
                      st_function_kinds[at->function->kind]);
        st_put_printable(out, st_slice_of(at->function->name));
        if (at->function->file) {
            st_put(out, "  at ");
            put_location(at->function, out);
        }
        st_put(out, at->is_counted          ? "\n"
                    : at->is_partly_counted ? "  (counted for some types)\n"
                                            : "  (not counted)\n");
    }
    st_put_char(out, '\n');
}

void st_listing_put(struct st_functions *functions, const struct st_whitelist *whitelist,
                    bool as_json, struct st_buffer *out)
{
    ST_AUTO_FREE st_listeds all = {0};
    list(&functions, 1, whitelist, true, &all);
    for (struct st_listed_crate crate = {0}; st_next_crate(&all, &crate);) {
        (as_json ? put_json : put_text)(&crate, out);
    }
}
