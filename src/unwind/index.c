#include "unwind/index.h"

#include "base/must.h"
#include "base/sort.h"
#include "formats/elf/sections.h"
#include "module/elf_module.h"

#define HEADER_VERSION 1
#define PAIR_SIZE 8

static struct st_lazy_section *content_of(struct st_module *module, struct st_elf *elf,
                                          const struct st_elf_section *section)
{
    struct st_error err;
    struct st_lazy_section *content = section ? st_elf_lazy_section(elf, section, &err) : NULL;
    if (section && !content) {
        st_warn(&module->settings->warner, "%s: %s", elf->file->path, err.message);
    }
    return content && content->size > 0 && content->size <= ST_MAX_CFI_SIZE ? content : NULL;
}

/* For a file without section headers: the bytes from an address to the end of their segment. */
static struct st_lazy_section *content_from(struct st_elf *elf, uint64_t elf_addr)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        uint64_t skipped = elf_addr - segment->elf_addr;
        if (segment->type != PT_LOAD || skipped >= segment->file_size) {
            continue;
        }
        uint64_t size = st_min(segment->file_size - skipped, ST_MAX_CFI_SIZE);
        struct st_lazy_section_origin origin = {elf->file, segment->file_offset + skipped, size,
                                                size};
        struct st_lazy_section *content =
            st_must(st_arena_new(elf->arena, struct st_lazy_section, 1));
        st_lazy_section_init(content, "a segment", &origin, elf->arena);
        return content;
    }
    return NULL;
}

static struct st_cfi_section section_named(struct st_module *module, const char *name)
{
    const struct st_elf_section *section = st_elf_section_named(module->elf, name);
    return (struct st_cfi_section){content_of(module, module->elf, section),
                                   section ? section->elf_addr : 0, !module->elf->is_64};
}

static struct st_cfi_section find_header(struct st_module *module)
{
    struct st_elf *elf = module->elf;
    for (size_t i = 0; elf->section_count == 0 && i < elf->segment_count; i++) {
        uint64_t elf_addr = elf->segments[i].elf_addr;
        if (elf->segments[i].type == PT_GNU_EH_FRAME) {
            return (struct st_cfi_section){content_from(elf, elf_addr), elf_addr, !elf->is_64};
        }
    }
    return section_named(module, ".eh_frame_hdr");
}

/* Every linker writes its table in one encoding; with any other we make our own. */
static void open_eh_frame(struct st_module *module, struct st_cfi_index *index)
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
            (struct st_cfi_section){content_from(module->elf, elf_addr), elf_addr, header.is_32};
    }

    uint64_t count = st_cfi_read_address(&header, &in, count_encoding);
    if (index->section.content && table_encoding == (ST_PE_DATA_RELATIVE | ST_PE_S32) &&
        count > 0 && count <= st_cursor_left(&in) / PAIR_SIZE) {
        index->table = in.at;
        index->table_base = header.elf_addr;
        index->count = (uint32_t)count;
    }
}

static void open_debug_frame(struct st_module *module, struct st_cfi_index *index)
{
    const struct st_elf_module *format = module->format;
    struct st_elf *files[] = {module->elf, format->separate};
    index->section.is_32 = !module->elf->is_64;
    index->section.is_debug_frame = true;
    for (size_t i = 0; i < ST_COUNT(files) && files[i] && !index->section.content; i++) {
        const struct st_elf_section *section = st_elf_debug_section(files[i], "frame", "");
        index->section.content = content_of(module, files[i], section);
    }
}

/* The FDEs of functions that the linker dropped start at 0 or outside the code. */
static bool is_live(const struct st_module_code *code, const struct st_fde *fde, uint32_t *start)
{
    return fde->size > 0 && st_layout_find(&code->layout, fde->elf_addr, start) &&
           (fde->elf_addr != 0 || code->zero_size == 0 || fde->size == code->zero_size);
}

static void scan(struct st_module *module, struct st_cfi_index *index)
{
    ST_AUTO_FREE st_u64s items = {0};
    ST_AUTO_FREE st_u64s spare = {0};
    struct st_fde fde = {0};
    enum st_entry_kind kind = ST_ENTRY_OTHER;
    for (uint64_t next = 0; kind != ST_ENTRY_END;) {
        uint32_t offset = (uint32_t)next;
        uint32_t start;
        kind = st_cfi_read_entry(&index->section, &next, &fde);
        if (kind == ST_ENTRY_FDE && is_live(&module->code, &fde, &start)) {
            st_vec_add(&items, st_sort_item(start, offset));
        }
    }

    if (items.count > 0) {
        st_must(st_sort_items(&items, &spare));
        index->items =
            st_must(st_arena_copy(&module->arena, items.items, items.count * sizeof(uint64_t)));
        index->count = (uint32_t)items.count;
    }
}

const struct st_cfi_index *st_cfi_index_make(struct st_module *module, enum st_cfi_kind kind)
{
    struct st_cfi_index *index = st_must(st_arena_new(&module->arena, struct st_cfi_index, 1));
    index->layout = &module->code.layout;
    if (kind == ST_EH_FRAME) {
        open_eh_frame(module, index);
    } else {
        open_debug_frame(module, index);
    }
    if (index->section.content && !index->table) {
        scan(module, index);
    }

    index->rows =
        st_must(st_arena_reserve(&module->arena, (index->count + 1) * sizeof *index->rows));
    return index;
}

static uint64_t table_address(const struct st_cfi_index *index, size_t number, size_t half)
{
    const uint8_t *at = index->table + number * PAIR_SIZE + half * (PAIR_SIZE / 2);
    return index->table_base + (uint64_t)(int32_t)st_load32(at, false);
}

bool st_cfi_index_find(const struct st_cfi_index *index, uint64_t elf_addr, uint32_t *number,
                       uint64_t *offset)
{
    size_t count = 0;
    uint32_t code_offset;
    if (index->table) {
        count = ST_PARTITION_POINT(i, index->count, table_address(index, i, 0) <= elf_addr);
    } else if (index->count > 0 && st_layout_find(index->layout, elf_addr, &code_offset)) {
        count = st_count_at_most(index->items, index->count, st_sort_item(code_offset, UINT32_MAX));
    }
    if (count == 0) {
        return false;
    }

    *number = (uint32_t)count - 1;
    *offset = index->table ? table_address(index, *number, 1) - index->section.elf_addr
                           : st_sort_payload(index->items[*number]);
    return true;
}
