#include "locate/debug_files.h"

#include "base/scan.h"
#include "formats/elf/links.h"
#include "locate/search.h"

#define PLACES 2

/* A file's path as it was given, and with its symbolic links followed. Both can lead somewhere. */
struct file_places {
    struct st_search_place places[PLACES];
};

static struct st_search begin_search(const struct st_debug_owner *owner, enum st_file_kind kind,
                                     const struct st_elf *from, struct file_places *origin)
{
    st_place_of(owner->settings, from->file->path, false, &origin->places[0]);
    st_place_of(owner->settings, from->file->path, true, &origin->places[1]);
    return (struct st_search){
        .settings = owner->settings,
        .kind = kind,
        .root = origin->places[0].root,
    };
}

static bool search_beside(struct st_search *search, const struct file_places *origin,
                          const char *folder, const char *name)
{
    for (const struct st_search_place *place = origin->places; place < origin->places + PLACES;
         place++) {
        struct st_slice own = st_dir_name(st_slice_of(place->inner.text));
        if (st_search_at(search, place->root, "%.*s/%s%s", (int)own.length, own.text, folder,
                         name)) {
            return true;
        }
    }
    return false;
}

bool st_warn_unused(const struct st_debug_owner *owner, const struct st_error *why)
{
    if (why->code && why->code != ENOMEM) {
        st_warn(&owner->settings->warner, "%s; not used for %s", why->message, owner->path);
    }
    return why->code != ENOMEM;
}

static bool end_search(const struct st_debug_owner *owner, struct st_search *search,
                       struct st_file **out)
{
    *out = st_search_end(search);
    if (search->verdict == ST_FOUND || st_warn_unused(owner, &search->refusal)) {
        return true;
    }
    st_file_close(*out);
    *out = NULL;
    return false;
}

struct debug_file_search {
    const struct st_debug_owner *owner;
    struct st_debug_link link; /* its name is NULL if there is none */
};

static bool check_crc(const struct st_debug_link *link, const struct st_file *file,
                      struct st_error *why)
{
    uint32_t crc;
    if (!st_debug_link_crc(file, &crc, why)) {
        return st_fail_in(why, "%s", file->path);
    }
    return crc == link->crc ||
           st_fail_as(why, ESTALE, "%s: its CRC differs: it has %08x, not the debug link's %08x",
                      file->path, crc, link->crc);
}

/* It differs after prelink has moved the program, and often where a build id was used again. */
static bool check_text(const struct st_elf *program, const struct st_file *file,
                       const struct st_file_summary *summary, struct st_error *why)
{
    const struct st_elf_section *text = st_elf_section_named(program, ".text");
    return !text || program->type == ET_REL || summary->text_size == 0 ||
           (summary->text_addr == text->elf_addr && summary->text_size == text->size) ||
           st_fail_as(why, ESTALE, "%s is another build: its .text has another address or size",
                      file->path);
}

/* Build ids decide where both files have one: that reads no more, and survives recompression. */
static enum st_verdict check_debug_file(struct st_search *search, const struct st_file *file,
                                        struct st_error *why)
{
    const struct debug_file_search *self = search->context;
    struct st_file_summary summary;
    if (!st_summarize_file(file, &summary, why)) {
        return ST_REFUSED;
    }
    if (!summary.has_dwarf && (!summary.has_symbols || self->owner->has_all_symbols)) {
        return ST_ABSENT; /* such as the program itself */
    }

    bool by_crc = self->link.name && !(st_search_has_id(search) && summary.id.size);
    if (by_crc ? !check_crc(&self->link, file, why)
               : !st_search_check_id(search, file, &summary, why)) {
        return ST_REFUSED;
    }
    if (!check_text(self->owner->elf, file, &summary, why)) {
        return ST_REFUSED;
    }
    return summary.has_dwarf ? ST_FOUND : ST_PASSABLE;
}

static bool search_by_link(struct st_search *search, const struct file_places *origin,
                           const char *name)
{
    if (search_beside(search, origin, "", name) || search_beside(search, origin, ".debug/", name)) {
        return true;
    }
    for (const struct st_search_place *place = origin->places; place < origin->places + PLACES;
         place++) {
        struct st_slice folder = st_dir_name(st_slice_of(place->inner.text));
        if (st_search_debug_dirs(search, "%.*s/%s", (int)folder.length, folder.text, name)) {
            return true;
        }
    }
    return st_search_debug_dirs(search, "%s", name) || st_search_symbol_paths_named(search, name);
}

/* Kernels and their modules have no debug link: their debug files mirror their paths. */
static bool search_by_path(struct st_search *search, const struct file_places *origin)
{
    for (const struct st_search_place *place = origin->places; place < origin->places + PLACES;
         place++) {
        const char *path = place->inner.text;
        const char *packed = strstr(st_base_name(st_slice_of(path)).text, ".ko.");
        int length = (int)(packed ? (size_t)(packed - path) + strlen(".ko") : strlen(path));
        if (st_search_at(search, place->root, "%.*s.debug", length, path) ||
            st_search_debug_dirs(search, "%.*s", length, path) ||
            st_search_debug_dirs(search, "%.*s.debug", length, path)) {
            return true;
        }
    }
    return st_search_symbol_paths_named(search, origin->places[0].inner.text);
}

bool st_locate_debug_file(const struct st_debug_owner *owner, struct st_file **out)
{
    struct file_places origin;
    struct debug_file_search self = {.owner = owner};
    if (!st_elf_debug_link(owner->elf, &self.link)) {
        self.link.name = NULL;
    }
    struct st_search search = begin_search(owner, ST_KIND_DEBUG_FILE, owner->elf, &origin);
    search.id = &owner->elf->build_id;
    search.check = check_debug_file;
    search.context = &self;

    bool is_over = st_search_build_id_trees(&search, ".debug") ||
                   (self.link.name && search_by_link(&search, &origin, self.link.name));
    if (!is_over && st_search_has_id(&search) && !search_by_path(&search, &origin) &&
        !st_search_symbol_paths_by_id(&search)) {
        st_search_debuginfod(&search, "debuginfo");
    }

    return end_search(owner, &search, out);
}

static enum st_verdict check_supplement(struct st_search *search, const struct st_file *file,
                                        struct st_error *why)
{
    struct st_file_summary summary;
    bool ok = st_summarize_file(file, &summary, why) &&
              st_search_check_id(search, file, &summary, why) &&
              (st_search_has_id(search) || summary.is_supplement ||
               st_fail(why, "%s: not a supplementary file", file->path));
    return ok ? ST_FOUND : ST_REFUSED;
}

static bool search_supplement_path(struct st_search *search, const struct file_places *origin,
                                   const char *path)
{
    if (*path == '/' ? st_search_recorded(search, path) : search_beside(search, origin, "", path)) {
        return true;
    }

    /* Packages name it by where they install it, and may have been unpacked elsewhere. */
    struct st_slice rest = st_slice_of(path);
    const char *name = st_base_name(rest).text;
    return (st_scan_literal(&rest, ST_SYSTEM_DEBUG_DIR "/") &&
            st_search_debug_dirs(search, "%s", rest.text)) ||
           search_beside(search, origin, "", name) ||
           st_search_debug_dirs(search, ".dwz/%s", name) ||
           st_search_symbol_paths_named(search, path);
}

bool st_locate_supplement(const struct st_debug_owner *owner, struct st_elf *debug,
                          struct st_file **out)
{
    struct st_supplement_link link;
    *out = NULL;
    if (!st_elf_supplement_link(debug, &link) || link.is_own) {
        return true;
    }

    struct file_places origin;
    struct st_search search = begin_search(owner, ST_KIND_SUPPLEMENT, debug, &origin);
    search.id = &link.id;
    search.check = check_supplement;
    if (!search_supplement_path(&search, &origin, link.path) &&
        !st_search_build_id_trees(&search, ".debug") && !st_search_symbol_paths_by_id(&search)) {
        st_search_debuginfod(&search, "debuginfo");
    }
    return end_search(owner, &search, out);
}

/* A package has no build id. Each of its units is checked by its own id when it is needed. */
static enum st_verdict check_package(struct st_search *search, const struct st_file *file,
                                     struct st_error *why)
{
    (void)search;
    struct st_file_summary summary;
    bool ok = st_summarize_file(file, &summary, why) &&
              (summary.is_package || st_fail(why, "%s: not a DWARF package", file->path));
    return ok ? ST_FOUND : ST_REFUSED;
}

/* For NAME and for NAME.debug, the package is NAME.dwp; for the second, also NAME.debug.dwp. */
static bool search_package_of(struct st_search *search, const struct file_places *origin,
                              bool is_nearby)
{
    for (const struct st_search_place *place = origin->places; place < origin->places + PLACES;
         place++) {
        const char *path = place->inner.text;
        const char *suffix = strrchr(path, '.');
        bool has_suffix = suffix && strcmp(suffix, ".debug") == 0;
        size_t lengths[] = {strlen(path), has_suffix ? (size_t)(suffix - path) : strlen(path)};
        for (size_t i = 0; i < ST_COUNT(lengths); i++) {
            struct st_path package;
            st_path_format(&package, "%.*s.dwp", (int)lengths[i], path);
            if (is_nearby ? st_search_at(search, place->root, "%s", package.text)
                          : st_search_debug_dirs(search, "%s", package.text) ||
                                st_search_symbol_paths_named(search, package.text)) {
                return true;
            }
        }
    }
    return false;
}

bool st_locate_package(const struct st_debug_owner *owner, const struct st_elf *debug,
                       struct st_file **out)
{
    struct file_places origins[2];
    begin_search(owner, ST_KIND_PACKAGE, debug, &origins[1]);
    struct st_search search = begin_search(owner, ST_KIND_PACKAGE, owner->elf, &origins[0]);
    search.check = check_package;
    const char *named = owner->settings->llvm.package;
    if (!(named && st_search_at(&search, ST_NO_ROOT, "%s", named)) &&
        !search_package_of(&search, &origins[0], true) &&
        !search_package_of(&search, &origins[1], true) &&
        !search_package_of(&search, &origins[0], false)) {
        search_package_of(&search, &origins[1], false);
    }
    return end_search(owner, &search, out);
}

static enum st_verdict check_gsym(struct st_search *search, const struct st_file *file,
                                  struct st_error *why)
{
    struct st_file_summary summary = {0};
    bool ok = (st_symbol_file_build_id(file, &summary.id) && st_search_has_id(search)) ||
              st_fail(why, "%s: no build id shows what it was made from", file->path);
    return ok && st_search_check_id(search, file, &summary, why) ? ST_FOUND : ST_REFUSED;
}

bool st_locate_gsym(const struct st_debug_owner *owner, struct st_file **out)
{
    const struct st_llvm_settings *llvm = &owner->settings->llvm;
    const char *path = owner->elf->file->path;
    struct st_search search = {
        .settings = owner->settings,
        .kind = ST_KIND_DEBUG_FILE,
        .id = &owner->elf->build_id,
        .check = check_gsym,
    };
    bool is_over = st_search_at(&search, ST_NO_ROOT, "%s.gsym", path);
    for (size_t i = 0; !is_over && i < llvm->gsym_dir_count; i++) {
        is_over = st_search_at(&search, ST_NO_ROOT, "%s/%s.gsym", llvm->gsym_dirs[i],
                               st_base_name(st_slice_of(path)).text);
    }

    return end_search(owner, &search, out);
}

struct split_file_search {
    bool (*use)(const struct st_file *file, void *argument);
    void *argument;
};

static enum st_verdict check_split_file(struct st_search *search, const struct st_file *file,
                                        struct st_error *why)
{
    const struct split_file_search *self = search->context;
    if (self->use(file, self->argument)) {
        return ST_FOUND;
    }
    st_fail_as(why, ESTALE, "%s: it is from another build, or damaged", file->path);
    return ST_REFUSED;
}

static bool search_moved_split_file(struct st_search *search, const struct st_debug_owner *owner,
                                    const struct st_elf *from, const char *name)
{
    struct file_places origin;
    begin_search(owner, ST_KIND_SPLIT_FILE, from, &origin);
    return (*name != '/' && search_beside(search, &origin, "", name)) ||
           search_beside(search, &origin, "", st_base_name(st_slice_of(name)).text);
}

bool st_each_split_file(const struct st_debug_owner *owner, const struct st_elf *debug,
                        struct st_slice directory, struct st_slice name,
                        bool (*use)(const struct st_file *file, void *argument), void *argument)
{
    struct st_path recorded;
    bool is_whole = directory.length == 0 || st_slice_starts(name, "/");
    if (name.length == 0 ||
        !st_path_format(&recorded, "%.*s%s%.*s", is_whole ? 0 : (int)directory.length,
                        is_whole ? "" : directory.text, is_whole ? "" : "/", (int)name.length,
                        name.text)) {
        return false;
    }

    struct split_file_search self = {use, argument};
    struct st_search search = {
        .settings = owner->settings,
        .kind = ST_KIND_SPLIT_FILE,
        .root = st_root_of(owner->settings, owner->elf->file->path),
        .check = check_split_file,
        .context = &self,
    };
    const char *own_name = recorded.text + strlen(recorded.text) - name.length;
    if (!st_search_recorded(&search, recorded.text) &&
        !search_moved_split_file(&search, owner, owner->elf, own_name) &&
        !(debug != owner->elf && search_moved_split_file(&search, owner, debug, own_name))) {
        st_search_symbol_paths_named(&search, recorded.text);
    }
    st_file_close(st_search_end(&search));
    return search.verdict == ST_FOUND;
}
