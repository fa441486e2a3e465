#include "formats/dwarf/split_search.h"

#include "formats/dwarf/split.h"

static bool search_in(struct st_split_search *search, struct st_dwarf *split)
{
    struct st_dwarf_scratch *scratch = search->scratch;
    struct st_unit unit;
    bool found = st_split_find(split, search->skeleton, &unit, &scratch->split_info,
                               &scratch->split_abbrevs, search->err);
    if (found) {
        search->use_failed = !search->use(&unit, search->context);
    }
    if (!found || search->use_failed) {
        st_error_prefix(search->err, "%s", split->path);
    }
    st_read_buffer_forget(&scratch->split_info);
    return found;
}

/* A program may have thousands of .dwo files, so each is open only while its unit is used. */
static bool search_file(const struct st_file *file, void *argument)
{
    struct st_split_search *search = argument;
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, search->err);
    struct st_dwarf *split = elf ? st_dwarf_open(elf, ST_DWARF_SPLIT, search->err) : NULL;

    bool found = split && search_in(search, split);
    if (!found) {
        st_warn(search->warner, "%s; not used", search->err->message);
    }

    st_dwarf_close(split);
    st_elf_close(elf);
    return found;
}

bool st_split_search_run(struct st_split_search *search)
{
    const struct st_dwarf_host *host = search->host;
    const struct st_unit *skeleton = search->skeleton;
    struct st_dwarf *package = host->package(host->context);
    return (package && search_in(search, package)) ||
           host->each_split_file(host->context, st_unit_string(skeleton, &skeleton->directory),
                                 st_unit_string(skeleton, &skeleton->split_name), search_file,
                                 search);
}
