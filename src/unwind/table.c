#include "unwind/table.h"

#include <assert.h>

#include "unwind/go_rules.h"
#include "unwind/module_code.h"

/* The first that has rules for an address is taken. */
static const struct st_rule_source *const sources[] = {
    &st_eh_frame_source,
    &st_debug_frame_source,
    &st_exidx_source,
    &st_breakpad_source,
};

static_assert(ST_COUNT(sources) <= ST_MAX_RULE_SOURCES, "a module has room for each source");

struct st_opened_source {
    const struct st_rule_source *source;
    const void *table;
    uint32_t count;
    _Atomic(const struct st_row *) *rows; /* a list for each entry */
};

/* The symbolizer warns of a damaged table. */
static const struct st_pclntab *open_go_table(struct st_module *module)
{
    struct st_error ignored;
    struct st_pclntab *go = st_pclntab_may_be_in(module->elf) && st_arch_of_elf(module->elf)
                                ? st_allocated(st_arena_new(&module->arena, struct st_pclntab, 1))
                                : NULL;
    return go && st_pclntab_open(go, module->elf, &ignored) ? go : NULL;
}

/*
 * Here and below, threads that race make equal things, and the first one's is kept. When memory is
 * out the result is NULL, and nothing is kept.
 */
static struct st_unwind_table *table_of(struct st_module *module)
{
    struct st_unwind_table *kept = module->unwind_table;
    if (kept) {
        return kept;
    }
    unsigned failures = st_memory_failures();
    struct st_unwind_table *made = st_allocated(st_arena_reserve(&module->arena, sizeof *made));
    if (!made) {
        return NULL;
    }
    made->has_code = module->elf && st_elf_has_code(module->elf);
    made->go = module->elf ? open_go_table(module) : NULL;
    if (st_memory_failures() != failures) {
        return NULL;
    }
    return atomic_compare_exchange_strong(&module->unwind_table, &kept, made) ? made : kept;
}

static const struct st_opened_source *source_of(struct st_module *module,
                                                struct st_unwind_table *table, size_t index)
{
    const struct st_opened_source *kept = table->sources[index];
    if (kept) {
        return kept;
    }
    unsigned failures = st_memory_failures();
    struct st_opened_source *made =
        st_allocated(st_arena_new(&module->arena, struct st_opened_source, 1));
    if (!made) {
        return NULL;
    }
    made->source = sources[index];
    if (made->source->is_for_symbol_files == !module->elf) {
        made->table = made->source->open(module, &made->count);
    }
    made->rows =
        st_allocated(st_arena_reserve(&module->arena, (made->count + 1) * sizeof *made->rows));
    if (st_memory_failures() != failures) {
        return NULL;
    }
    return atomic_compare_exchange_strong(&table->sources[index], &kept, made) ? made : kept;
}

static const struct st_row *publish(struct st_module *module, _Atomic(const struct st_row *) *list,
                                    const struct st_row *compiled)
{
    struct st_row *row =
        st_allocated(st_arena_copy(&module->arena, compiled, st_row_stored_size(compiled)));
    if (!row) {
        return NULL;
    }
    row->next = *list;
    while (!atomic_compare_exchange_weak(list, &row->next, row)) {
    }
    return row;
}

static enum st_row_status search(struct st_module *module, const struct st_opened_source *opened,
                                 uint64_t elf_addr, const struct st_row **row)
{
    uint32_t number;
    if (!opened) {
        return ST_ROW_DAMAGED;
    }
    if (opened->count == 0 || !opened->source->find(opened->table, elf_addr, &number)) {
        return ST_ROW_NONE;
    }
    for (*row = opened->rows[number]; *row; *row = (*row)->next) {
        if (st_row_covers(*row, elf_addr)) {
            return ST_ROW_FOUND;
        }
    }

    struct st_row compiled;
    enum st_row_status status = opened->source->compile(opened->table, number, elf_addr, &compiled);
    if (status == ST_ROW_FOUND) {
        assert(st_row_covers(&compiled, elf_addr));
        *row = publish(module, &opened->rows[number], &compiled);
        return *row ? ST_ROW_FOUND : ST_ROW_DAMAGED;
    }
    return status;
}

static const struct st_row *find_computed(struct st_unwind_table *table, uint64_t elf_addr)
{
    const struct st_row *row = table->computed[st_row_hash(elf_addr)];
    while (row && row->elf_addr != elf_addr) {
        row = row->next;
    }
    return row;
}

static const struct st_row *keep_computed(struct st_module *module, uint64_t elf_addr,
                                          struct st_row *row)
{
    row->elf_addr = elf_addr;
    row->size = 1;
    return publish(module, &module->unwind_table->computed[st_row_hash(elf_addr)], row);
}

static enum st_row_status search_go(struct st_module *module, struct st_unwind_table *table,
                                    uint64_t elf_addr, const struct st_row **row)
{
    const struct st_row *known = find_computed(table, elf_addr);
    if (known) {
        *row = known->kind >= ST_ROW_OF_GO ? known : NULL;
        return *row ? ST_ROW_FOUND : ST_ROW_NONE;
    }

    struct st_row compiled;
    struct st_code_reader code = st_module_code_reader(module);
    if (!st_go_compile_row(table->go, &code, elf_addr, &compiled)) {
        return ST_ROW_NONE;
    }
    *row = keep_computed(module, elf_addr, &compiled);
    return *row ? ST_ROW_FOUND : ST_ROW_DAMAGED;
}

enum st_row_status st_module_search_row(struct st_module *module, uint64_t elf_addr,
                                        const struct st_row **row)
{
    *row = NULL;
    struct st_unwind_table *table = table_of(module);
    if (!table) {
        return ST_ROW_DAMAGED;
    }
    enum st_row_status worst = table->go ? search_go(module, table, elf_addr, row) : ST_ROW_NONE;
    for (size_t i = 0; i < ST_COUNT(sources) && !*row; i++) {
        enum st_row_status status = search(module, source_of(module, table, i), elf_addr, row);
        worst = status > worst ? status : worst;
    }
    if (!*row) {
        return worst;
    }
    atomic_store_explicit(&table->cache[st_row_hash(elf_addr)], *row, memory_order_release);
    return ST_ROW_FOUND;
}

bool st_module_has_code(struct st_module *module)
{
    const struct st_unwind_table *table = module->elf ? table_of(module) : NULL;
    return table && table->has_code;
}

bool st_module_has_frame_of_call(struct st_module *module, uint64_t pc)
{
    struct st_code_reader code = st_module_code_reader(module);
    return code.arch && st_flow_has_frame_of_call(&code, pc);
}

const struct st_row *st_module_derived_row(struct st_module *module, uint64_t pc,
                                           uint64_t lookup_pc)
{
    struct st_unwind_table *table = table_of(module);
    const struct st_row *row = table ? find_computed(table, lookup_pc) : NULL;
    if (table && !row) {
        struct st_row derived;
        struct st_code_reader code = st_module_code_reader(module);
        struct st_code_query query = st_module_code_query(module, pc, lookup_pc);
        if (!code.arch || !st_derive_row(&code, &query, &derived)) {
            derived = (struct st_row){.kind = ST_ROW_OF_NOTHING};
        }
        row = keep_computed(module, lookup_pc, &derived);
    }
    return row && row->kind == ST_ROW_OF_CODE ? row : NULL;
}

bool st_module_read_loaded(struct st_module *module, uint64_t elf_addr, void *to, size_t size)
{
    uint64_t offset;
    uint64_t last;
    if (!st_module_has_code(module) || !st_elf_offset_of_addr(module->elf, elf_addr, &offset) ||
        !st_elf_offset_of_addr(module->elf, elf_addr + size - 1, &last) ||
        last - offset != size - 1) {
        return false;
    }

    struct st_error ignored;
    const struct st_file *file = module->elf->file;
    if (file->bytes && st_fits(offset, size, file->size)) {
        memcpy(to, file->bytes + offset, size);
        return true;
    }
    return st_file_read(file, offset, to, size, &ignored);
}
