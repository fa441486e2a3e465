#include "locate/file_summary.h"

#include "formats/dwarf/dwarf.h"
#include "formats/elf/links.h"
#include "formats/elf/sections.h"
#include "module/formats.h"

static bool has_content(const struct st_elf *elf)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if ((section->flags & SHF_EXECINSTR) && section->size > 0) {
            return section->type != SHT_NOBITS;
        }
    }
    return true;
}

bool st_summarize_file(const struct st_file *file, struct st_file_summary *summary,
                       struct st_error *err)
{
    struct st_arena arena;
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, err);
    bool ok = elf && (elf->type != ET_CORE || st_fail(err, "%s: a core file", file->path));
    if (ok) {
        struct st_supplement_link link;
        bool is_supplement = st_elf_supplement_link(elf, &link) && link.is_own;
        const struct st_elf_section *text = st_elf_section_named(elf, ".text");
        *summary = (struct st_file_summary){
            .id = is_supplement && link.id.size ? link.id : elf->build_id,
            .text_addr = text ? text->elf_addr : 0,
            .text_size = text ? text->size : 0,
            .has_dwarf = st_dwarf_is_in(elf, ST_DWARF_MAIN),
            .has_symbols = st_elf_section_of_type(elf, SHT_SYMTAB) != NULL,
            .has_content = has_content(elf),
            .is_package = st_elf_debug_section(elf, "cu_index", "") != NULL,
            .is_supplement = is_supplement,
        };
    }
    st_elf_close(elf);
    st_arena_free(&arena);

    if (!elf && err->code == ENOEXEC) {
        *summary = (struct st_file_summary){.is_symbol_file = true};
        return st_format_build_id(file, &summary->id);
    }
    return ok;
}
