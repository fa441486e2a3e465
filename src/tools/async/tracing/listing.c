#include "tools/async/tracing/listing.h"

#include <limits.h>
#include <unistd.h>

#include "base/dict.h"
#include "io/escape.h"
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
static bool mark_libraries(st_listeds *all)
{
    struct st_dict own = {0};
    bool ok = true;
    ST_VEC_EACH (at, all) {
        ok = ok && (at->function->is_library ||
                    st_dict_put(&own, ST_KEY(st_untyped_slice(at->function->crate)), 1));
    }
    ST_VEC_EACH (at, all) {
        at->is_library = !st_dict_get(&own, ST_KEY(st_untyped_slice(at->function->crate)));
    }
    st_dict_free(&own);
    return ok;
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

static bool list(struct st_functions *const *programs, size_t count,
                 const struct st_whitelist *whitelist, bool tells_counted, st_listeds *out)
{
    bool ok = st_vec_reserve(out, 1);
    for (size_t i = 0; i < count; i++) {
        ST_VEC_EACH (function, &programs[i]->all) {
            if (function->is_erased && !function->line) {
                continue; /* only its type is known, which may be no future at all */
            }
            struct st_coverage coverage = {0};
            ok = ok && (!tells_counted || st_probes_find(programs[i], function, NULL, &coverage)) &&
                 st_vec_push(out, (struct st_listed){
                                      .function = function,
                                      .is_listed = st_whitelist_has(whitelist, function),
                                      .is_counted = coverage.counts,
                                      .is_partly_counted = coverage.counts,
                                  });
        }
    }
    if (!ok || !mark_libraries(out)) {
        return false;
    }
    merge_instantiations(out);
    return true;
}

bool st_list_functions(struct st_functions *const *programs, size_t count,
                       const struct st_whitelist *whitelist, st_listeds *out)
{
    return list(programs, count, whitelist, false, out);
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

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void put_json(const struct st_listed *first, const struct st_listed *end, bool is_listed,
                     struct st_buffer *out)
{
    st_put(out, "{\"crate\":");
    st_put_json_untyped(out, first->function->crate);
    st_put_format(out, ",\"library\":%s,\"listed\":%s,\"functions\":[", truth(first->is_library),
                  truth(is_listed));
    for (const struct st_listed *at = first; at < end; at++) {
        st_put(out, at == first ? "{\"name\":" : ",{\"name\":");
        st_put_json_untyped(out, at->function->name);
        st_put_format(out, ",\"kind\":\"%s\",\"file\":", st_function_kinds[at->function->kind]);
        st_put_json_untyped(out, at->function->file);
        st_put_format(out, at->function->line ? ",\"line\":%u" : ",\"line\":null",
                      at->function->line);
        st_put_format(out, ",\"listed\":%s,\"counted\":%s}", truth(at->is_listed),
                      truth(at->is_counted));
    }
    st_put(out, "]}\n");
}

static void put_location(const struct st_function *function, struct st_buffer *out)
{
    char folder[PATH_MAX];
    struct st_buffer location = {0};
    struct st_async_node node = {.file = function->file, .line = function->line};
    st_async_put_location(&location, &node, st_slice_of(getcwd(folder, sizeof folder)));
    st_put_printable(out, st_buffer_slice(&location));
    out->failed |= location.failed;
    st_buffer_free(&location);
}

static void put_text(const struct st_listed *first, const struct st_listed *end, bool is_listed,
                     struct st_buffer *out)
{
    size_t helpers = 0;
    for (const struct st_listed *at = first; at < end; at++) {
        helpers += at->function->kind == ST_FUNCTION_SYNC;
    }
    size_t polls = (size_t)(end - first) - helpers;
    st_put_untyped(out, first->function->crate);
    st_put_format(out, ": %zu poll function%s, %zu sync helper%s\n", polls, st_plural(polls),
                  helpers, st_plural(helpers));
    for (const struct st_listed *at = first; is_listed && at < end; at++) {
        st_put_format(out, "  [%c] %-6s ", at->is_listed ? 'x' : ' ',
                      st_function_kinds[at->function->kind]);
        st_put_untyped(out, at->function->name);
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
    st_listeds all = {0};
    out->failed |= !list(&functions, 1, whitelist, true, &all);
    for (size_t first = 0, end; !out->failed && first < all.count; first = end) {
        bool is_listed;
        end = st_crate_end(&all, first, &is_listed);
        (as_json ? put_json : put_text)(all.items + first, all.items + end, is_listed, out);
    }
    st_vec_free(&all);
}
