#include "locate/index_files.h"

#include <unistd.h>

#include "formats/dwarf/dwarf.h"
#include "formats/elf/notes.h"
#include "locate/binary.h"
#include "locate/search.h"

struct index_search {
    struct st_arena *arena;
    struct st_index *best;
};

bool st_index_cache_folder(struct st_path *folder)
{
    const char *cache = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (cache && cache[0] == '/') {
        return st_path_format(folder, "%s/symtrail/index", cache);
    }
    return home && home[0] == '/' && st_path_format(folder, "%s/.cache/symtrail/index", home);
}

/* A folder that we may not enter, such as another user's home, is no cause for a warning. */
static struct st_file *open_if_present(const struct st_search *search, const char *path,
                                       struct st_error *err)
{
    if (access(path, F_OK) != 0) {
        err->code = ENOENT;
        return NULL;
    }
    return st_open_decompressed(path, search->settings->map_files, err);
}

/* No index ends the search, since a later one may say more. */
static enum st_verdict check_index(struct st_search *search, const struct st_file *file,
                                   struct st_error *why)
{
    struct index_search *self = search->context;
    const struct st_warner *warner = &search->settings->warner;
    struct st_index *index = st_index_open(file, self->arena, why);
    if (!index) {
        st_warn(warner, "%s; it is not used", why->message);
    } else if (!st_build_id_equal(&index->build_id, search->id)) {
        st_warn(warner, "%s: an index with another build id; it is not used", file->path);
    } else if (!self->best || st_index_says_more(index, self->best)) {
        self->best = index;
        st_search_supersede(search);
        return ST_PASSABLE;
    }
    return ST_ABSENT;
}

static void search_folders(struct st_search *search, const st_paths *folders, const char *id)
{
    ST_VEC_EACH (folder, folders) {
        st_search_at(search, ST_NO_ROOT, "%s/%s" ST_INDEX_SUFFIX, *folder, id);
        st_search_at(search, ST_NO_ROOT, "%s/.build-id/%.2s/%s" ST_INDEX_SUFFIX, *folder, id,
                     id + 2);
    }
}

struct st_found_index st_locate_index(const struct st_settings *settings,
                                      const struct st_build_id *id, struct st_arena *arena)
{
    if (id->size == 0) {
        return (struct st_found_index){0};
    }

    char id_text[ST_BUILD_ID_TEXT_SIZE];
    struct index_search self = {.arena = arena};
    struct st_search search = {
        .settings = settings,
        .id = id,
        .open = open_if_present,
        .check = check_index,
        .context = &self,
        .is_unobserved = true,
    };
    st_build_id_format(id, id_text);
    search_folders(&search, &settings->debug_dirs, id_text);
    search_folders(&search, &settings->symbol_paths, id_text);

    const struct st_index *named = self.best;
    struct st_path cache;
    if (st_index_cache_folder(&cache)) {
        st_search_at(&search, ST_NO_ROOT, "%s/%s" ST_INDEX_SUFFIX, cache.text, id_text);
    }
    if (search.refusal.code) {
        st_warn(&settings->warner, "%s; it is not used", search.refusal.message);
    }
    return (struct st_found_index){st_search_end(&search), self.best, self.best != named};
}

bool st_index_is_of(const struct st_index *index, struct st_checksummed_files files)
{
    bool has_dwarf = st_dwarf_is_in(files.debug, ST_DWARF_MAIN);
    if (has_dwarf && !index->content.checksums[ST_CONTENT_DWARF]) {
        return false; /* nothing shows that it is of this DWARF, which is at hand anyway */
    }
    return (!index->elf || index->elf->entry == files.program->entry) &&
           st_content_checksums_match(&index->content, files);
}
