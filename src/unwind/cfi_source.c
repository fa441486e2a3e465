/* Finding the FDE of an address: by the linker's table in .eh_frame_hdr, or by one that we make. */
#include "base/sort.h"
#include "formats/elf/sections.h"
#include "module/elf_module.h"
#include "unwind/source.h"

#define HEADER_VERSION 1
#define PAIR_SIZE 8

struct fde_index {
    struct st_cfi_section section;
    uint32_t count; /* 0 if the module has no such section */

    /* The linker's: pairs of a function's and its FDE's distance from table_base. Or NULL. */
    const uint8_t *table;
    uint64_t table_base;

    /* Else ours: st_sort_items of a function's code offset and its FDE's offset. */
    const uint64_t *items;
    const struct st_layout *layout;
};

static struct st_cfi_section section_named(struct st_module *module, const char *name)
{
    const struct st_elf_section *section = st_elf_section_named(module->elf, name);
    return (struct st_cfi_section){st_rule_section(module, module->elf, section),
                                   section ? section->elf_addr : 0, !module->elf->is_64};
}

static struct st_cfi_section find_header(struct st_module *module)
{
    struct st_elf *elf = module->elf;
    for (size_t i = 0; elf->section_count == 0 && i < elf->segment_count; i++) {
        uint64_t elf_addr = elf->segments[i].elf_addr;
        if (elf->segments[i].type == PT_GNU_EH_FRAME) {
            return (struct st_cfi_section){st_rule_segment(elf, elf_addr), elf_addr, !elf->is_64};
        }
    }
    return section_named(module, ".eh_frame_hdr");
}

/* Every linker writes its table in one encoding; with any other we make our own. */
static void find_eh_frame(struct st_module *module, struct fde_index *index)
{
    index->section = section_named(module, ".eh_frame");
    struct st_cfi_section header = find_header(module);
    if (!header.content) {
        return;
    }

    struct st_cursor in = st_lazy_section_block(header.content, 0, header.content->size);
    uint8_t version = st_read_u8(&in);
    uint8_t address_encoding = st_read_u8(&in);
    uint8_t count_encoding = st_read_u8(&in);
    uint8_t table_encoding = st_read_u8(&in);
    uint64_t elf_addr = st_cfi_read_address(&header, &in, address_encoding);
    if (in.failed || version != HEADER_VERSION) {
        return;
    }
    if (module->elf->section_count == 0) {
        index->section =
            (struct st_cfi_section){st_rule_segment(module->elf, elf_addr), elf_addr, header.is_32};
    }

    uint64_t count = st_cfi_read_address(&header, &in, count_encoding);
    if (index->section.content && table_encoding == (ST_PE_DATA_RELATIVE | ST_PE_S32) &&
        count > 0 && count <= st_cursor_left(&in) / PAIR_SIZE) {
        index->table = in.at;
        index->table_base = header.elf_addr;
        index->count = (uint32_t)count;
    }
}

static void find_debug_frame(struct st_module *module, struct fde_index *index)
{
    const struct st_elf_module *format = module->format;
    struct st_elf *files[] = {module->elf, format->separate};
    index->section.is_32 = !module->elf->is_64;
    index->section.is_debug_frame = true;
    for (size_t i = 0; i < ST_COUNT(files) && files[i] && !index->section.content; i++) {
        const struct st_elf_section *section = st_elf_debug_section(files[i], "frame", "");
        index->section.content = st_rule_section(module, files[i], section);
    }
}

/* The FDEs of functions that the linker dropped start at 0 or outside the code. */
static bool is_live(const struct st_module_code *code, const struct st_fde *fde, uint32_t *start)
{
    return fde->size > 0 && st_layout_find(&code->layout, fde->elf_addr, start) &&
           (fde->elf_addr != 0 || code->zero_size == 0 || fde->size == code->zero_size);
}

static void scan(struct st_module *module, struct fde_index *index)
{
    ST_AUTO_FREE st_u64s items = {0};
    ST_AUTO_FREE st_u64s spare = {0};
    struct st_fde fde = {0};
    enum st_entry_kind kind = ST_ENTRY_OTHER;
    for (uint64_t next = 0; kind != ST_ENTRY_END;) {
        uint32_t offset = (uint32_t)next;
        uint32_t start;
        kind = st_cfi_read_entry(&index->section, &next, &fde);
        if (kind == ST_ENTRY_FDE && is_live(&module->code, &fde, &start) &&
            !st_vec_push(&items, st_sort_item(start, offset))) {
            st_note_memory_failure();
            return;
        }
    }

    if (items.count > 0) {
        size_t size = items.count * sizeof *items.items;
        index->items = st_allocated(st_sort_items(&items, &spare)
                                        ? st_arena_copy(&module->arena, items.items, size)
                                        : NULL);
        index->count = index->items ? (uint32_t)items.count : 0;
    }
}

static const void *make_index(struct st_module *module, uint32_t *count,
                              void (*find_section)(struct st_module *, struct fde_index *))
{
    struct fde_index *index = st_allocated(st_arena_new(&module->arena, struct fde_index, 1));
    if (!index) {
        *count = 0;
        return NULL;
    }
    index->layout = &module->code.layout;
    find_section(module, index);
    if (index->section.content && !index->table) {
        scan(module, index);
    }
    *count = index->count;
    return index;
}

static const void *open_eh_frame(struct st_module *module, uint32_t *count)
{
    return make_index(module, count, find_eh_frame);
}

static const void *open_debug_frame(struct st_module *module, uint32_t *count)
{
    return make_index(module, count, find_debug_frame);
}

static uint64_t table_address(const struct fde_index *index, size_t number, size_t half)
{
    const uint8_t *at = index->table + number * PAIR_SIZE + half * (PAIR_SIZE / 2);
    return index->table_base + (uint64_t)(int32_t)st_load32(at, false);
}

static bool find_fde(const void *table, uint64_t elf_addr, uint32_t *number)
{
    const struct fde_index *index = table;
    size_t count = 0;
    uint32_t code_offset;
    if (index->table) {
        count = ST_PARTITION_POINT(i, index->count, table_address(index, i, 0) <= elf_addr);
    } else if (index->count > 0 && st_layout_find(index->layout, elf_addr, &code_offset)) {
        count = st_count_at_most(index->items, index->count, st_sort_item(code_offset, UINT32_MAX));
    }
    *number = (uint32_t)count - 1;
    return count > 0;
}

static enum st_row_status compile_fde(const void *table, uint32_t number, uint64_t elf_addr,
                                      struct st_row *row)
{
    const struct fde_index *index = table;
    uint64_t offset = index->table ? table_address(index, number, 1) - index->section.elf_addr
                                   : st_sort_payload(index->items[number]);
    struct st_fde fde = {0};
    if (st_cfi_read_entry(&index->section, &offset, &fde) != ST_ENTRY_FDE) {
        return ST_ROW_DAMAGED;
    }
    if (elf_addr - fde.elf_addr >= fde.size) {
        return ST_ROW_NONE;
    }
    return st_row_compile(&index->section, &fde, elf_addr, row) ? ST_ROW_FOUND : ST_ROW_DAMAGED;
}

const struct st_rule_source st_eh_frame_source = {open_eh_frame, find_fde, compile_fde};
const struct st_rule_source st_debug_frame_source = {open_debug_frame, find_fde, compile_fde};
