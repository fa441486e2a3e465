#include "module/enclosing_symbol.h"

bool st_find_enclosing_symbol(struct st_module *module, enum st_space space, uint64_t elf_addr,
                              struct st_enclosing_symbol *out)
{
    uint32_t offset;
    if (!st_layout_find(st_module_layout(module, space), elf_addr, &offset)) {
        return false;
    }
    const struct st_module_symbols *symbols = st_module_symbols(module, space);
    const struct st_symbol *symbol = symbols ? st_symbol_table_find(&symbols->table, offset) : NULL;
    if (symbol) {
        *out = (struct st_enclosing_symbol){
            .start = elf_addr - (offset - symbol->start),
            .size = symbol->flags & ST_SYMBOL_UNSIZED ? 0 : symbol->end - symbol->start,
            .name = st_symbol_name(&symbols->table, symbol),
            .table = &symbols->table,
            .symbol = symbol,
        };
    }
    return symbol != NULL;
}
