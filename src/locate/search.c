#include "locate/search.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/scan.h"
#include "formats/elf/notes.h"
#include "locate/binary.h"
#include "locate/debuginfod.h"

struct st_slice st_root_of(const struct st_settings *settings, const char *path)
{
    struct st_slice rest = st_slice_of(path);
    uint64_t pid;
    if (st_scan_literal(&rest, "/proc/") && st_scan_decimal(&rest, &pid) &&
        st_slice_starts(rest, "/root/")) {
        return (struct st_slice){path, (size_t)(rest.text - path) + strlen("/root")};
    }
    const char *sysroot = settings->sysroot;
    return sysroot && st_path_is_under(path, sysroot) ? st_slice_of(sysroot) : ST_NO_ROOT;
}

void st_place_of(const struct st_settings *settings, const char *path, bool follow_links,
                 struct st_search_place *place)
{
    struct st_path other;
    place->root = st_root_of(settings, path);
    const char *inner = path + place->root.length;
    if (*inner != '/' && getcwd(other.text, sizeof other.text)) {
        st_path_format(&place->inner, "%s/%s", other.text,
                       inner + (strncmp(inner, "./", 2) == 0 ? 2 : 0));
    } else {
        st_path_format(&place->inner, "%s", inner);
    }
    if (follow_links && st_path_resolve(&other, place->root, place->inner.text)) {
        st_path_format(&place->inner, "%s", other.text + place->root.length);
    }
}

static bool is_over(const struct st_search *search)
{
    return search->verdict == ST_FOUND || search->refusal.code == ENOMEM;
}

static bool run_out_of_memory(struct st_search *search)
{
    st_fail_memory(&search->refusal);
    return true;
}

static bool record(struct st_search *search, const char *place, enum st_verdict verdict,
                   const struct st_error *why)
{
    const struct st_search_observer *observer = &search->settings->observer;
    if (observer->tried && !search->is_unobserved) {
        observer->tried(observer->context, search->kind, place, verdict,
                        verdict == ST_REFUSED ? why->message : NULL);
    }
    if (verdict == ST_REFUSED && (!search->refusal.code || why->code == ENOMEM)) {
        search->refusal = *why;
    }
    search->verdict = verdict > search->verdict ? verdict : search->verdict;
    return is_over(search);
}

/* Many rules lead to the same path or file, and each is checked once. */
static bool is_new(struct st_search *search, struct st_key key)
{
    if (st_dict_get(&search->seen, key)) {
        return false;
    }
    if (!st_dict_put(&search->seen, key, 1)) {
        run_out_of_memory(search);
    }
    return !is_over(search);
}

static bool try_file(struct st_search *search, const char *path)
{
    struct st_error why;
    struct st_file *file = search->open
                               ? search->open(search, path, &why)
                               : st_open_decompressed(path, search->settings->map_files, &why);
    if (!file) {
        bool is_absent = why.code == ENOENT || why.code == ENOTDIR || why.code == EISDIR ||
                         why.code == ENAMETOOLONG;
        return record(search, path, is_absent ? ST_ABSENT : ST_REFUSED, &why);
    }

    if (is_new(search,
               ST_KEY(st_key_of(file->opened_as.st_dev), st_key_of(file->opened_as.st_ino)))) {
        enum st_verdict verdict = search->check(search, file, &why);
        if (verdict > ST_REFUSED && verdict > search->verdict) {
            struct st_file *worse = search->best;
            search->best = file;
            file = worse;
        }
        record(search, path, verdict, &why);
    }
    st_file_close(file);
    return is_over(search);
}

static bool format_path(struct st_path *path, const char *format, va_list args)
{
    int length = vsnprintf(path->text, sizeof path->text, format, args);
    return length > 0 && (size_t)length < sizeof path->text;
}

bool st_search_at(struct st_search *search, struct st_slice root, const char *format, ...)
{
    struct st_path inner;
    va_list args;
    va_start(args, format);
    bool fits = format_path(&inner, format, args);
    va_end(args);

    struct st_path path;
    const char *joint = root.length > 0 && inner.text[0] != '/' ? "/" : "";
    if (!fits ||
        !st_path_format(&path, "%.*s%s%s", (int)root.length, root.length ? root.text : "", joint,
                        inner.text) ||
        !is_new(search, ST_KEY(st_slice_of(path.text)))) {
        return is_over(search);
    }

    struct st_path resolved;
    if (root.length > 0 && !st_path_resolve(&resolved, root, inner.text)) {
        return record(search, path.text, ST_ABSENT, NULL);
    }
    return try_file(search, root.length > 0 ? resolved.text : path.text);
}

bool st_search_recorded(struct st_search *search, const char *path)
{
    const char *sysroot = search->settings->sysroot;
    return (search->root.length > 0 && st_search_at(search, search->root, "%s", path)) ||
           (sysroot && st_search_at(search, st_slice_of(sysroot), "%s", path)) ||
           st_search_at(search, ST_NO_ROOT, "%s", path);
}

bool st_search_debug_dirs(struct st_search *search, const char *format, ...)
{
    struct st_path relative;
    va_list args;
    va_start(args, format);
    bool fits = format_path(&relative, format, args);
    va_end(args);
    if (!fits) {
        return false;
    }

    const char *tail = relative.text + strspn(relative.text, "/");
    ST_VEC_EACH (folder, &search->settings->debug_dirs) {
        if (st_search_at(search, ST_NO_ROOT, "%s/%s", *folder, tail)) {
            return true;
        }
    }
    struct st_path path;
    return st_path_format(&path, ST_SYSTEM_DEBUG_DIR "/%s", tail) &&
           st_search_recorded(search, path.text);
}

bool st_search_build_id_trees(struct st_search *search, const char *suffix)
{
    char id[ST_BUILD_ID_TEXT_SIZE];
    if (!st_search_has_id(search)) {
        return false;
    }
    st_build_id_format(search->id, id);
    return st_search_debug_dirs(search, ".build-id/%.2s/%s%s", id, id + 2, suffix);
}

/* Tries the paths that a listing gave, and frees them. Without `is_whole`, memory ran out. */
static bool try_listed(struct st_search *search, bool is_whole, st_path_list *list)
{
    bool is_done = !is_whole && run_out_of_memory(search);
    for (size_t i = 0; !is_done && i < list->count; i++) {
        is_done = st_search_at(search, ST_NO_ROOT, "%s", list->items[i]);
    }
    st_vec_free(list);
    return is_over(search);
}

bool st_search_listing(struct st_search *search, struct st_file_listing *listing, const char *path)
{
    st_path_list list = {0};
    return try_listed(search, st_file_listing_named(listing, st_slice_of(path), &list), &list);
}

/* If the symbol paths gave nothing, the observer hears of `pattern` under each. */
static bool try_symbol_paths(struct st_search *search, bool is_whole, st_path_list *list,
                             const char *pattern)
{
    ST_VEC_EACH (folder, &search->settings->symbol_paths) {
        struct st_path place;
        if (list->count == 0 && st_path_format(&place, "%s/**/%s", *folder, pattern) &&
            is_new(search, ST_KEY(st_slice_of(place.text)))) {
            record(search, place.text, ST_ABSENT, NULL);
        }
    }
    return try_listed(search, is_whole, list);
}

bool st_search_symbol_paths_named(struct st_search *search, const char *path)
{
    st_path_list list = {0};
    bool is_whole = st_file_listing_named(search->settings->symbol_files, st_slice_of(path), &list);
    return try_symbol_paths(search, is_whole, &list, st_base_name(st_slice_of(path)).text);
}

bool st_search_symbol_paths_by_id(struct st_search *search)
{
    if (!st_search_has_id(search)) {
        return false;
    }
    st_path_list list = {0};
    bool is_whole = st_file_listing_with_id(search->settings->symbol_files, search->id, &list);
    return try_symbol_paths(search, is_whole, &list, "* (by build id)");
}

/* A proxy's error page, a file that was cut short, or the stripped program as debug data. */
static bool is_bad_reply(const struct st_search *search, const char *artifact, const char *path)
{
    struct st_error err;
    struct st_file_summary summary;
    ST_AUTO_CLOSE_FILE struct st_file *file = st_file_peek(path, &err);
    if (!file) {
        return false;
    }
    if (!st_summarize_file(file, &summary, &err)) {
        return err.code != ENOMEM;
    }
    bool needs_names = search->kind != ST_KIND_SUPPLEMENT && strcmp(artifact, "debuginfo") == 0;
    return !st_build_id_equal(search->id, &summary.id) ||
           (needs_names && !summary.has_dwarf && !summary.has_symbols);
}

bool st_search_debuginfod(struct st_search *search, const char *artifact)
{
    const char *urls = st_debuginfod_urls();
    if (!urls || !st_search_has_id(search)) {
        return false;
    }

    struct st_path path;
    struct st_error err;
    if (st_debuginfod_fetch(search->id, artifact, &search->settings->warner, &path, &err)) {
        bool is_found = st_search_at(search, ST_NO_ROOT, "%s", path.text);
        if (!is_found && is_bad_reply(search, artifact, path.text)) {
            unlink(path.text); /* or the cache would give it in place of any later reply */
        }
        return is_found;
    }
    st_path_format(&path, "debuginfod: %s", urls);
    return record(search, err.code == ENOENT ? path.text : err.message, ST_ABSENT, NULL);
}

struct st_file *st_search_end(struct st_search *search)
{
    st_dict_free(&search->seen);
    return search->best;
}

bool st_search_check_id(const struct st_search *search, const struct st_file *file,
                        const struct st_file_summary *summary, struct st_error *why)
{
    char found[ST_BUILD_ID_TEXT_SIZE];
    char wanted[ST_BUILD_ID_TEXT_SIZE];
    if (!st_search_has_id(search) || st_build_id_equal(search->id, &summary->id)) {
        return true;
    }
    return st_fail_as(why, ESTALE, "%s: its build id differs: it has %s, not %s", file->path,
                      summary->id.size ? st_build_id_format(&summary->id, found) : "none",
                      st_build_id_format(search->id, wanted));
}
