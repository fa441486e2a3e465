#include "formats/elf/elf.h"

#include <inttypes.h>

#include "arch/arch.h"
#include "formats/elf/notes.h"

/* Address 0 marks discarded code, so the sections of an object file are placed above it. */
#define FIRST_MADE_UP_ADDRESS 0x10000
#define MADE_UP_ALIGNMENT 16

bool st_elf_has_magic(const uint8_t *bytes, size_t size)
{
    return size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0;
}

static bool read_identity(struct st_elf *elf, const uint8_t *bytes, size_t size,
                          struct st_error *err)
{
    if (size == 0) {
        return st_fail(err, "the file is empty");
    }
    if (!st_elf_has_magic(bytes, size)) {
        bool is_archive = size >= 8 && memcmp(bytes, "!<arch>\n", 8) == 0;
        return st_fail_as(err, ENOEXEC, "not an ELF file%s",
                          is_archive ? " but an archive; extract the member with 'ar x'" : "");
    }

    elf->is_64 = bytes[EI_CLASS] == ELFCLASS64;
    elf->big_endian = bytes[EI_DATA] == ELFDATA2MSB;
    if (size < (elf->is_64 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr))) {
        return st_fail(err, "truncated: it ends at byte %zu, inside the ELF header", size);
    }
    if (!elf->is_64 && bytes[EI_CLASS] != ELFCLASS32) {
        return st_fail(err, "unknown ELF class %u", bytes[EI_CLASS]);
    }
    if (!elf->big_endian && bytes[EI_DATA] != ELFDATA2LSB) {
        return st_fail(err, "unknown ELF byte order %u", bytes[EI_DATA]);
    }
    return true;
}

bool st_elf_read_header(struct st_elf *elf, struct st_elf_tables *tables, const uint8_t *bytes,
                        size_t size, struct st_error *err)
{
    if (!read_identity(elf, bytes, size, err)) {
        return false;
    }

    struct st_cursor in = st_cursor_over(bytes, size, elf->big_endian);
    st_skip(&in, EI_NIDENT);
    elf->type = st_read_u16(&in);
    elf->machine = st_read_u16(&in);
    elf->arch = st_arch_find(elf->machine, st_elf_word_size(elf));
    st_skip(&in, 4); /* e_version */
    elf->entry = st_elf_read_word(elf, &in);
    tables->segments.offset = st_elf_read_word(elf, &in);
    tables->sections.offset = st_elf_read_word(elf, &in);
    elf->flags = st_read_u32(&in);
    st_skip(&in, 2); /* e_ehsize */
    tables->segments.entry_size = st_read_u16(&in);
    tables->segments.count = st_read_u16(&in);
    tables->sections.entry_size = st_read_u16(&in);
    tables->sections.count = st_read_u16(&in);
    tables->names_index = st_read_u16(&in);
    return true;
}

static bool read_file_header(struct st_elf *elf, struct st_elf_tables *tables, struct st_error *err)
{
    uint8_t bytes[sizeof(Elf64_Ehdr) + ST_SLACK] = {0};
    size_t size = st_min(elf->file->size, sizeof(Elf64_Ehdr));
    return st_file_read(elf->file, 0, bytes, size, err) &&
           st_elf_read_header(elf, tables, bytes, size, err);
}

/* Copies a part of the file into the arena, with a NUL after it. */
static uint8_t *read_part(const struct st_elf *elf, const char *what, uint64_t offset,
                          uint64_t size, struct st_error *err)
{
    if (!st_fits(offset, size, elf->file->size)) {
        st_fail(err, "truncated: it ends at byte %" PRIu64 ", before the end of its %s",
                elf->file->size, what);
        return NULL;
    }

    uint8_t *bytes = st_arena_alloc(elf->arena, size + 1);
    if (!bytes) {
        st_fail_memory(err);
        return NULL;
    }
    return st_file_read(elf->file, offset, bytes, size, err) ? bytes : NULL;
}

static bool read_table(const struct st_elf *elf, const char *what, const struct st_elf_table *table,
                       size_t entry_size, struct st_cursor *out, struct st_error *err)
{
    if (table->entry_size != entry_size) {
        return st_fail(err, "its %s have %u bytes each, not %zu", what, table->entry_size,
                       entry_size);
    }

    uint64_t size = st_min(table->count, UINT32_MAX) * entry_size;
    const uint8_t *bytes = read_part(elf, what, table->offset, size, err);
    if (!bytes) {
        return false;
    }
    *out = st_cursor_over(bytes, size, elf->big_endian);
    return true;
}

/* Returns the offset of the section's name. */
static uint32_t read_section(const struct st_elf *elf, struct st_cursor *in,
                             struct st_elf_section *section)
{
    uint32_t name = st_read_u32(in);
    section->name = "";
    section->type = st_read_u32(in);
    section->flags = st_elf_read_word(elf, in);
    section->elf_addr = st_elf_read_word(elf, in);
    section->file_offset = st_elf_read_word(elf, in);
    section->size = st_elf_read_word(elf, in);
    section->link = st_read_u32(in);
    section->info = st_read_u32(in);
    st_elf_read_word(elf, in); /* sh_addralign */
    st_elf_read_word(elf, in); /* sh_entsize */
    return name;
}

static bool read_section_table(const struct st_elf *elf, const struct st_elf_table *table,
                               struct st_cursor *out, struct st_error *err)
{
    size_t entry_size = elf->is_64 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    return read_table(elf, "section headers", table, entry_size, out, err);
}

/* Counts that do not fit the file header are in section 0. */
static bool read_large_counts(const struct st_elf *elf, struct st_elf_tables *tables,
                              struct st_error *err)
{
    struct st_elf_table first = tables->sections;
    first.count = 1;
    struct st_cursor in;
    if (!read_section_table(elf, &first, &in, err)) {
        return false;
    }

    struct st_elf_section zero;
    read_section(elf, &in, &zero);
    if (tables->sections.count == 0) {
        tables->sections.count = zero.size;
    }
    if (tables->names_index == SHN_XINDEX) {
        tables->names_index = zero.link;
    }
    if (tables->segments.count == PN_XNUM) {
        tables->segments.count = zero.info;
    }
    return true;
}

static bool name_sections(struct st_elf *elf, struct st_cursor headers, uint32_t names_index,
                          struct st_error *err)
{
    if (names_index >= elf->section_count) {
        return st_fail(err, "its section names are in section %u, which does not exist",
                       names_index);
    }

    struct st_elf_section table = elf->sections[names_index];
    const uint8_t *names = read_part(elf, "section names", table.file_offset, table.size, err);
    if (!names) {
        return false;
    }

    for (size_t i = 0; i < elf->section_count; i++) {
        struct st_elf_section *section = &elf->sections[i];
        uint32_t name = read_section(elf, &headers, section);
        section->name = name < table.size ? (const char *)names + name : "";

        bool is_stored = section->type != SHT_NOBITS && section->type != SHT_NULL;
        if (is_stored && section->size > 0 &&
            !st_fits(section->file_offset, section->size, elf->file->size)) {
            return st_fail(err, "truncated: it ends at byte %" PRIu64 ", before the end of %s",
                           elf->file->size, *section->name ? section->name : "a section");
        }
    }
    return true;
}

static bool read_sections(struct st_elf *elf, struct st_elf_tables *tables, struct st_error *err)
{
    struct st_cursor headers;
    if (tables->sections.offset == 0) {
        return true;
    }
    if (!read_large_counts(elf, tables, err) ||
        !read_section_table(elf, &tables->sections, &headers, err)) {
        return false;
    }

    elf->section_count = st_cursor_left(&headers) / tables->sections.entry_size;
    elf->sections = st_arena_new(elf->arena, struct st_elf_section, elf->section_count);
    if (!elf->sections) {
        return st_fail_memory(err);
    }
    struct st_cursor in = headers;
    for (size_t i = 0; i < elf->section_count; i++) {
        read_section(elf, &in, &elf->sections[i]);
    }
    return tables->names_index == SHN_UNDEF ||
           name_sections(elf, headers, tables->names_index, err);
}

void st_elf_read_segment(const struct st_elf *elf, struct st_cursor *in,
                         struct st_elf_segment *segment)
{
    segment->type = st_read_u32(in);
    if (elf->is_64) {
        segment->flags = st_read_u32(in);
    }
    segment->file_offset = st_elf_read_word(elf, in);
    segment->elf_addr = st_elf_read_word(elf, in);
    st_elf_read_word(elf, in); /* p_paddr */
    segment->file_size = st_elf_read_word(elf, in);
    segment->memory_size = st_elf_read_word(elf, in);
    if (!elf->is_64) {
        segment->flags = st_read_u32(in);
    }
    segment->alignment = st_elf_read_word(elf, in);
}

static bool read_segments(struct st_elf *elf, const struct st_elf_table *table,
                          struct st_error *err)
{
    struct st_cursor in;
    size_t entry_size = st_elf_segment_header_size(elf);
    if (table->count == 0) {
        return true;
    }
    if (!read_table(elf, "program headers", table, entry_size, &in, err)) {
        return false;
    }

    elf->segment_count = table->count;
    elf->segments = st_arena_new(elf->arena, struct st_elf_segment, elf->segment_count);
    if (!elf->segments) {
        return st_fail_memory(err);
    }
    for (size_t i = 0; i < elf->segment_count; i++) {
        st_elf_read_segment(elf, &in, &elf->segments[i]);
    }
    return true;
}

/* Lays the sections of an object file out as a linker would, so that an address means one byte. */
static void place_sections(struct st_elf *elf)
{
    uint64_t next = FIRST_MADE_UP_ADDRESS;
    for (size_t i = 0; i < elf->section_count; i++) {
        struct st_elf_section *section = &elf->sections[i];
        section->elf_addr = 0;
        if (section->flags & SHF_ALLOC) {
            section->elf_addr = next;
            next = st_align_up(next + section->size + 1, MADE_UP_ALIGNMENT);
        }
    }
}

struct st_elf *st_elf_open(const struct st_file *file, struct st_arena *arena, struct st_error *err)
{
    struct st_elf *elf = st_arena_new(arena, struct st_elf, 1);
    if (!elf) {
        st_fail_memory(err);
        return NULL;
    }
    elf->file = file;
    elf->arena = arena;

    struct st_elf_tables tables;
    if (!read_file_header(elf, &tables, err) || !read_sections(elf, &tables, err) ||
        !read_segments(elf, &tables.segments, err)) {
        st_error_prefix(err, "%s", file->path);
        return NULL;
    }

    pthread_mutex_init(&elf->lock, NULL);
    if (elf->type == ET_REL) {
        place_sections(elf);
    }
    st_elf_find_build_id(elf, &elf->build_id);
    return elf;
}

void st_elf_close(struct st_elf *elf)
{
    if (!elf) {
        return;
    }
    for (size_t i = 0; i < elf->section_count; i++) {
        if (elf->sections[i].content) {
            st_lazy_section_free(elf->sections[i].content);
        }
    }
    pthread_mutex_destroy(&elf->lock);
}

const struct st_elf_section *st_elf_section_named(const struct st_elf *elf, const char *name)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        if (strcmp(elf->sections[i].name, name) == 0) {
            return &elf->sections[i];
        }
    }
    return NULL;
}

const struct st_elf_section *st_elf_section_of_type(const struct st_elf *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        if (elf->sections[i].type == type) {
            return &elf->sections[i];
        }
    }
    return NULL;
}

bool st_elf_has_code(const struct st_elf *elf)
{
    const struct st_elf_section *text = st_elf_section_named(elf, ".text");
    return !text || text->type != SHT_NOBITS;
}

/* Only a program has DT_DEBUG. PT_INTERP would not tell, since the C library has that too. */
bool st_elf_is_dynamic_program(const struct st_elf *elf)
{
    unsigned word = st_elf_word_size(elf);
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type != PT_DYNAMIC ||
            !st_fits(segment->file_offset, segment->file_size, elf->file->size)) {
            continue;
        }

        struct st_error ignored;
        uint8_t tag[sizeof(uint64_t)];
        for (uint64_t at = 0;
             at < segment->file_size &&
             st_file_read(elf->file, segment->file_offset + at, tag, word, &ignored);
             at += 2ULL * word) {
            if ((elf->is_64 ? st_load64(tag, elf->big_endian) : st_load32(tag, elf->big_endian)) ==
                DT_DEBUG) {
                return true;
            }
        }
    }
    return false;
}

bool st_elf_addr_of_offset(const struct st_elf *elf, uint64_t file_offset, uint64_t *elf_addr)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && file_offset - segment->file_offset < segment->file_size) {
            *elf_addr = file_offset - segment->file_offset + segment->elf_addr;
            return true;
        }
    }
    return false;
}

bool st_elf_offset_of_addr(const struct st_elf *elf, uint64_t elf_addr, uint64_t *file_offset)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && elf_addr - segment->elf_addr < segment->file_size) {
            *file_offset = elf_addr - segment->elf_addr + segment->file_offset;
            return true;
        }
    }
    return false;
}

const struct st_arch *st_arch_of_elf(const struct st_elf *elf)
{
    bool fits = !elf->big_endian && elf->arch->word_size == st_elf_word_size(elf);
    return fits && st_arch_can_unwind(elf->arch) ? elf->arch : NULL;
}
