#include "tools/crash/resolve/elf_address.h"

#include <ctype.h>

#include "arch/arch.h"
#include "base/scan.h"
#include "base/sort.h"
#include "formats/elf/code.h"
#include "module/symbols_by_name.h"
#include "tools/crash/file_names.h"

#define PAGE_MASK 0xfff

uint64_t st_raw_frame_unmoved(const struct st_raw_frame *raw)
{
    return raw->is_moved ? st_elf_addr_after_call(raw->module->elf, raw->elf_addr) : raw->elf_addr;
}

/* A search for the function that a raw frame names, among those that share the name. */
struct logged_name_search {
    struct st_module *module;
    const struct st_raw_frame *raw;
    uint64_t runtime_addr;
    unsigned seen;
    unsigned fitting;
    uint64_t elf_addr; /* of the frame, in the last that fits */
};

/*
 * The kernel knows no sizes: it prints the distance to the next symbol, or to the page's end. It
 * leaves some labels out of its table, so the next symbol may come after those.
 */
static bool has_kernel_size(const struct logged_name_search *search,
                            const struct st_found_symbol *symbol)
{
    uint32_t offset;
    uint64_t size = search->raw->size;
    const struct st_layout *layout = &search->module->code.layout;
    const struct st_module_symbols *symbols = st_module_symbols(search->module, ST_SPACE_CODE);
    if (size == symbol->size || !symbols || !st_layout_find(layout, symbol->elf_addr, &offset)) {
        return size == symbol->size;
    }

    const struct st_symbol_table *table = &symbols->table;
    struct st_span section = st_layout_span(layout, symbol->elf_addr);
    uint64_t room = section.last - (symbol->elf_addr - section.elf_addr);
    size_t above = ST_PARTITION_POINT(i, table->count, table->symbols[i].start <= offset);
    for (size_t i = above; i < table->count; i++) {
        uint64_t distance = table->symbols[i].start - offset;
        if (distance >= room) {
            break;
        }
        if (distance >= size || !(table->symbols[i].flags & ST_SYMBOL_UNSIZED)) {
            return distance == size;
        }
    }
    return size - symbol->size <= PAGE_MASK;
}

/* glibc counts from the symbol's value, whose low bit is set if it is Thumb code. */
static bool has_page_offset(const struct logged_name_search *search, uint64_t *elf_addr)
{
    const struct st_elf *elf = search->module->elf;
    uint64_t shortfall = (search->runtime_addr - *elf_addr) & PAGE_MASK;
    bool may_be_thumb = elf ? elf->arch->mode_bit : search->runtime_addr <= UINT32_MAX;
    *elf_addr += shortfall;
    return shortfall <= may_be_thumb;
}

static bool visit_symbol(const struct st_found_symbol *symbol, void *context)
{
    struct logged_name_search *search = context;
    const struct st_raw_frame *raw = search->raw;
    bool fits;
    uint64_t elf_addr = symbol->elf_addr + raw->offset;
    if (raw->kind == ST_RAW_KERNEL_SYMBOL) {
        fits = has_kernel_size(search, symbol);
    } else if (raw->kind == ST_RAW_SYMBOL) {
        fits = has_page_offset(search, &elf_addr);
    } else {
        elf_addr = raw->elf_addr;
        fits = symbol->size == 0 || elf_addr - symbol->elf_addr <= symbol->size;
    }

    search->seen++;
    if (fits && (search->fitting == 0 || elf_addr != search->elf_addr)) {
        search->fitting++;
        search->elf_addr = elf_addr;
    }
    return true;
}

static bool is_cut_suffix(struct st_slice suffix)
{
    return st_slice_starts(suffix, "$") || st_slice_starts(suffix, ".cfi") ||
           (st_scan_literal(&suffix, ".") && suffix.length > 0 &&
            isdigit((unsigned char)suffix.text[0]));
}

/* The first kernels that were built with LTO and CFI cut more than ".llvm.N" from a name. */
static void visit_suffixed(struct logged_name_search *search)
{
    const struct st_module_symbols *symbols = st_module_symbols(search->module, ST_SPACE_CODE);
    for (uint32_t i = 0; symbols && i < symbols->table.count; i++) {
        const struct st_symbol *symbol = &symbols->table.symbols[i];
        struct st_slice name = st_symbol_name(&symbols->table, symbol);
        if (st_scan_literal(&name, search->raw->symbol->chars) && is_cut_suffix(name)) {
            struct st_found_symbol found = {
                .elf_addr = st_layout_address(&search->module->code.layout, symbol->start),
                .size = symbol->flags & ST_SYMBOL_UNSIZED ? 0 : symbol->end - symbol->start,
            };
            visit_symbol(&found, search);
        }
    }
}

static enum st_raw_frame_outcome find_named(struct logged_name_search *search)
{
    const struct st_raw_frame *raw = search->raw;
    st_module_each_function_named(search->module, st_text_slice(raw->symbol), visit_symbol, search);
    if (search->fitting == 0 && raw->kind == ST_RAW_KERNEL_SYMBOL) {
        visit_suffixed(search);
    }

    if (search->fitting == 0) {
        return search->seen ? ST_RAW_CONFLICT : ST_RAW_NO_SYMBOL;
    }
    return search->fitting == 1 ? ST_RAW_LOCATED : ST_RAW_AMBIGUOUS;
}

enum st_raw_frame_outcome st_match_logged_name(const struct st_raw_frame *raw)
{
    return find_named(&(struct logged_name_search){.module = raw->module, .raw = raw});
}

static enum st_raw_frame_outcome locate_by_symbol(struct st_raw_frame *raw, uint64_t runtime_addr)
{
    struct logged_name_search search = {raw->module, raw, runtime_addr};
    enum st_raw_frame_outcome outcome = find_named(&search);
    raw->elf_addr = search.elf_addr;
    return outcome;
}

/* A debug file lacks the program's offsets, so the way through the segment's start stays. */
static bool locate_in_code_mapping(struct st_raw_frame *raw)
{
    const struct st_elf *elf = raw->module->elf;
    if (elf && raw->has_file_offset && st_elf_has_code(elf)) {
        return st_elf_addr_of_offset(elf, raw->file_offset, &raw->elf_addr);
    }

    uint64_t start = 0;
    bool found = st_find_code_mapping(elf, raw->size, &start);
    raw->elf_addr = start + raw->offset;
    return found && raw->offset < raw->size;
}

/*
 * For an offset from the file's lowest mapping. A GSYM file has ELF addresses but no segments; if
 * it covers the runtime address itself, the program is not position-independent.
 */
static uint64_t add_base(const struct st_module *module, uint64_t offset, uint64_t runtime_addr)
{
    uint32_t ignored;
    if (module->elf) {
        return offset + st_lowest_elf_addr(module->elf);
    }
    bool is_fixed = module->least_image_base == 0 &&
                    st_layout_find(&module->code.layout, runtime_addr, &ignored);
    return is_fixed ? runtime_addr : offset;
}

static bool locate_in_mapping(struct st_raw_frame *raw, uint64_t runtime_addr)
{
    const struct st_module *module = raw->module;
    struct st_logged_mapping *mapping = raw->mapping;
    if (!module->elf) {
        uint64_t offset = runtime_addr - st_mapping_run_start(mapping);
        raw->elf_addr = add_base(module, offset, runtime_addr);
        return true;
    }

    if (mapping->bias_module != module) {
        mapping->bias_module = module;
        mapping->has_conflict =
            st_infer_load_bias(mapping, module->elf, &mapping->bias) == ST_FIT_REFUTED;
    }
    raw->elf_addr = runtime_addr - mapping->bias;
    return !mapping->has_conflict;
}

/* Libraries begin at 0, and so does a program that was loaded elsewhere, and all of Android's. */
static bool takes_elf_addr(const struct st_parsed_crash *parsed, const struct st_raw_frame *raw,
                           uint64_t runtime_addr)
{
    return st_module_takes_elf_addr(raw->module, raw->offset) || runtime_addr != raw->offset ||
           st_is_library_name(st_text_slice(raw->file->path)) || parsed->is_from_android;
}

static enum st_raw_frame_outcome locate_bare(struct st_raw_frame *raw, uint64_t runtime_addr)
{
    const struct st_elf *elf = raw->module->elf;
    bool is_placed = raw->file->placed_module == raw->module;
    raw->elf_addr = runtime_addr - (is_placed ? raw->file->bias : 0);
    return is_placed || (elf && elf->type == ET_EXEC) ? ST_RAW_LOCATED : ST_RAW_NO_BIAS;
}

static enum st_raw_frame_outcome locate(struct st_parsed_crash *parsed, struct st_raw_frame *raw,
                                        uint64_t runtime_addr)
{
    switch (raw->kind) {
    case ST_RAW_RUNTIME:
        return locate_in_mapping(raw, runtime_addr) ? ST_RAW_LOCATED : ST_RAW_CONFLICT;
    case ST_RAW_BARE:
        return locate_bare(raw, runtime_addr);
    case ST_RAW_CODE_MAPPING:
        if (!raw->module->elf) {
            return ST_RAW_NO_BASE;
        }
        return locate_in_code_mapping(raw) ? ST_RAW_LOCATED : ST_RAW_CONFLICT;
    case ST_RAW_SYMBOL:
    case ST_RAW_KERNEL_SYMBOL:
        return locate_by_symbol(raw, runtime_addr);
    case ST_RAW_FILE:
        raw->elf_addr = add_base(raw->module, raw->offset, runtime_addr);
        return ST_RAW_LOCATED;
    default:
        raw->elf_addr = raw->offset;
        return takes_elf_addr(parsed, raw, runtime_addr) ? ST_RAW_LOCATED : ST_RAW_NO_BASE;
    }
}

enum st_raw_frame_outcome st_locate_raw_frame_anew(struct st_parsed_crash *parsed, size_t index,
                                                   struct st_module *module)
{
    struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    raw->module = module;
    raw->is_stray = raw->is_junk = false;
    raw->outcome = locate(parsed, raw, parsed->crash.frames.items[index].address);
    return raw->outcome;
}
