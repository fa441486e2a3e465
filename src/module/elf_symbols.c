#include "module/elf_symbols.h"

#include <assert.h>

#include "arch/arch.h"
#include "formats/elf/plt.h"
#include "formats/elf/sections.h"
#include "module/elf_module.h"
#include "table/flatten.h"

#define MOST_STUB_NAME_BYTES (256 * ST_MIB)

struct symbol_collector {
    struct st_module *module;
    enum st_space space;
    struct st_symbol_table *table;
    st_symbols symbols;
    const st_u32s *points; /* if it is set, only sized symbols that hold one are wanted */
    uint64_t lowest_point; /* these two are ELF addresses */
    uint64_t highest_point;
    uint8_t source;             /* the next free place in table->names */
    struct st_elf_symbols main; /* the first table that was collected; empty until then */
    struct st_lazy_section *descriptors;
    const struct st_elf_section *descriptor_section;
};

/* Two bytes tell, so the name's end is not searched for. */
static bool is_marker(struct st_lazy_section *names, uint32_t offset)
{
    struct st_cursor in = st_lazy_section_cursor(names, offset, 2);
    char start[2] = {0};
    start[0] = (char)st_read_u8(&in);
    start[1] = (char)st_read_u8(&in);
    return st_symbol_name_is_marker((struct st_slice){start, strnlen(start, sizeof start)});
}

/* The address of a function's first instruction, which on some machines is not its value. */
static uint64_t entry_of(const struct symbol_collector *collector, const struct st_elf *elf,
                         const struct st_elf_symbol *symbol)
{
    const struct st_elf_section *section = collector->descriptor_section;
    if (collector->descriptors && symbol->value - section->elf_addr < section->size) {
        struct st_cursor in =
            st_lazy_section_cursor(collector->descriptors, symbol->value - section->elf_addr, 8);
        return st_read_u64(&in);
    }
    return st_arch_code_addr(elf->arch, symbol->value);
}

/* Fills in where the symbol is. False if it names nothing in the collector's space. */
ST_INLINE bool place_symbol(const struct symbol_collector *collector,
                            const struct st_elf_symbols *from, const struct st_elf_symbol *symbol,
                            struct st_span *recent, struct st_symbol *out)
{
    const struct st_layout *layout = st_module_layout(collector->module, collector->space);
    bool is_function = symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
    if (symbol->section == ST_NO_SECTION || symbol->name == 0 ||
        !(is_function || symbol->type == STT_OBJECT || symbol->type == STT_NOTYPE)) {
        return false;
    }

    uint64_t elf_addr = is_function ? entry_of(collector, from->elf, symbol) : symbol->value;
    if (elf_addr - recent->elf_addr >= recent->last) {
        *recent = st_layout_span(layout, elf_addr);
    }
    uint64_t distance = elf_addr - recent->elf_addr;
    if (!recent->mask || distance >= recent->last) {
        return false;
    }

    /* A label such as _etext ends one section, and must not name the start of the next. */
    if (symbol->size == 0 && !is_function && symbol->section < from->elf->section_count) {
        const struct st_elf_section *own = &from->elf->sections[symbol->section];
        if (elf_addr - own->elf_addr >= own->size || !(own->flags & SHF_ALLOC)) {
            return false;
        }
    }

    uint64_t room = recent->last - distance;
    out->start = recent->offset + (uint32_t)distance;
    out->end = out->start + (uint32_t)(symbol->size ? st_min(symbol->size, room) : room);
    out->flags = symbol->size ? 0 : ST_SYMBOL_UNSIZED;
    out->flags |= symbol->type == STT_OBJECT ? ST_SYMBOL_DATA : 0;
    return symbol->type != STT_NOTYPE || !is_marker(from->names, symbol->name);
}

/* A quick test, before the symbol is placed. A function's value may have a mode bit. */
ST_INLINE bool may_hold_point(const struct symbol_collector *collector,
                              const struct st_elf_symbol *symbol)
{
    return symbol->size > 0 &&
           (collector->descriptors ||
            ((symbol->value & ~1ULL) <= collector->highest_point &&
             symbol->value + st_min(symbol->size, ~symbol->value) > collector->lowest_point));
}

/* False when memory is out. */
static bool collect(struct symbol_collector *collector, const struct st_elf_symbols *from)
{
    st_symbols *symbols = &collector->symbols;
    const st_u32s *points = collector->points;
    if (!st_vec_reserve(symbols, from->count)) {
        return false;
    }
    uint8_t source = collector->source++;
    assert(source < ST_SYMBOL_NAME_SOURCES);
    collector->table->names[source] = from->names;

    /* Local symbols follow their STT_FILE. So do the global ones of an object with one source. */
    uint32_t file = 0;
    bool has_one_file = true;
    struct st_span recent = {0};
    for (size_t i = 1; i < from->count; i++) {
        struct st_elf_symbol symbol = st_elf_symbol_at(from, i);
        struct st_symbol *out = &symbols->items[symbols->count];
        if (symbol.type == STT_FILE) {
            file = symbol.name;
            has_one_file = i == 1 && from->elf->type == ET_REL;
        } else if ((!points || may_hold_point(collector, &symbol)) &&
                   place_symbol(collector, from, &symbol, &recent, out) &&
                   (!points || st_holds_point(points, out->start, out->end))) {
            out->name = symbol.name;
            out->file = symbol.binding == STB_LOCAL || has_one_file ? file : 0;
            out->source = source;
            out->rank = st_symbol_rank(symbol.type != STT_NOTYPE, symbol.binding == STB_LOCAL,
                                       symbol.binding == STB_WEAK);
            symbols->count++;
        }
    }
    return true;
}

/* Collects the file's table of this type, if it has one. False when memory is out. */
static bool collect_table(struct symbol_collector *collector, struct st_elf *elf, uint32_t type)
{
    if (!elf) {
        return true;
    }
    const struct st_elf_section *section = st_elf_section_of_type(elf, type);
    if (!section && (type != SHT_DYNSYM || elf->section_count > 0)) {
        return true;
    }

    struct st_elf_symbols symbols;
    struct st_error err;
    if (section ? !st_elf_symbols_open(elf, (size_t)(section - elf->sections), &symbols, &err)
                : !st_elf_symbols_open_dynamic(elf, &symbols, &err)) {
        if (collector->space == ST_SPACE_CODE && !collector->points) {
            st_warn(&collector->module->settings->warner, "%s: %s; these symbols are not used",
                    elf->file->path, err.message);
        }
        return err.code != ENOMEM;
    }
    collector->main = collector->main.elf ? collector->main : symbols;
    return collect(collector, &symbols);
}

/* One full table if there is any; else the exports, and the rest from MiniDebugInfo. */
static bool collect_tables(struct symbol_collector *collector)
{
    const struct st_elf_module *self = collector->module->format;
    struct st_elf *program = collector->module->elf;
    const struct st_elf_symbols *taken = &collector->main;
    return collect_table(collector, self->separate, SHT_SYMTAB) &&
           (taken->elf || collect_table(collector, program, SHT_SYMTAB)) &&
           (taken->elf || (collect_table(collector, program, SHT_DYNSYM) &&
                           collect_table(collector, self->mini, SHT_SYMTAB)));
}

static bool add_stubs(struct symbol_collector *collector, const st_stubs *stubs)
{
    static const char suffix[] = "@plt";
    size_t size = 1;
    ST_VEC_EACH (stub, stubs) {
        size += stub->target.length + sizeof suffix;
    }
    if (stubs->count == 0 || size > MOST_STUB_NAME_BYTES) {
        return true;
    }

    struct st_module *module = collector->module;
    char *names = st_arena_alloc(&module->arena, size);
    struct st_lazy_section *strings = st_arena_new(&module->arena, struct st_lazy_section, 1);
    if (!names || !strings || !st_vec_reserve(&collector->symbols, stubs->count)) {
        return false;
    }
    st_lazy_section_wrap(strings, ".plt", names, size);
    struct st_symbol symbol = {.source = collector->source++, .name = 1};
    collector->table->names[symbol.source] = strings;

    ST_VEC_EACH (stub, stubs) {
        struct st_span span = st_layout_span(&module->code.layout, stub->elf_addr);
        uint64_t distance = stub->elf_addr - span.elf_addr;
        if (stub->target.length > 0 && span.mask && st_fits(distance, stub->size, span.last)) {
            symbol.start = span.offset + (uint32_t)distance;
            symbol.end = symbol.start + stub->size;
            collector->symbols.items[collector->symbols.count++] = symbol;
            memcpy(mempcpy(names + symbol.name, stub->target.text, stub->target.length), suffix,
                   sizeof suffix);
            symbol.name += (uint32_t)(stub->target.length + sizeof suffix);
        }
    }
    return true;
}

static bool collect_stubs(struct symbol_collector *collector)
{
    ST_AUTO_FREE st_stubs stubs = {0};
    return st_elf_find_stubs(collector->module->elf, &collector->main, &stubs) &&
           add_stubs(collector, &stubs);
}

/* On 64-bit PowerPC, version 1 of the ABI has function symbols point at descriptors. */
static void find_descriptors(struct symbol_collector *collector)
{
    struct st_elf *elf = collector->module->elf;
    struct st_error ignored;
    if (elf->arch->has_function_descriptors && elf->type != ET_REL) {
        collector->descriptor_section = st_elf_section_named(elf, ".opd");
    }
    if (collector->descriptor_section) {
        collector->descriptors = st_elf_lazy_section(elf, collector->descriptor_section, &ignored);
    }
}

static bool load(struct symbol_collector *collector)
{
    struct st_module *module = collector->module;
    bool wants_stubs = collector->space == ST_SPACE_CODE && !collector->points;
    find_descriptors(collector);
    bool ok =
        collect_tables(collector) && (!wants_stubs || collect_stubs(collector)) &&
        st_symbol_table_build(collector->table, &collector->symbols,
                              st_module_layout(module, collector->space)->size, &module->arena);
    st_vec_free(&collector->symbols);
    return ok;
}

bool st_elf_module_load_symbols(struct st_module *module, enum st_space space,
                                struct st_symbol_table *table)
{
    return load(&(struct symbol_collector){.module = module, .space = space, .table = table});
}

bool st_elf_module_load_symbols_at(struct st_module *module, const st_u32s *points,
                                   struct st_symbol_table *table)
{
    return load(&(struct symbol_collector){
        .module = module,
        .space = ST_SPACE_CODE,
        .table = table,
        .points = points,
        .lowest_point = st_layout_address(&module->code.layout, points->items[0]),
        .highest_point = st_layout_address(&module->code.layout, *st_vec_last(points)),
    });
}
