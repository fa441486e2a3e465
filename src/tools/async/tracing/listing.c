#include "tools/async/tracing/listing.h"

#include <limits.h>
#include <unistd.h>

#include "base/dict.h"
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
    qsort(all->items, all->count, sizeof *all->items, compare);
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
    st_must(st_vec_reserve(out, 1));
    for (size_t i = 0; i < count; i++) {
        ST_VEC_EACH (function, &programs[i]->all) {
            if (function->is_erased && !function->line) {
                continue; /* only its type is known, which may be no future at all */
            }
            struct st_coverage coverage = {0};
            if (tells_counted) {
                st_probes_find(programs[i], function, NULL, &coverage);
            }
            st_vec_add(out, (struct st_listed){
                                .function = function,
                                .is_listed = st_whitelist_has(whitelist, function),
                                .is_counted = coverage.counts,
                                .is_partly_counted = coverage.counts,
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

size_t st_crate_end(const st_listeds *all, size_t first, bool *is_listed)
{
    const char *crate = all->items[first].function->crate;
    size_t end = first;
    for (*is_listed = false;
         end < all->count && strcmp(all->items[end].function->crate, crate) == 0; end++) {
        *is_listed |= all->items[end].is_listed;
    }
    return end;
}

static void put_json(const struct st_listed *first, const struct st_listed *end, bool is_listed,
                     struct st_buffer *out)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_string(&json, "crate", first->function->crate);
    st_json_bool(&json, "library", first->is_library);
    st_json_bool(&json, "listed", is_listed);
    st_json_array(&json, "functions");
    for (const struct st_listed *at = first; at < end; at++) {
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

static void put_text(const struct st_listed *first, const struct st_listed *end, bool is_listed,
                     struct st_buffer *out)
{
    size_t helpers = 0;
    for (const struct st_listed *at = first; at < end; at++) {
        helpers += at->function->kind == ST_FUNCTION_SYNC;
    }
    size_t polls = (size_t)(end - first) - helpers;
    st_put_printable(out, st_slice_of(first->function->crate));
    st_put_format(out, ": %zu poll function%s, %zu sync helper%s\n", polls, st_plural(polls),
                  helpers, st_plural(helpers));
    for (const struct st_listed *at = first; is_listed && at < end; at++) {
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
    st_put(out, is_listed ? "\n" : "");
}

void st_listing_put(struct st_functions *functions, const struct st_whitelist *whitelist,
                    bool as_json, struct st_buffer *out)
{
    ST_AUTO_FREE st_listeds all = {0};
    list(&functions, 1, whitelist, true, &all);
    for (size_t first = 0, end; first < all.count; first = end) {
        bool is_listed;
        end = st_crate_end(&all, first, &is_listed);
        (as_json ? put_json : put_text)(all.items + first, all.items + end, is_listed, out);
    }
}
