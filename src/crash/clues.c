#include "crash/clues.h"

#include <inttypes.h>

#include "base/scan.h"
#include "symbolize/find.h"

#define PAGE_MASK 0xfff
#define MOST_CLUES_JUDGED 32

/* The code symbol that names an address. */
struct holder {
    uint64_t start;
    struct st_slice name;
    bool is_sized;
};

static bool find_holder(struct st_module *module, uint64_t elf_addr, struct holder *holder)
{
    uint32_t offset;
    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    if (!symbols || !st_layout_find(&module->code.layout, elf_addr, &offset)) {
        return false;
    }
    const struct st_symbol *symbol = st_symbol_table_find(&symbols->table, offset);
    if (symbol) {
        holder->start = elf_addr - (offset - symbol->start);
        holder->name = st_symbol_name(&symbols->table, symbol);
        holder->is_sized = !(symbol->flags & ST_SYMBOL_UNSIZED);
    }
    return symbol;
}

/* A search for the symbol that a clue names, among those that share the name. */
struct naming {
    struct st_module *module;
    const struct st_clue *clue;
    uint64_t address; /* the frame's, at runtime; for a check of a name, its ELF address */
    unsigned seen;
    unsigned fitting;
    uint64_t start;
};

/* The distance to the next symbol or label of the same section, or 0 if there is none. */
static uint64_t distance_to_next(struct st_module *module, uint64_t elf_addr)
{
    uint32_t offset;
    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    if (!symbols || !st_layout_find(&module->code.layout, elf_addr, &offset)) {
        return 0;
    }

    const struct st_symbol_table *table = &symbols->table;
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (table->symbols[middle].start <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    struct st_span section = st_layout_span(&module->code.layout, elf_addr);
    uint64_t distance = low < table->count ? table->symbols[low].start - offset : 0;
    return elf_addr - section.elf_addr + distance < section.last ? distance : 0;
}

/* The kernel knows no sizes: it prints the distance to the next symbol, or to the page's end. */
static bool has_kernel_size(const struct naming *naming, const struct st_found_symbol *symbol)
{
    uint64_t size = naming->clue->size;
    uint64_t distance = distance_to_next(naming->module, symbol->elf_addr);
    return size == symbol->size || (distance ? size == distance : size - symbol->size <= PAGE_MASK);
}

static bool visit_namesake(const struct st_found_symbol *symbol, void *context)
{
    struct naming *naming = context;
    const struct st_clue *clue = naming->clue;
    bool fits;
    if (clue->kind == ST_CLUE_KERNEL_SYMBOL) {
        fits = has_kernel_size(naming, symbol);
    } else if (clue->kind == ST_CLUE_SYMBOL) {
        fits = ((symbol->elf_addr + clue->offset - naming->address) & PAGE_MASK) == 0;
    } else {
        fits = symbol->size == 0 || naming->address - symbol->elf_addr <= symbol->size;
    }

    naming->seen++;
    if (fits && (naming->fitting == 0 || symbol->elf_addr != naming->start)) {
        naming->fitting++;
        naming->start = symbol->elf_addr;
    }
    return true;
}

static struct naming find_named(struct st_module *module, const struct st_clue *clue,
                                uint64_t address)
{
    struct naming naming = {.module = module, .clue = clue, .address = address};
    st_module_each_named(module, st_text_slice(clue->symbol), visit_namesake, &naming);
    return naming;
}

/* A debug file lacks the program's offsets, so the way through the segment's start stays. */
static bool follow_code_range(const struct st_elf *elf, const struct st_clue *clue,
                              uint64_t *elf_addr)
{
    uint64_t start;
    if (!st_find_code_mapping(elf, clue->size, &start)) {
        return false;
    }
    *elf_addr = start + clue->offset;
    return clue->has_file_offset && st_elf_has_code(elf)
               ? st_elf_addr_of_offset(elf, clue->file_offset, elf_addr)
               : clue->offset < clue->size;
}

/* For any clue but one that needs a range. */
static bool follow(const struct st_clue *clue, uint64_t runtime_addr, struct st_module *module,
                   uint64_t *elf_addr)
{
    struct naming naming;
    switch (clue->kind) {
    case ST_CLUE_CODE_RANGE:
        return follow_code_range(module->elf, clue, elf_addr);
    case ST_CLUE_SYMBOL:
    case ST_CLUE_KERNEL_SYMBOL:
        naming = find_named(module, clue, runtime_addr);
        *elf_addr = naming.start + clue->offset;
        return naming.fitting == 1;
    case ST_CLUE_IMAGE:
        *elf_addr = clue->offset + (module->elf ? st_lowest_elf_addr(module->elf) : 0);
        return true;
    default:
        *elf_addr = clue->offset;
        return true;
    }
}

bool st_follow_clue(struct st_evidence *evidence, size_t index, struct st_module *module,
                    uint64_t *elf_addr)
{
    const struct st_clue *clue = &evidence->clues.items[index];
    uint64_t address = evidence->crash.frames.items[index].address;
    if (clue->kind != ST_CLUE_RUNTIME) {
        return follow(clue, address, module, elf_addr);
    }

    struct st_mapped_range *range = &evidence->ranges.items[clue->range - 1];
    if (!range->has_bias && !module->elf) {
        range->bias = st_range_run_start(evidence, clue->range);
    } else if (!range->has_bias &&
               st_place_range(evidence, clue->range, module->elf, &range->bias) == ST_FIT_REFUTED) {
        return false;
    }
    range->has_bias = true;
    *elf_addr = address - range->bias;
    return true;
}

/* Whether the function that the text names is where the clue has led. */
static enum st_fit check_symbol(struct st_module *module, const struct st_clue *clue,
                                uint64_t elf_addr)
{
    struct holder holder;
    if (!clue->symbol || clue->is_symbol_loose ||
        !find_holder(module, elf_addr - clue->is_return, &holder) || !holder.is_sized) {
        return ST_FIT_POSSIBLE;
    }
    if (clue->has_symbol_offset) {
        bool agrees = (holder.start | 1) == ((elf_addr - clue->symbol_offset) | 1); /* Thumb */
        return agrees ? ST_FIT_CONFIRMED : ST_FIT_REFUTED;
    }
    if (st_slice_equal(st_scan_until(&holder.name, '@'), st_text_slice(clue->symbol))) {
        return ST_FIT_CONFIRMED;
    }

    struct naming naming = find_named(module, clue, elf_addr);
    if (naming.fitting) {
        return ST_FIT_CONFIRMED;
    }
    return naming.seen ? ST_FIT_REFUTED : ST_FIT_POSSIBLE;
}

struct tally {
    unsigned judged;
    unsigned astray; /* clues that one damaged frame or one changed function can explain */
    bool is_confirmed;
    bool has_ranges;
};

static bool judge_clue(const struct st_evidence *evidence, size_t index, struct st_module *module,
                       struct tally *tally, struct st_error *why)
{
    const struct st_clue *clue = &evidence->clues.items[index];
    uint64_t number;
    if (clue->range && module->elf && !tally->has_ranges) {
        enum st_fit fit = st_place_range(evidence, clue->range, module->elf, &number);
        tally->has_ranges = true;
        tally->is_confirmed |= fit == ST_FIT_CONFIRMED;
        if (fit == ST_FIT_REFUTED) {
            return st_fail(why, "the segments of %s do not match the memory map", module->path);
        }
    }
    if (clue->kind == ST_CLUE_RUNTIME) {
        return true;
    }

    uint32_t offset;
    bool is_followed = follow(clue, evidence->crash.frames.items[index].address, module, &number);
    tally->judged++;
    if (clue->kind == ST_CLUE_KERNEL_SYMBOL) {
        tally->astray += !is_followed;
        return true;
    }
    if (clue->kind == ST_CLUE_CODE_RANGE) {
        tally->is_confirmed = true;
        return is_followed ||
               st_fail(why, "%s has no code that maps to the 0x%" PRIx64 " bytes in the log",
                       module->path, clue->size);
    }

    enum st_fit fit = is_followed ? ST_FIT_CONFIRMED : ST_FIT_REFUTED;
    if (clue->kind != ST_CLUE_SYMBOL) {
        tally->astray += !st_layout_find(&module->code.layout, number - clue->is_return, &offset);
        fit = check_symbol(module, clue, number);
    }
    tally->is_confirmed |= fit == ST_FIT_CONFIRMED;
    return fit != ST_FIT_REFUTED ||
           st_fail(why, "%s does not have %s where the log has it", module->path, clue->symbol);
}

enum st_fit st_judge_module(const struct st_evidence *evidence, const struct st_crash_image *image,
                            struct st_module *module, struct st_error *why)
{
    uint64_t bias;
    if (!image->last_clue && image->last_range && module->elf) {
        return st_place_range(evidence, image->last_range, module->elf, &bias);
    }

    struct tally tally = {0};
    uint32_t number = image->last_clue;
    for (unsigned count = 0; number && count < MOST_CLUES_JUDGED; count++) {
        if (!judge_clue(evidence, number - 1, module, &tally, why)) {
            return ST_FIT_REFUTED;
        }
        number = evidence->clues.items[number - 1].previous;
    }
    if (tally.astray > 1 && 2 * tally.astray > tally.judged) {
        st_fail(why, "%u of %u frames fit no function of %s", tally.astray, tally.judged,
                module->path);
        return ST_FIT_REFUTED;
    }
    st_fail(why, "nothing in the log shows that %s is the file", module->path);
    return tally.is_confirmed ? ST_FIT_CONFIRMED : ST_FIT_POSSIBLE;
}
