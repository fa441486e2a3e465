#include "symbolize/chain.h"

#include "base/scan.h"
#include "symbolize/lookup.h"

struct st_chain st_chain_at(struct st_module *module, uint64_t elf_addr)
{
    struct st_chain chain = {.resolver.module = module};
    uint32_t offset;
    if (!module || !module->reader || !st_layout_find(&module->code.layout, elf_addr, &offset)) {
        return chain;
    }

    struct st_owner owner = st_module_owner(module, offset);
    const struct st_cu_table *cu_table = owner.units ? owner.units->tables[owner.unit] : NULL;
    if (cu_table && cu_table->resolved_scopes) {
        uint32_t row = st_address_index_find(&cu_table->table.address_index, owner.offset);
        chain.resolver.cu_table = cu_table;
        chain.scope = (uint32_t)st_packed_value(&cu_table->table.rows, row, ST_ROW_SCOPE);
        chain.file = (uint32_t)st_packed_value(&cu_table->table.rows, row, ST_ROW_FILE);
    }
    return chain;
}

static struct st_slice path_part(const struct st_chain *chain, uint32_t file, unsigned column)
{
    const struct st_table *table = &chain->resolver.cu_table->table;
    return st_reader_string(chain->resolver.module->reader, table,
                            st_packed_value(&table->files, file, column));
}

static struct st_slice relative_path(struct st_chain *chain, uint32_t file)
{
    struct st_slice path = st_text_slice(st_resolve_path(&chain->resolver, file));
    if (!path.text || st_slice_starts(path_part(chain, file, ST_FILE_NAME), "/")) {
        return path;
    }

    /* A file without a root is in the compilation's own folder. */
    struct st_slice root = path_part(chain, file, ST_FILE_ROOT);
    struct st_slice directory = path_part(chain, file, ST_FILE_DIRECTORY);
    if (root.length == 0) {
        root = directory;
    } else if (st_slice_starts(directory, "/")) {
        return path;
    }
    if (root.length > 0 && root.length < path.length &&
        memcmp(path.text, root.text, root.length) == 0) {
        st_scan_drop(&path, root.length);
        st_scan_literal(&path, "/");
    }
    return path;
}

struct st_chain_link st_chain_next(struct st_chain *chain, bool relative)
{
    if (!chain->resolver.cu_table) {
        return (struct st_chain_link){0};
    }

    const struct st_table *table = &chain->resolver.cu_table->table;
    const struct st_layout *code = &chain->resolver.module->code.layout;
    uint64_t function = st_packed_value(&table->scopes, chain->scope, ST_SCOPE_FUNCTION);
    uint64_t entry = st_packed_value(&table->scopes, chain->scope, ST_SCOPE_ENTRY_PC);
    uint32_t start_file = (uint32_t)st_packed_value(&table->functions, function, ST_FUNCTION_FILE);
    struct st_chain_link link = {
        .start_file = st_resolve_path(&chain->resolver, start_file),
        .start_line = (uint32_t)st_packed_value(&table->functions, function, ST_FUNCTION_LINE),
        .has_entry = (entry & 1) && entry >> 1 < code->size,
    };
    if (relative) {
        link.relative_file = relative_path(chain, chain->file);
        link.relative_start_file = relative_path(chain, start_file);
    }
    link.entry_elf_addr = link.has_entry ? st_layout_address(code, (uint32_t)(entry >> 1)) : 0;

    chain->file = (uint32_t)st_packed_value(&table->scopes, chain->scope, ST_SCOPE_CALL_FILE);
    chain->scope = (uint32_t)st_packed_value(&table->scopes, chain->scope, ST_SCOPE_PARENT);
    return link;
}
