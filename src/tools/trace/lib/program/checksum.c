#include "tools/trace/lib/program/checksum.h"

#include "base/scan.h"
#include "formats/elf/notes.h"
#include "formats/elf/sections.h"
#include "formats/elf/standalone.h"
#include "formats/elf/symbols.h"
#include "tools/trace/lib/file/layout.h"

/* A sum, as strip and objcopy may reorder the table. */
static void sum_symbols(struct st_elf *elf, uint32_t checksums[ST_CHECKSUM_KINDS])
{
    struct st_elf_symbols table;
    if (!st_elf_symbols_of_type(elf, SHT_SYMTAB, &table)) {
        return;
    }
    for (size_t i = 1; i < table.count; i++) {
        struct st_elf_symbol symbol = st_elf_symbol_at(&table, i);
        struct st_slice name = st_lazy_section_string(table.names, symbol.name);
        bool is_name = symbol.type <= STT_FUNC && name.length > 0 && name.length <= ST_MAX_CHUNK &&
                       name.text[0] != '$' && name.text[0] != '.';
        if (is_name && symbol.section != ST_NO_SECTION) {
            checksums[symbol.binding == STB_LOCAL ? ST_CHECKSUM_LOCALS : ST_CHECKSUM_GLOBALS] +=
                st_file_checksum(name.text, name.length) * ((uint32_t)symbol.value | 1);
        }
    }
}

static uint32_t sum_section(struct st_elf *elf, const struct st_elf_section *section)
{
    struct st_error ignored;
    struct st_lazy_section *content = section ? st_elf_lazy_section(elf, section, &ignored) : NULL;
    if (!content) {
        return 0;
    }
    struct st_cursor in = st_lazy_section_block(content, 0, st_min(content->size, ST_MAX_CHUNK));
    return in.failed ? 0 : st_file_checksum(in.at, st_cursor_left(&in));
}

static uint32_t sum_code(struct st_elf *elf)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (section->type == SHT_PROGBITS && (section->flags & SHF_EXECINSTR)) {
            sum += sum_section(elf, section);
        }
    }
    return sum;
}

static void take_checksums(struct st_elf *elf, uint32_t checksums[ST_CHECKSUM_KINDS])
{
    sum_symbols(elf, checksums);
    checksums[ST_CHECKSUM_CODE] = sum_code(elf);
    checksums[ST_CHECKSUM_LINES] = sum_section(elf, st_elf_section_named(elf, ".debug_line"));
}

void st_put_trace_checksum(struct st_buffer *out, const char *path)
{
    ST_CLEANUP(st_standalone_elf_close) struct st_standalone_elf opened;
    struct st_error ignored;
    struct st_elf *elf = st_standalone_elf_open(&opened, path, &ignored);
    if (elf && elf->build_id.size) {
        st_put(out, st_build_id_format(&elf->build_id, (char[ST_BUILD_ID_TEXT_SIZE]){0}));
    } else if (elf) {
        uint32_t checksums[ST_CHECKSUM_KINDS] = {0};
        take_checksums(elf, checksums);
        for (size_t i = 0; i < ST_CHECKSUM_KINDS; i++) {
            st_put_format(out, ":%08x", checksums[i]);
        }
    }
}

bool st_trace_checksum_parse(struct st_trace_checksum *fingerprint, struct st_slice text)
{
    *fingerprint = (struct st_trace_checksum){0};
    if (!st_slice_starts(text, ":")) {
        return st_build_id_parse(&fingerprint->id, text);
    }
    for (size_t i = 0; i < ST_CHECKSUM_KINDS; i++) {
        uint64_t checksum;
        if (!st_scan_literal(&text, ":") || !st_scan_hex(&text, &checksum)) {
            return false;
        }
        fingerprint->checksums[i] = (uint32_t)checksum;
    }
    return true;
}

void st_check_trace_checksum(struct st_build_check *check, struct st_elf *elf,
                             const struct st_trace_checksum *fingerprint)
{
    if (fingerprint->id.size) {
        st_check_build_id(check, &fingerprint->id);
        return;
    }

    static const char *const names[] = {"instructions", "symbols", "symbols", "lines"};
    /* What ran may have been a stripped copy of this file, or the other way round. */
    uint32_t checksums[ST_CHECKSUM_KINDS] = {0};
    take_checksums(elf, checksums);
    for (size_t i = 0; i < ST_CHECKSUM_KINDS; i++) {
        if (!checksums[i] || !fingerprint->checksums[i]) {
            continue;
        }
        if (checksums[i] == fingerprint->checksums[i]) {
            st_check_confirm(check);
        } else {
            st_check_refute(check, "its %s are not those of the file that ran", names[i]);
        }
    }
}
