#include "locate/program_files.h"

#include "formats/elf/links.h"
#include "formats/elf/notes.h"
#include "locate/apk.h"
#include "locate/index_files.h"
#include "locate/search.h"

const char *const st_system_library_dirs[] = {
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/riscv64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    NULL,
};

struct program_search {
    const struct st_wanted_file *wanted;

    /* Of the first sound file of that name in the symbol paths, which has the best rank. */
    uint64_t rank;
    struct st_file_summary summary;
    struct st_error ambiguity;
};

static bool may_be_it(const struct st_search *search, const struct st_file *file,
                      struct st_file_summary *summary, struct st_error *why)
{
    const struct st_wanted_file *wanted = ((const struct program_search *)search->context)->wanted;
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

/* No file ends the search, so that all of one name are compared. */
static enum st_verdict check_namesake(struct st_search *search, const struct st_file *file,
                                      struct st_error *why)
{
    struct program_search *self = search->context;
    const char *path = self->wanted->path;
    struct st_file_summary summary;
    if (!may_be_it(search, file, &summary, why)) {
        return ST_REFUSED;
    }

    uint64_t rank =
        st_file_listing_rank(search->settings->symbol_files, st_slice_of(path), file->path);
    if (!search->best) {
        self->rank = rank;
        self->summary = summary;
    } else if (summary.has_content && !self->summary.has_content &&
               st_build_id_equal(&summary.id, &self->summary.id)) {
        /* The program takes the place of its own debug file. */
        self->summary = summary;
        st_search_supersede(search);
    } else if (rank == self->rank &&
               !(summary.id.size ? st_build_id_equal(&summary.id, &self->summary.id)
                                 : have_same_bytes(file, search->best))) {
        st_fail_as(&self->ambiguity, EEXIST,
                   "%s: several different files have this name, and no build id tells which: "
                   "%s and %s",
                   path, search->best->path, file->path);
    }
    return ST_PASSABLE;
}

static void search_by_name(struct st_search *search, const char *path)
{
    struct program_search *self = search->context;
    const char *sysroot = search->settings->sysroot;
    if (sysroot && (st_search_at(search, st_slice_of(sysroot), "%s", path) || search->best)) {
        return;
    }

    search->check = check_namesake;
    st_search_symbol_paths_named(search, path);
    search->check = check_program;
    if (search->best && self->summary.has_content) {
        search->verdict = ST_FOUND;
    } else if (!search->best && !sysroot) {
        st_search_at(search, ST_NO_ROOT, "%s", path);
    }
}

static void explain_miss(const struct st_search *search, const char *path, struct st_error *err)
{
    char id[ST_BUILD_ID_TEXT_SIZE];
    if (search->refusal.code) {
        *err = search->refusal;
    } else if (st_search_has_id(search)) {
        st_fail_as(err, ENOENT, "%s%sno file with build id %s was found", path ? path : "",
                   path ? ": " : "", st_build_id_format(search->id, id));
    } else {
        st_fail_as(err, ENOENT, "%s: not found", path ? path : "a file without a name");
    }
}

static struct st_search begin_search(const struct st_settings *settings,
                                     struct program_search *self)
{
    return (struct st_search){
        .settings = settings,
        .kind = ST_KIND_PROGRAM,
        .id = &self->wanted->id,
        .check = check_program,
        .context = self,
    };
}

/* A file of its own: neither an index that is kept by build id, nor a part of an archive. */
static struct st_file *find_file(const struct st_settings *settings,
                                 const struct st_wanted_file *wanted, bool asks_servers,
                                 struct st_error *err)
{
    const char *path = wanted->path && *wanted->path ? wanted->path : NULL;
    struct program_search self = {.wanted = wanted};
    struct st_search search = begin_search(settings, &self);
    if (wanted->id.size) {
        if (!search_by_id(&search, path) && asks_servers) {
            ask_servers(&search);
        }
    } else if (path) {
        search_by_name(&search, path);
    }

    struct st_file *file = st_search_end(&search);
    if (self.ambiguity.code) {
        *err = self.ambiguity;
    } else if (!file || search.refusal.code == ENOMEM) {
        explain_miss(&search, path, err);
    } else {
        return file;
    }
    st_file_close(file);
    return NULL;
}

static bool has_offsets(const struct st_index *index)
{
    return index->elf && st_elf_has_code(index->elf);
}

/* Whether a file with the index's build id is the better one to open. It may still use the index.
 */
static bool outranks(const struct st_file *file, const struct st_index *index,
                     struct st_arena *arena)
{
    struct st_error ignored;
    struct st_elf *elf = st_elf_open(file, arena, &ignored);
    bool does = elf && ((index->elf && !has_offsets(index) && st_elf_has_code(elf)) ||
                        !st_index_is_of(index, (struct st_checksummed_files){elf, elf}));
    st_elf_close(elf);
    return does;
}

static struct st_file *find_index_or_file(const struct st_settings *settings,
                                          const struct st_wanted_file *wanted, struct st_error *err)
{
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    st_arena_init(&arena);
    struct st_found_index found = st_locate_index(settings, &wanted->id, &arena);
    const struct st_index *index = found.index;

    struct st_file *file = NULL;
    if (!index || found.is_cached || !has_offsets(index)) {
        file = find_file(settings, wanted, !index || (index->elf && !has_offsets(index)), err);
    }
    bool takes_file = !index || (file && outranks(file, index, &arena));
    st_file_close(takes_file ? found.file : file);
    return takes_file ? file : found.file;
}

static struct st_file *find_index(const struct st_settings *settings, const struct st_build_id *id)
{
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    st_arena_init(&arena);
    return st_locate_index(settings, id, &arena).file;
}

/* An archive that does not give the member counts as absent. */
static struct st_file *open_member(const struct st_search *search, const char *archive,
                                   struct st_error *err)
{
    const struct st_wanted_file *wanted = ((const struct program_search *)search->context)->wanted;
    const char *member = strchr(wanted->path, '!');
    bool map = search->settings->map_files;
    struct st_path path;
    struct st_file *file = NULL;
    if (!member) {
        file = st_file_open(archive, map, err);
        if (file && !st_apk_narrow(file, wanted->archive_offset, err)) {
            st_file_close(file);
            file = NULL;
        }
    } else if (st_path_format(&path, "%s%s", archive, member)) {
        file = st_apk_open_member(path.text, map, err);
    }
    err->code = ENOENT;
    return file;
}

/* If there is no such member, err stays as it is. */
static struct st_file *find_in_archive(const struct st_settings *settings,
                                       const struct st_wanted_file *wanted, struct st_error *err)
{
    struct st_path archive;
    st_path_format(&archive, "%.*s", (int)strcspn(wanted->path, "!"), wanted->path);

    struct program_search self = {.wanted = wanted};
    struct st_search search = begin_search(settings, &self);
    search.open = open_member;
    if (!st_search_listing(&search, settings->symbol_files, archive.text)) {
        st_search_at(&search, st_slice_of(settings->sysroot), "%s", archive.text);
    }
    if (search.refusal.code) {
        *err = search.refusal;
    }
    return st_search_end(&search);
}

struct st_file *st_locate_program(const struct st_settings *settings,
                                  const struct st_wanted_file *wanted, struct st_error *err)
{
    const char *mark = wanted->may_be_in_archive ? strrchr(wanted->path, '!') : NULL;
    struct st_wanted_file unpacked = *wanted;
    unpacked.path = mark ? mark + 1 : wanted->path;

    struct st_file *file = wanted->index_use == ST_INDEX_PREFERRED
                               ? find_index_or_file(settings, &unpacked, err)
                               : find_file(settings, &unpacked, true, err);
    if (!file && wanted->index_use == ST_INDEX_AS_FALLBACK) {
        file = find_index(settings, &wanted->id);
    }
    if (!file && (mark || (wanted->may_be_in_archive && wanted->archive_offset))) {
        file = find_in_archive(settings, wanted, err);
    }
    return file;
}

bool st_is_in_symbol_paths(const struct st_settings *settings, const char *path)
{
    ST_AUTO_FREE st_path_list named = {0};
    bool is_listed = false;
    st_file_listing_named(settings->symbol_files, st_slice_of(path), &named);
    ST_VEC_EACH (each, &named) {
        is_listed |= strcmp(*each, path) == 0;
    }
    return is_listed;
}
