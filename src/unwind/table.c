#include "unwind/table.h"

/* Here and below, threads that race make equal things, and the first one's is kept. */
static struct st_unwind_table *table_of(struct st_module *module)
{
    struct st_unwind_table *kept = module->unwind_table;
    if (kept) {
        return kept;
    }
    struct st_unwind_table *made = st_arena_reserve(&module->arena, sizeof *made);
    if (!made) {
        return NULL;
    }
    made->has_code = st_elf_has_code(module->elf);
    return atomic_compare_exchange_strong(&module->unwind_table, &kept, made) ? made : kept;
}

static const struct st_cfi_index *index_of(struct st_module *module, struct st_unwind_table *table,
                                           enum st_cfi_kind kind)
{
    const struct st_cfi_index *kept = table->indexes[kind];
    if (kept) {
        return kept;
    }
    const struct st_cfi_index *made = st_cfi_index_make(module, kind);
    return atomic_compare_exchange_strong(&table->indexes[kind], &kept, made) ? made : kept;
}

static const struct st_row *publish(struct st_module *module, _Atomic(const struct st_row *) *list,
                                    const struct st_row *compiled)
{
    struct st_row *row = st_arena_copy(&module->arena, compiled, st_row_stored_size(compiled));
    if (row) {
        row->next = *list;
        while (!atomic_compare_exchange_weak(list, &row->next, row)) {
        }
    }
    return row;
}

static enum st_row_status search(struct st_module *module, const struct st_cfi_index *index,
                                 uint64_t elf_addr, const struct st_row **row)
{
    uint32_t number;
    uint64_t offset;
    if (!st_cfi_index_find(index, elf_addr, &number, &offset)) {
        return ST_ROW_NONE;
    }
    for (*row = index->rows[number]; *row; *row = (*row)->next) {
        if (st_row_covers(*row, elf_addr)) {
            return ST_ROW_FOUND;
        }
    }

    struct st_fde fde = {0};
    struct st_row compiled;
    if (st_cfi_read_entry(&index->section, &offset, &fde) != ST_ENTRY_FDE) {
        return ST_ROW_DAMAGED;
    }
    if (elf_addr - fde.elf_addr >= fde.size) {
        return ST_ROW_NONE;
    }
    if (!st_row_compile(&index->section, &fde, elf_addr, &compiled)) {
        return ST_ROW_DAMAGED;
    }
    *row = publish(module, &index->rows[number], &compiled);
    return *row ? ST_ROW_FOUND : ST_ROW_OUT_OF_MEMORY;
}

enum st_row_status st_module_search_row(struct st_module *module, uint64_t elf_addr,
                                        const struct st_row **row)
{
    *row = NULL;
    if (!module->elf) {
        return ST_ROW_NONE;
    }

    struct st_unwind_table *table = table_of(module);
    enum st_row_status worst = ST_ROW_NONE;
    for (enum st_cfi_kind kind = 0; kind < ST_CFI_KINDS; kind++) {
        const struct st_cfi_index *index = table ? index_of(module, table, kind) : NULL;
        if (!index) {
            return ST_ROW_OUT_OF_MEMORY;
        }
        enum st_row_status status = search(module, index, elf_addr, row);
        if (status == ST_ROW_FOUND) {
            atomic_store_explicit(st_row_cache_entry(table, elf_addr), *row, memory_order_release);
            return status;
        }
        worst = status > worst ? status : worst;
    }
    return worst;
}

bool st_module_read_image(struct st_module *module, uint64_t elf_addr, void *to, size_t size)
{
    const struct st_unwind_table *table = module->elf ? table_of(module) : NULL;
    uint64_t offset;
    uint64_t last;
    if (!table || !table->has_code || !st_elf_offset_of_addr(module->elf, elf_addr, &offset) ||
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
