#include "formats/dwarf/dwarf.h"

#include "formats/elf/sections.h"

static const char *const section_names[ST_DWARF_SECTIONS] = {
    [ST_DEBUG_INFO] = ".debug_info",         [ST_DEBUG_ABBREV] = ".debug_abbrev",
    [ST_DEBUG_LINE] = ".debug_line",         [ST_DEBUG_STR] = ".debug_str",
    [ST_DEBUG_LINE_STR] = ".debug_line_str", [ST_DEBUG_STR_OFFSETS] = ".debug_str_offsets",
    [ST_DEBUG_ADDR] = ".debug_addr",         [ST_DEBUG_RANGES] = ".debug_ranges",
    [ST_DEBUG_RNGLISTS] = ".debug_rnglists", [ST_DEBUG_LOC] = ".debug_loc",
    [ST_DEBUG_LOCLISTS] = ".debug_loclists", [ST_DEBUG_ARANGES] = ".debug_aranges",
    [ST_DEBUG_CU_INDEX] = ".debug_cu_index",
};

static const struct st_elf_section *find_section(const struct st_elf *elf, enum st_dwarf_kind kind,
                                                 enum st_dwarf_section which)
{
    const char *suffix = kind == ST_DWARF_SPLIT && which != ST_DEBUG_CU_INDEX ? ".dwo" : "";
    return st_elf_debug_section(elf, section_names[which] + strlen(".debug_"), suffix);
}

bool st_dwarf_is_in(const struct st_elf *elf, enum st_dwarf_kind kind)
{
    return find_section(elf, kind, ST_DEBUG_INFO) != NULL;
}

struct st_dwarf *st_dwarf_open(struct st_elf *elf, enum st_dwarf_kind kind, struct st_error *err)
{
    struct st_dwarf *dwarf = st_arena_new(elf->arena, struct st_dwarf, 1);
    if (!dwarf) {
        st_fail_memory(err);
        return NULL;
    }
    dwarf->kind = kind;
    dwarf->path = elf->file->path;
    dwarf->arena = elf->arena;

    for (enum st_dwarf_section which = 0; which < ST_DWARF_SECTIONS; which++) {
        const struct st_elf_section *section = find_section(elf, kind, which);
        st_lazy_section_wrap(&dwarf->empty[which], section_names[which], NULL, 0);
        dwarf->sections[which] =
            section ? st_elf_lazy_section(elf, section, err) : &dwarf->empty[which];
        if (!dwarf->sections[which]) {
            st_error_prefix(err, "%s", dwarf->path);
            return NULL;
        }
    }

    pthread_mutex_init(&dwarf->directory_lock, NULL);
    pthread_mutex_init(&dwarf->kept_lock, NULL);
    return dwarf;
}

void st_dwarf_close(struct st_dwarf *dwarf)
{
    if (dwarf) {
        st_vec_free(&dwarf->listed);
        st_vec_free(&dwarf->starts);
        st_map_free(&dwarf->kept_units);
        st_map_free(&dwarf->kept_abbrevs);
        pthread_mutex_destroy(&dwarf->directory_lock);
        pthread_mutex_destroy(&dwarf->kept_lock);
    }
}
