#include "locate/content_checksums.h"

#include <isa-l/crc64.h>

#include "base/scan.h"
#include "formats/dwarf/dwarf.h"
#include "formats/elf/symbols.h"
#include "table/pool.h"

#define READ_STEP (32 * ST_KIB)
#define PRESENT (1ULL << 32) /* so that no checksum is 0 */

static bool is_code(const struct st_elf_section *section)
{
    return (section->flags & SHF_EXECINSTR) || strcmp(section->name, ".gopclntab") == 0;
}

/* Those that names and lines come from. */
static bool is_dwarf(const struct st_elf_section *section)
{
    static const char *const kinds[] = {"info",   "abbrev",   "line", "line_str",   "str",
                                        "ranges", "rnglists", "addr", "str_offsets"};
    struct st_slice name = st_slice_of(section->name);
    bool is_debug = st_scan_literal(&name, ".debug_") || st_scan_literal(&name, ".zdebug_");
    for (size_t i = 0; is_debug && i < ST_COUNT(kinds); i++) {
        if (strcmp(name.text, kinds[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* Bytes that cannot be read count as none, and so make a difference. */
static uint32_t checksum_section(const struct st_file *file, const struct st_elf_section *section)
{
    uint8_t chunk[READ_STEP];
    struct st_error ignored;
    uint32_t checksum = UINT32_MAX;
    for (uint64_t at = 0; at < section->size; at += READ_STEP) {
        size_t size = st_min(section->size - at, READ_STEP);
        if (!st_file_read(file, section->file_offset + at, chunk, size, &ignored)) {
            break;
        }
        checksum = st_checksum(checksum, chunk, size);
    }
    return checksum;
}

/* These two add up their checksums, since strip and objcopy may change the order. */
static uint64_t sum_sections(const struct st_elf *elf,
                             bool (*counts)(const struct st_elf_section *section))
{
    uint64_t sum = 0;
    uint64_t room = elf->file->size; /* sections that overlap must not multiply the work */
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (section->type != SHT_NOBITS && section->size > 0 && section->size <= room &&
            counts(section)) {
            room -= section->size;
            sum = PRESENT | (uint32_t)(sum + checksum_section(elf->file, section));
        }
    }
    return sum;
}

static uint64_t sum_functions(struct st_elf *elf, uint32_t table_type)
{
    struct st_elf_symbols symbols;
    if (!st_elf_symbols_of_type(elf, table_type, &symbols)) {
        return 0;
    }

    uint64_t sum = 0;
    for (size_t i = 1; i < symbols.count; i++) {
        struct st_elf_symbol symbol = st_elf_symbol_at(&symbols, i);
        if (symbol.type == STT_FUNC && symbol.section != ST_NO_SECTION) {
            struct st_cursor in = st_lazy_section_cursor(symbols.names, symbol.name, ST_KIB);
            size_t length = strnlen((const char *)in.at, st_min(st_cursor_left(&in), ST_KIB));
            sum = PRESENT | (uint32_t)(sum + st_checksum((uint32_t)symbol.value, in.at, length));
        }
    }
    return sum;
}

static struct st_elf *holder_of(struct st_checksummed_files files, enum st_content_part part)
{
    bool is_loaded = part == ST_CONTENT_CODE || part == ST_CONTENT_EXPORTS;
    return is_loaded ? files.program : files.debug;
}

static uint64_t take_part(struct st_elf *elf, enum st_content_part part)
{
    switch (part) {
    case ST_CONTENT_CODE:
        return sum_sections(elf, is_code);
    case ST_CONTENT_EXPORTS:
        return sum_functions(elf, SHT_DYNSYM);
    case ST_CONTENT_SYMBOLS:
        return sum_functions(elf, SHT_SYMTAB);
    default:
        return st_dwarf_is_in(elf, ST_DWARF_MAIN) ? sum_sections(elf, is_dwarf) : 0;
    }
}

static uint64_t stamp_of(const struct st_file *file)
{
    const struct stat *status = &file->opened_as;
    uint64_t facts[] = {status->st_dev,
                        status->st_ino,
                        file->start,
                        file->size,
                        (uint64_t)status->st_ctim.tv_sec,
                        (uint64_t)status->st_ctim.tv_nsec};
    return st_file_is_in_memory(file) ? 0
                                      : crc64_ecma_refl(0, (const uint8_t *)facts, sizeof facts);
}

struct st_content_checksums st_content_checksums_take(struct st_checksummed_files files)
{
    struct st_content_checksums taken = {0};
    for (enum st_content_part part = 0; files.program && part < ST_CONTENT_PARTS; part++) {
        struct st_elf *elf = holder_of(files, part);
        taken.checksums[part] = take_part(elf, part);
        taken.stamps[part] = stamp_of(elf->file);
    }
    return taken;
}

bool st_content_checksums_match(const struct st_content_checksums *known,
                                struct st_checksummed_files files)
{
    for (enum st_content_part part = 0; part < ST_CONTENT_PARTS; part++) {
        struct st_elf *elf = holder_of(files, part);
        bool is_same_file = known->stamps[part] && known->stamps[part] == stamp_of(elf->file);
        uint64_t found = known->checksums[part] && !is_same_file ? take_part(elf, part) : 0;
        if (found && found != known->checksums[part]) {
            return false;
        }
    }
    return true;
}

uint32_t st_code_checksum(const struct st_file *file)
{
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    struct st_error ignored;
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, &ignored);
    uint32_t checksum = elf ? (uint32_t)take_part(elf, ST_CONTENT_CODE) : 0;
    st_elf_close(elf);
    return checksum;
}
