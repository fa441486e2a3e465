#include "tools/trace/lib/program/symbols.h"

#include "base/scan.h"
#include "formats/elf/symbols.h"
#include "module/elf_module.h"

static size_t leading_underscores(struct st_slice name)
{
    size_t count = 0;
    while (count < name.length && name.text[count] == '_') {
        count++;
    }
    return count;
}

bool st_marks_end_of_code(struct st_slice name)
{
    st_scan_drop(&name, leading_underscores(name));
    return st_slice_is(name, "etext") || st_slice_is(name, "text_end");
}

/* Gives a symbol its ELF addresses and its names. `next_start` is the next higher symbol's. */
static bool convert(struct st_trace_symbols *all, enum st_space space, uint32_t index,
                    uint64_t next_start)
{
    const struct st_symbol *from = &all->tables[space]->symbols[index];
    const struct st_region *region =
        st_layout_region_of_offset(st_module_layout(all->module, space), from->start);
    struct st_slice name = st_symbol_name(all->tables[space], from);
    bool is_unsized = from->flags & ST_SYMBOL_UNSIZED;

    struct st_trace_symbol *symbol = &all->symbols[space][index];
    *symbol = (struct st_trace_symbol){
        .start = region->elf_addr + (from->start - region->offset),
        .end = region->elf_addr + (from->end - region->offset),
        .name = st_demangled_name(&all->module->names, name),
        .linkage_name = name,
        .is_code = !(from->flags & ST_SYMBOL_DATA) &&
                   (space == ST_SPACE_CODE || from->rank >= ST_RANK_TYPED),
        .is_sized = !is_unsized && from->end > from->start,
        .is_label = is_unsized && from->rank == 0,
    };
    if (is_unsized && st_marks_end_of_code(name)) {
        symbol->end = symbol->start; /* constants may follow it in the same section */
        symbol->is_code = false;
    } else if (is_unsized && from->end == from->start) {
        /* A label inside a function names no address, but a user may ask for its range. */
        symbol->end = st_min(next_start, region->elf_addr + region->size);
    }
    return symbol->name != NULL;
}

/* Of two aliases of one rank, people know the one with fewer underscores: memcpy, not __memcpy. */
static bool is_better_known(const struct st_trace_symbol *a, const struct st_trace_symbol *b)
{
    size_t a_count = leading_underscores(a->linkage_name);
    size_t b_count = leading_underscores(b->linkage_name);
    size_t common = st_min(a->linkage_name.length, b->linkage_name.length);
    int order = common ? memcmp(a->linkage_name.text, b->linkage_name.text, common) : 0;
    if (a_count != b_count) {
        return a_count < b_count;
    }
    return order ? order < 0 : a->linkage_name.length < b->linkage_name.length;
}

/* The table finds the last of a run of aliases, so the best name moves there. */
static void prefer_aliases(const struct st_symbol_table *table, struct st_trace_symbol *symbols)
{
    for (uint32_t i = 1; i < table->count; i++) {
        const struct st_symbol *alias = st_symbol_next_alias(table, &table->symbols[i]);
        struct st_trace_symbol earlier = symbols[i - 1];
        if (!alias || earlier.end == earlier.start) {
            continue;
        }
        if (symbols[i].end == symbols[i].start ||
            (alias->rank == table->symbols[i].rank && is_better_known(&earlier, &symbols[i]))) {
            symbols[i - 1] = symbols[i];
            symbols[i] = earlier;
        }
    }
}

static bool convert_table(struct st_trace_symbols *all, enum st_space space)
{
    const struct st_module_symbols *loaded = st_module_symbols(all->module, space);
    if (!loaded) {
        return false;
    }
    const struct st_symbol_table *table = all->tables[space] = &loaded->table;
    struct st_trace_symbol *symbols = all->symbols[space] =
        st_arena_new(&all->module->arena, struct st_trace_symbol, table->count);
    if (!symbols) {
        return false;
    }

    uint64_t next_start = UINT64_MAX;
    for (uint32_t i = table->count; i-- > 0;) {
        if (i + 1 < table->count && table->symbols[i + 1].start != table->symbols[i].start) {
            next_start = symbols[i + 1].start;
        }
        if (!convert(all, space, i, next_start)) {
            return false;
        }
        uint64_t *end = symbols[i].is_code ? &all->code_end : &all->data_end;
        *end = st_max(*end, symbols[i].end);
    }
    prefer_aliases(table, symbols);
    return true;
}

bool st_trace_symbols_init(struct st_trace_symbols *all, struct st_module *module)
{
    *all = (struct st_trace_symbols){.module = module};
    return convert_table(all, ST_SPACE_CODE) && convert_table(all, ST_SPACE_DATA);
}

void st_trace_symbols_move(struct st_trace_symbols *all, uint64_t bias)
{
    for (enum st_space space = 0; space < ST_SPACES; space++) {
        for (uint32_t i = 0; i < all->tables[space]->count; i++) {
            all->symbols[space][i].start += bias - all->bias;
            all->symbols[space][i].end += bias - all->bias;
        }
    }
    all->bias = bias;
}

ST_INLINE const struct st_trace_symbol *
find_in(const struct st_trace_symbols *all, enum st_space space, bool is_code, uint64_t elf_addr)
{
    uint32_t offset;
    if (!st_layout_find(st_module_layout(all->module, space), elf_addr, &offset)) {
        return NULL;
    }
    const struct st_symbol *found = st_symbol_table_find(all->tables[space], offset);
    const struct st_trace_symbol *symbol =
        found ? &all->symbols[space][found - all->tables[space]->symbols] : NULL;
    return symbol && symbol->is_code == is_code && symbol->end != symbol->start ? symbol : NULL;
}

/* Firmware may keep variables among its code, and functions among its data. */
const struct st_trace_symbol *st_trace_symbols_at(const struct st_trace_symbols *all, bool is_code,
                                                  uint64_t address)
{
    uint64_t elf_addr = address - all->bias;
    if (elf_addr >= (is_code ? all->code_end : all->data_end) ||
        !st_trace_symbols_reach(all, address)) {
        return NULL;
    }
    return is_code ? find_in(all, ST_SPACE_CODE, true, elf_addr)
                         ?: find_in(all, ST_SPACE_DATA, true, elf_addr)
                   : find_in(all, ST_SPACE_DATA, false, elf_addr)
                         ?: find_in(all, ST_SPACE_CODE, false, elf_addr);
}

/* A linker script's constant, such as a device's address, lies in no section and so in no table. */
static const struct st_trace_symbol *find_constant(const struct st_trace_symbols *all,
                                                   struct st_elf *elf, const char *name)
{
    struct st_elf_symbols table;
    if (!elf || !st_elf_symbols_of_type(elf, SHT_SYMTAB, &table)) {
        return NULL;
    }
    for (size_t i = 1; i < table.count; i++) {
        struct st_elf_symbol each = st_elf_symbol_at(&table, i);
        struct st_slice raw = st_lazy_section_string(table.names, each.name);
        if (each.type > STT_FUNC || (each.section == ST_NO_SECTION && each.value == 0) ||
            !st_slice_is(raw, name) || st_symbol_name_is_marker(raw)) {
            continue;
        }
        struct st_trace_symbol constant = {
            .start = each.value + all->bias,
            .end = each.value + all->bias,
            .name = st_demangled_name(&all->module->names, raw),
            .linkage_name = raw,
        };
        return constant.name ? st_arena_copy(&all->module->arena, &constant, sizeof constant)
                             : NULL;
    }
    return NULL;
}

const struct st_trace_symbol *st_trace_symbols_named(const struct st_trace_symbols *all,
                                                     const char *name)
{
    for (enum st_space space = 0; space < ST_SPACES; space++) {
        for (uint32_t i = 0; i < all->tables[space]->count; i++) {
            const struct st_trace_symbol *symbol = &all->symbols[space][i];
            if (strcmp(symbol->name->chars, name) == 0 || st_slice_is(symbol->linkage_name, name)) {
                return symbol;
            }
        }
    }
    const struct st_elf_module *files = st_elf_module_of(all->module);
    return files ? find_constant(all, files->separate, name)
                       ?: find_constant(all, all->module->elf, name)
                 : NULL;
}
