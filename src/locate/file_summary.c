#include "locate/file_summary.h"

#include "formats/breakpad/breakpad.h"
#include "formats/dwarf/dwarf.h"
#include "formats/elf/links.h"
#include "formats/elf/notes.h"
#include "formats/elf/sections.h"
#include "formats/gsym/gsym.h"
#include "formats/index/reader.h"

#define USUAL_NOTES_END 2048

static bool index_build_id(const struct st_file *file, struct st_build_id *id)
{
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    struct st_error ignored;
    st_arena_init(&arena);
    const struct st_index *index = st_index_open(file, &arena, &ignored);
    *id = index ? index->build_id : (struct st_build_id){0};
    return id->size > 0;
}

bool st_symbol_file_build_id(const struct st_file *file, struct st_build_id *id)
{
    uint8_t magic[ST_FORMAT_MAGIC_SIZE + ST_SLACK] = {0};
    size_t size = st_min(file->size, ST_FORMAT_MAGIC_SIZE);
    struct st_error ignored;
    if (!st_file_read(file, 0, magic, size, &ignored)) {
        return false;
    }
    if (st_index_has_magic(magic, size)) {
        return index_build_id(file, id);
    }
    return st_gsym_build_id(magic, size, id) || st_breakpad_build_id(magic, size, id);
}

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
    ST_CLEANUP(st_arena_free) struct st_arena arena;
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

    if (!elf && err->code == ENOEXEC) {
        *summary = (struct st_file_summary){.is_symbol_file = true};
        return st_symbol_file_build_id(file, &summary->id);
    }
    return ok;
}

bool st_peek_build_id(const char *path, struct st_build_id *id)
{
    struct st_error err;
    uint8_t head[USUAL_NOTES_END + ST_SLACK];
    ST_AUTO_CLOSE_FILE struct st_file *file = st_file_peek(path, &err);
    size_t size = file ? st_min(file->size, USUAL_NOTES_END) : 0;
    *id = (struct st_build_id){0};
    if (!file || !st_file_read(file, 0, head, size, &err)) {
        return err.code != ENOMEM;
    }
    if (!st_elf_has_magic(head, size)) {
        st_symbol_file_build_id(file, id);
        return true;
    }
    if (st_elf_head_build_id(head, size, id)) {
        return true;
    }

    struct st_file_summary summary;
    if (!st_summarize_file(file, &summary, &err)) {
        return err.code != ENOMEM;
    }
    *id = summary.id;
    return true;
}
