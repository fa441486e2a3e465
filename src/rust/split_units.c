#include "rust/split_units.h"

#include "formats/dwarf/split.h"

/* A .dwo file in memory, since a program may have more of them than we may have descriptors. */
struct st_rust_split_file {
    struct st_file *file;
    struct st_elf *elf;
    struct st_dwarf *dwarf;
};

struct split_unit_search {
    struct st_rust_index *index;
    const struct st_unit *skeleton;
    struct st_unit *found;
};

static bool keep_from(struct split_unit_search *search, struct st_dwarf *split)
{
    struct st_dwarf_scratch *scratch = &search->index->die_reader.scratch;
    struct st_arena *arena = &search->index->arena;
    struct st_unit unit;
    struct st_error err;
    bool is_there = st_split_find(split, search->skeleton, &unit, &scratch->split_info,
                                  &scratch->split_abbrevs, &err);
    st_read_buffer_forget(&scratch->split_info);
    if (!is_there) {
        st_must(err.code != ENOMEM);
        return false;
    }

    /* The root's values point into the bytes, so it is read again from those that stay. */
    unit.bytes = st_lazy_section_block(split->sections[ST_DEBUG_INFO], unit.offset, unit.size);
    st_must(st_abbrevs_keep(&unit.abbrevs, &scratch->split_abbrevs, arena));
    if (unit.bytes.failed || unit.size > UINT32_MAX || !st_unit_read_root(&unit, &err)) {
        return false;
    }
    search->found = st_must(st_arena_copy(arena, &unit, sizeof unit));
    return true;
}

static void close_split_file(const struct st_rust_split_file *split)
{
    st_dwarf_close(split->dwarf);
    st_elf_close(split->elf);
    st_file_close(split->file);
}

static bool keep_from_file(const struct st_file *file, void *context)
{
    struct split_unit_search *search = context;
    struct st_rust_index *index = search->index;
    struct st_error err;

    /* After link-time optimization, one file has many units. */
    const struct st_rust_split_file *last =
        index->split_files.count ? st_vec_last(&index->split_files) : NULL;
    if (last && strcmp(last->file->path, file->path) == 0) {
        return keep_from(search, last->dwarf);
    }

    ST_AUTO_FREE st_bytes bytes = {0};
    if (!st_vec_resize(&bytes, file->size) ||
        !st_file_read(file, 0, bytes.items, bytes.count, &err)) {
        return false;
    }
    struct st_rust_split_file split = {.file = st_file_adopt(file->path, &bytes, &err)};
    split.elf = split.file ? st_elf_open(split.file, &index->arena, &err) : NULL;
    split.dwarf = split.elf ? st_dwarf_open(split.elf, ST_DWARF_SPLIT, &err) : NULL;
    if (!split.dwarf || !keep_from(search, split.dwarf)) {
        close_split_file(&split);
        return false;
    }
    st_vec_add(&index->split_files, split);
    return true;
}

const struct st_unit *st_rust_keep_split_unit(struct st_rust_index *index,
                                              const struct st_unit *skeleton, st_die_ref first_ref)
{
    const struct st_dwarf_host *host = &index->die_reader.reader->options.host;
    struct split_unit_search search = {index, skeleton};
    struct st_dwarf *package = host->package(host->context);
    if (!package || !keep_from(&search, package)) {
        host->each_split_file(host->context, st_unit_string(skeleton, &skeleton->directory),
                              st_unit_string(skeleton, &skeleton->split_name), keep_from_file,
                              &search);
    }
    if (search.found) {
        search.found->offset = first_ref;
    }
    return search.found;
}

void st_rust_close_split_files(struct st_rust_index *index)
{
    ST_VEC_EACH (split, &index->split_files) {
        close_split_file(split);
    }
    st_vec_free(&index->split_files);
}
