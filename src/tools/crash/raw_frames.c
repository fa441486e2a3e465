#include "tools/crash/raw_frames.h"

#include <ctype.h>

#include "base/scan.h"
#include "formats/elf/code.h"
#include "module/symbols_by_name.h"
#include "tools/crash/file_names.h"

#define PAGE_MASK 0xfff

bool st_find_holder(struct st_module *module, uint64_t elf_addr, struct st_holder *holder)
{
    uint32_t offset;
    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    if (!symbols || !st_layout_find(&module->code.layout, elf_addr, &offset)) {
        return false;
    }
    const struct st_symbol *symbol = st_symbol_table_find(&symbols->table, offset);
    if (symbol) {
        holder->start = elf_addr - (offset - symbol->start);
        holder->size = symbol->flags & ST_SYMBOL_UNSIZED ? 0 : symbol->end - symbol->start;
        holder->name = st_symbol_name(&symbols->table, symbol);
    }
    return symbol;
}

uint64_t st_raw_frame_unmoved(const struct st_raw_frame *clue)
{
    return clue->is_moved ? st_elf_addr_after_call(clue->followed_in->elf, clue->elf_addr)
                          : clue->elf_addr;
}

/* A search for the function that a clue names, among those that share the name. */
struct naming {
    struct st_module *module;
    const struct st_raw_frame *clue;
    uint64_t runtime_addr;
    unsigned seen;
    unsigned fitting;
    uint64_t elf_addr; /* of the frame, in the last that fits */
};

static size_t first_symbol_above(const struct st_symbol_table *table, uint32_t offset)
{
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (table->symbols[middle].start <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/*
 * The kernel knows no sizes: it prints the distance to the next symbol, or to the page's end. It
 * leaves some labels out of its table, so the next symbol may come after those.
 */
static bool has_kernel_size(const struct naming *naming, const struct st_found_symbol *symbol)
{
    uint32_t offset;
    uint64_t size = naming->clue->size;
    const struct st_layout *layout = &naming->module->code.layout;
    const struct st_module_symbols *symbols = st_module_symbols(naming->module, ST_SPACE_CODE);
    if (size == symbol->size || !symbols || !st_layout_find(layout, symbol->elf_addr, &offset)) {
        return size == symbol->size;
    }

    const struct st_symbol_table *table = &symbols->table;
    struct st_span section = st_layout_span(layout, symbol->elf_addr);
    uint64_t room = section.last - (symbol->elf_addr - section.elf_addr);
    for (size_t i = first_symbol_above(table, offset); i < table->count; i++) {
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
static bool has_page_offset(const struct naming *naming, uint64_t *elf_addr)
{
    const struct st_elf *elf = naming->module->elf;
    uint64_t shortfall = (naming->runtime_addr - *elf_addr) & PAGE_MASK;
    bool may_be_thumb = elf ? elf->machine == EM_ARM : naming->runtime_addr <= UINT32_MAX;
    *elf_addr += shortfall;
    return shortfall <= may_be_thumb;
}

static bool visit_namesake(const struct st_found_symbol *symbol, void *context)
{
    struct naming *naming = context;
    const struct st_raw_frame *clue = naming->clue;
    bool fits;
    uint64_t elf_addr = symbol->elf_addr + clue->offset;
    if (clue->kind == ST_RAW_KERNEL_SYMBOL) {
        fits = has_kernel_size(naming, symbol);
    } else if (clue->kind == ST_RAW_SYMBOL) {
        fits = has_page_offset(naming, &elf_addr);
    } else {
        elf_addr = clue->elf_addr;
        fits = symbol->size == 0 || elf_addr - symbol->elf_addr <= symbol->size;
    }

    naming->seen++;
    if (fits && (naming->fitting == 0 || elf_addr != naming->elf_addr)) {
        naming->fitting++;
        naming->elf_addr = elf_addr;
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
static void visit_suffixed(struct naming *naming)
{
    const struct st_module_symbols *symbols = st_module_symbols(naming->module, ST_SPACE_CODE);
    for (uint32_t i = 0; symbols && i < symbols->table.count; i++) {
        const struct st_symbol *symbol = &symbols->table.symbols[i];
        struct st_slice name = st_symbol_name(&symbols->table, symbol);
        if (st_scan_literal(&name, naming->clue->symbol) && is_cut_suffix(name)) {
            struct st_found_symbol found = {
                .elf_addr = st_layout_address(&naming->module->code.layout, symbol->start),
                .size = symbol->flags & ST_SYMBOL_UNSIZED ? 0 : symbol->end - symbol->start,
            };
            visit_namesake(&found, naming);
        }
    }
}

static enum st_raw_frame_outcome find_named(struct naming *naming)
{
    const struct st_raw_frame *clue = naming->clue;
    st_module_each_function_named(naming->module, st_untyped_slice(clue->symbol), visit_namesake,
                                  naming);
    if (naming->fitting == 0 && clue->kind == ST_RAW_KERNEL_SYMBOL) {
        visit_suffixed(naming);
    }

    if (naming->fitting == 0) {
        return naming->seen ? ST_RAW_MISFIT : ST_RAW_UNNAMED;
    }
    return naming->fitting == 1 ? ST_RAW_PLACED : ST_RAW_AMBIGUOUS;
}

enum st_raw_frame_outcome st_place_name(const struct st_raw_frame *clue)
{
    return find_named(&(struct naming){.module = clue->followed_in, .clue = clue});
}

static enum st_raw_frame_outcome follow_symbol(struct st_raw_frame *clue, uint64_t runtime_addr)
{
    struct naming naming = {clue->followed_in, clue, runtime_addr};
    enum st_raw_frame_outcome outcome = find_named(&naming);
    clue->elf_addr = naming.elf_addr;
    return outcome;
}

/* A debug file lacks the program's offsets, so the way through the segment's start stays. */
static bool follow_code_range(struct st_raw_frame *clue)
{
    const struct st_elf *elf = clue->followed_in->elf;
    if (elf && clue->has_file_offset && st_elf_has_code(elf)) {
        return st_elf_addr_of_offset(elf, clue->file_offset, &clue->elf_addr);
    }

    uint64_t start = 0;
    bool found = st_find_code_mapping(elf, clue->size, &start);
    clue->elf_addr = start + clue->offset;
    return found && clue->offset < clue->size;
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

static bool follow_range(struct st_parsed_crash *evidence, struct st_raw_frame *clue,
                         uint64_t runtime_addr)
{
    const struct st_module *module = clue->followed_in;
    struct st_mapped_range *range = &evidence->ranges.items[clue->range - 1];
    if (!module->elf) {
        uint64_t offset = runtime_addr - st_range_run_start(evidence, clue->range);
        clue->elf_addr = add_base(module, offset, runtime_addr);
        return true;
    }

    if (range->placed_for != module) {
        range->placed_for = module;
        range->is_misfit =
            st_place_range(evidence, clue->range, module->elf, &range->bias) == ST_FIT_REFUTED;
    }
    clue->elf_addr = runtime_addr - range->bias;
    return !range->is_misfit;
}

/* Libraries begin at 0, and so does a program that was loaded elsewhere, and all of Android's. */
static bool takes_elf_addr(const struct st_parsed_crash *evidence, const struct st_raw_frame *clue,
                           uint64_t runtime_addr)
{
    if (st_module_takes_elf_addr(clue->followed_in, clue->offset)) {
        return true;
    }
    const char *path = st_image_of(evidence, clue)->path;
    return runtime_addr != clue->offset ||
           st_is_library_name(st_base_name(st_untyped_slice(path))) || st_is_from_android(evidence);
}

static enum st_raw_frame_outcome follow(struct st_parsed_crash *evidence, struct st_raw_frame *clue,
                                        uint64_t runtime_addr)
{
    switch (clue->kind) {
    case ST_RAW_RUNTIME:
        return follow_range(evidence, clue, runtime_addr) ? ST_RAW_PLACED : ST_RAW_MISFIT;
    case ST_RAW_CODE_RANGE:
        if (!clue->followed_in->elf) {
            return ST_RAW_UNBASED;
        }
        return follow_code_range(clue) ? ST_RAW_PLACED : ST_RAW_MISFIT;
    case ST_RAW_SYMBOL:
    case ST_RAW_KERNEL_SYMBOL:
        return follow_symbol(clue, runtime_addr);
    case ST_RAW_FILE:
        clue->elf_addr = add_base(clue->followed_in, clue->offset, runtime_addr);
        return ST_RAW_PLACED;
    default:
        clue->elf_addr = clue->offset;
        return takes_elf_addr(evidence, clue, runtime_addr) ? ST_RAW_PLACED : ST_RAW_UNBASED;
    }
}

enum st_raw_frame_outcome st_locate_raw_frame_anew(struct st_parsed_crash *evidence, size_t index,
                                                   struct st_module *module)
{
    struct st_raw_frame *clue = &evidence->clues.items[index];
    clue->followed_in = module;
    clue->is_stray = clue->is_junk = false;
    clue->outcome = follow(evidence, clue, evidence->crash.frames.items[index].address);
    return clue->outcome;
}
