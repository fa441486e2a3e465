#include "locate/program_files.h"

#include "formats/elf/links.h"
#include "formats/elf/notes.h"
#include "locate/file_listing.h"
#include "locate/search.h"

struct finder {
    const struct st_wanted_file *wanted;

    /* Of the first sound file of that name in the symbol paths, which has the best rank. */
    uint64_t rank;
    struct st_file_summary summary;
    struct st_error ambiguity;
};

static bool may_be_it(const struct st_search *search, const struct st_file *file,
                      struct st_file_summary *summary, struct st_error *why)
{
    const struct st_wanted_file *wanted = ((const struct finder *)search->context)->wanted;
    if (!st_summarize_file(file, summary, why) || !st_search_check_id(search, file, summary, why)) {
        return false;
    }
    if (wanted->fits && !wanted->fits(wanted->context, file, why)) {
        why->code = why->code == ENOMEM ? ENOMEM : ESTALE;
        return false;
    }
    return true;
}

static enum st_verdict check_program(struct st_search *search, const struct st_file *file,
                                     struct st_error *why)
{
    struct st_file_summary summary;
    if (!may_be_it(search, file, &summary, why)) {
        return ST_REFUSED;
    }
    if (summary.is_symbol_file) {
        return ST_LAST_RESORT;
    }
    return summary.has_content ? ST_FOUND : ST_PASSABLE;
}

static bool search_by_id(struct st_search *search, const char *path)
{
    return (path &&
            (st_search_recorded(search, path) || st_search_symbol_paths_named(search, path))) ||
           st_search_build_id_trees(search, "") || st_search_symbol_paths_by_id(search) ||
           st_search_build_id_trees(search, ".debug");
}

static void ask_servers(struct st_search *search)
{
    if (!st_search_debuginfod(search, "executable") && !search->best) {
        st_search_debuginfod(search, "debuginfo");
    }
}

static bool have_same_bytes(const struct st_file *a, const struct st_file *b)
{
    struct st_error ignored;
    uint32_t crcs[2];
    return a->size == b->size && st_debug_link_crc(a, &crcs[0], &ignored) &&
           st_debug_link_crc(b, &crcs[1], &ignored) && crcs[0] == crcs[1];
}

/* It finds none good enough, so as to see them all. */
static enum st_verdict check_namesake(struct st_search *search, const struct st_file *file,
                                      struct st_error *why)
{
    struct finder *finder = search->context;
    const char *path = finder->wanted->path;
    struct st_file_summary summary;
    if (!may_be_it(search, file, &summary, why)) {
        return ST_REFUSED;
    }

    uint64_t rank = st_file_listing_rank(search->settings->catalog, st_slice_of(path), file->path);
    if (!search->best) {
        finder->rank = rank;
        finder->summary = summary;
    } else if (summary.has_content && !finder->summary.has_content &&
               st_build_id_equal(&summary.id, &finder->summary.id)) {
        /* The program takes the place of its own debug file. */
        finder->summary = summary;
        search->verdict = ST_ABSENT;
    } else if (rank == finder->rank &&
               !(summary.id.size ? st_build_id_equal(&summary.id, &finder->summary.id)
                                 : have_same_bytes(file, search->best))) {
        st_fail_as(&finder->ambiguity, EEXIST,
                   "%s: several different files have this name, and no build id tells which: "
                   "%s and %s",
                   path, search->best->path, file->path);
    }
    return ST_PASSABLE;
}

static void search_by_name(struct st_search *search, const char *path)
{
    struct finder *finder = search->context;
    const char *sysroot = search->settings->sysroot;
    if (sysroot && (st_search_at(search, st_slice_of(sysroot), "%s", path) || search->best)) {
        return;
    }

    search->check = check_namesake;
    st_search_symbol_paths_named(search, path);
    search->check = check_program;
    if (search->best && finder->summary.has_content) {
        search->verdict = ST_FOUND;
    } else if (!search->best && !sysroot) {
        st_search_at(search, ST_NO_ROOT, "%s", path);
    }
}

static enum st_find_status explain_miss(const struct st_search *search, const char *path,
                                        struct st_error *err)
{
    char id[ST_BUILD_ID_TEXT_SIZE];
    if (search->refusal.code) {
        *err = search->refusal;
        return err->code == ESTALE ? ST_FILE_MISMATCHED : ST_FILE_FAILED;
    }
    if (st_search_has_id(search)) {
        st_fail_as(err, ENOENT, "%s%sno file with build id %s was found", path ? path : "",
                   path ? ": " : "", st_build_id_format(search->id, id));
    } else {
        st_fail_as(err, ENOENT, "%s: not found", path ? path : "a file without a name");
    }
    return ST_FILE_NOT_FOUND;
}

enum st_find_status st_find_file(const struct st_settings *settings,
                                 const struct st_wanted_file *wanted, struct st_file **found,
                                 struct st_error *err)
{
    const char *path = wanted->path && *wanted->path ? wanted->path : NULL;
    struct finder finder = {.wanted = wanted};
    struct st_search search = {
        .settings = settings,
        .kind = ST_KIND_PROGRAM,
        .id = &wanted->id,
        .check = check_program,
        .context = &finder,
    };
    if (wanted->id.size) {
        if (!search_by_id(&search, path) && !wanted->is_local) {
            ask_servers(&search);
        }
    } else if (path) {
        search_by_name(&search, path);
    }

    *found = st_search_end(&search);
    if (finder.ambiguity.code || search.refusal.code == ENOMEM) {
        st_file_close(*found);
        *found = NULL;
    }
    if (finder.ambiguity.code) {
        *err = finder.ambiguity;
        return ST_FILE_AMBIGUOUS;
    }
    return *found ? ST_FILE_FOUND : explain_miss(&search, path, err);
}
