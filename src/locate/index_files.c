/* Where indexes are kept: in the user's cache and in folders, by build id. */
#include <unistd.h>

#include "formats/dwarf/dwarf.h"
#include "formats/elf/notes.h"
#include "io/output.h"
#include "locate/apk.h"
#include "module/index.h"
#include "module/index_module.h"

#define CACHE_MODE 0700

/* Appends the cache's folder. False if the user has none. */
static bool put_cache_folder(struct st_buffer *path)
{
    const char *cache = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (cache && cache[0] == '/') {
        st_put_format(path, "%s/symtrail/index", cache);
    } else if (home && home[0] == '/') {
        st_put_format(path, "%s/.cache/symtrail/index", home);
    }
    return path->bytes.count > 0 || path->failed;
}

/* The search for the index that says most. Of equals, the first is kept. */
struct search {
    const struct st_settings *settings;
    struct st_arena *arena;
    struct st_build_id id;
    char id_text[ST_BUILD_ID_TEXT_SIZE];
    struct st_buffer path;
    struct st_index *best;
    struct st_file *best_file;
    bool is_best_cached; /* and not in a folder that the user has named */
};

static bool has_all_symbols(const struct st_index *index)
{
    return index->flags & ST_INDEX_HAS_ALL_SYMBOLS;
}

static bool says_more(const struct st_index *a, const struct st_index *b)
{
    return a->grade != b->grade ? a->grade > b->grade : has_all_symbols(a) > has_all_symbols(b);
}

static void try_path(struct search *search)
{
    const struct st_settings *settings = search->settings;
    const char *path = st_buffer_string(&search->path);
    st_buffer_clear(&search->path);
    if (!path || access(path, F_OK) != 0) {
        return;
    }

    struct st_error err;
    struct st_file *file = st_file_open(path, settings->map_files, &err);
    struct st_index *index = file ? st_index_open(file, search->arena, &err) : NULL;
    if (!index) {
        st_warn(&settings->warner, "%s; it is not used", err.message);
    } else if (!st_build_id_equal(&index->build_id, &search->id)) {
        st_warn(&settings->warner, "%s: an index with another build id; it is not used", path);
    } else if (!search->best || says_more(index, search->best)) {
        st_file_close(search->best_file);
        search->best = index;
        search->best_file = file;
        return;
    }
    st_file_close(file);
}

static void try_folders(struct search *search, const st_paths *folders)
{
    const char *id = search->id_text;
    ST_VEC_EACH (folder, folders) {
        st_put_format(&search->path, "%s/%s" ST_INDEX_SUFFIX, *folder, id);
        try_path(search);
        st_put_format(&search->path, "%s/.build-id/%.2s/%s" ST_INDEX_SUFFIX, *folder, id, id + 2);
        try_path(search);
    }
}

/* The caller closes the result's best_file. */
static struct search find_index(const struct st_build_id *id, const struct st_settings *settings,
                                struct st_arena *arena)
{
    struct search search = {.settings = settings, .arena = arena, .id = *id};
    if (id->size == 0) {
        return search;
    }

    st_build_id_format(id, search.id_text);
    try_folders(&search, &settings->debug_dirs);
    try_folders(&search, &settings->symbol_paths);
    if (put_cache_folder(&search.path)) {
        st_put_format(&search.path, "/%s" ST_INDEX_SUFFIX, search.id_text);
        const struct st_index *named = search.best;
        try_path(&search);
        search.is_best_cached = search.best != named;
    }
    st_buffer_free(&search.path);
    return search;
}

/* A build id can be chosen by hand, so two builds may share one. */
static bool is_of(const struct st_index *index, struct st_checksummed_files files)
{
    bool has_dwarf = st_dwarf_is_in(files.debug, ST_DWARF_MAIN);
    if (has_dwarf && !index->fingerprint.checksums[ST_CONTENT_DWARF]) {
        return false; /* nothing shows that it is of this DWARF, which can speak for itself */
    }
    return (!index->elf || index->elf->entry == files.program->entry) &&
           st_content_checksums_match(&index->fingerprint, files);
}

static bool has_same_layout(const struct st_index *index, const struct st_module *module)
{
    const struct st_layout *ours = &module->code.layout;
    const struct st_layout *its = &index->layouts[ST_SPACE_CODE];
    if (module->elf->section_count == 0) {
        return index->elf != NULL;
    }
    return ours->count == its->count &&
           memcmp(ours->regions, its->regions, ours->count * sizeof *ours->regions) == 0;
}

/* Of two that both lack something, the file at hand may lack less by now. */
static bool is_worth_using(const struct st_index *index, const struct st_module *module)
{
    enum st_grade grade = st_module_grade(module);
    if (module->has_all_symbols && !has_all_symbols(index)) {
        return false;
    }
    return index->grade == ST_GRADE_WHOLE || index->grade > grade ||
           (index->grade == grade && has_all_symbols(index) && !module->has_all_symbols);
}

void st_index_use_cached(struct st_module *module)
{
    bool is_program = module->elf && module->elf->file == module->file;
    const struct st_llvm_settings *llvm = &module->settings->llvm;
    if (!is_program || llvm->short_names || (llvm->skips_line_zero && module->reader)) {
        return; /* an index has only linkage names, and no sequences of lines */
    }

    struct search search = find_index(&module->build_id, module->settings, &module->arena);
    bool is_wanted = search.best && is_worth_using(search.best, module);
    if (is_wanted && has_same_layout(search.best, module) &&
        is_of(search.best, st_module_checksummed_files(module))) {
        st_module_own_file(module, search.best_file);
        st_index_overlay(module, search.best);
        return;
    }
    if (is_wanted && !module->reader && search.best->elf) {
        st_warn(&module->settings->warner,
                "%s: an index of another build with the same build id; not used for %s",
                search.best_file->path, module->path);
    }
    st_file_close(search.best_file);
}

struct st_file *st_index_find(const struct st_build_id *id, const struct st_settings *settings)
{
    struct st_arena arena;
    st_arena_init(&arena);
    struct st_file *file = find_index(id, settings, &arena).best_file;
    st_arena_free(&arena);
    return file;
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
                        !is_of(index, (struct st_checksummed_files){elf, elf}));
    st_elf_close(elf);
    return does;
}

enum st_find_status st_find_index_or_file(const struct st_settings *settings,
                                          const struct st_wanted_file *wanted,
                                          struct st_file **found, struct st_error *err)
{
    struct st_arena arena;
    st_arena_init(&arena);
    struct search search = find_index(&wanted->id, settings, &arena);
    enum st_find_status status = ST_FILE_FOUND;
    *found = NULL;
    if (!search.best || search.is_best_cached || !has_offsets(search.best)) {
        struct st_wanted_file file = *wanted;
        file.is_local = search.best && (has_offsets(search.best) || !search.best->elf);
        status = st_find_file(settings, &file, found, err);
    }

    struct st_file *unused = search.best_file;
    if (search.best && !(*found && outranks(*found, search.best, &arena))) {
        unused = *found;
        *found = search.best_file;
        status = ST_FILE_FOUND;
    }
    st_file_close(unused);
    st_arena_free(&arena);
    return status;
}

static bool make_folders(struct st_buffer *folder, struct st_error *err)
{
    char *path = (char *)st_buffer_string(folder);
    if (!path) {
        return st_fail_memory(err);
    }
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        bool ok = access(path, F_OK) == 0 || mkdir(path, CACHE_MODE) == 0 || errno == EEXIST ||
                  st_fail_errno(err, "%s", path);
        *end = kept;
        if (!ok) {
            return false;
        }
    }
    return true;
}

static bool choose_path(const struct st_module *module, const char *output, struct st_buffer *path,
                        struct st_error *err)
{
    struct stat status;
    if (output) {
        st_put(path, output);
        if (strcmp(output, "-") == 0 || stat(output, &status) != 0 || !S_ISDIR(status.st_mode)) {
            return true;
        }
    }
    if (!module->build_id_text) {
        return st_fail(err,
                       "%s: it has no build id to name its index by; name a file with -o, or "
                       "link with -Wl,--build-id",
                       module->path);
    }
    if (!output && !put_cache_folder(path)) {
        return st_fail(err, "neither XDG_CACHE_HOME nor HOME is set; name a file with -o");
    }
    if (!output && !make_folders(path, err)) {
        return false;
    }
    st_put_format(path, "%s%s" ST_INDEX_SUFFIX, *st_vec_last(&path->bytes) == '/' ? "" : "/",
                  module->build_id_text);
    return true;
}

/* Whether the file at `path` is a sound index of the same program that says more than `made`. */
static bool holds_better(const char *path, struct st_module *module, const struct st_buffer *made)
{
    struct st_error err;
    struct st_file ours = {
        .path = "", .fd = -1, .bytes = (uint8_t *)made->bytes.items, .size = made->bytes.count};
    struct st_file *file = st_file_open(path, false, &err);
    const struct st_index *old = file ? st_index_open(file, &module->arena, &err) : NULL;
    const struct st_index *new = old ? st_index_open(&ours, &module->arena, &err) : NULL;
    struct st_checksummed_files files = st_module_checksummed_files(module);
    bool is_better = new && old->build_id.size > 0 &&
                     st_build_id_equal(&old->build_id, &new->build_id) && says_more(old, new) &&
                     (!files.program || (has_same_layout(old, module) && is_of(old, files))) &&
                     st_index_check_whole(file, &err);
    st_file_close(file);
    return is_better;
}

static bool write_index(struct st_module *module, const char *path, const char *asked_for,
                        struct st_error *err)
{
    struct st_output output;
    if (!st_output_open(&output, path, err)) {
        return false;
    }

    struct st_buffer made = {0};
    bool is_named_by_user = asked_for && strcmp(path, asked_for) == 0;
    bool ok = st_index_make(module, !asked_for, &made, err);
    if (ok && !is_named_by_user && holds_better(path, module, &made)) {
        st_warn(&module->settings->warner, "%s: kept, as it says more than %s does", path,
                module->path);
    } else if (ok) {
        ok = (st_buffer_flush(&made, output.fd, err) || st_fail_in(err, "%s", output.name)) &&
             st_output_finish(&output, err);
    }
    st_output_discard(&output);
    st_buffer_free(&made);
    return ok;
}

bool st_index_save(const char *path, const char *output, const struct st_settings *settings,
                   struct st_buffer *written, struct st_error *err)
{
    struct st_file *file = st_apk_open_path(path, settings->map_files, err);
    struct st_module *module = file ? st_module_open_unindexed(file, settings, err) : NULL;
    bool ok = module && choose_path(module, output, written, err) &&
              (st_buffer_string(written) || st_fail_memory(err));
    if (ok && !module->reader) {
        st_warn(&settings->warner, "%s: no debug data was found, so its index has only symbols",
                path);
    }

    ok = ok && write_index(module, st_buffer_string(written), output, err);
    st_module_close(module);
    st_file_close(file);
    return ok;
}
