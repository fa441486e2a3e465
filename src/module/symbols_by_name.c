#include "module/symbols_by_name.h"

#include "base/scan.h"

struct symbol_name_query {
    struct st_module *module;
    struct st_slice name;
    bool (*visit)(const struct st_found_symbol *symbol, void *context);
    void *context;
    bool ignores_suffix;
    bool found_any;
    bool stopped;
};

static struct st_slice without_version(struct st_slice name)
{
    return st_scan_until(&name, '@');
}

/* ThinLTO adds ".llvm.N" to a static function that another unit calls. */
static struct st_slice stem_of(struct st_slice name)
{
    static const char suffix[] = ".llvm.";
    name = without_version(name);
    const char *dot = name.length ? memchr(name.text, '.', name.length) : NULL;
    const char *end = dot ? memmem(name.text, name.length, suffix, strlen(suffix)) : NULL;
    return end ? (struct st_slice){name.text, (size_t)(end - name.text)} : name;
}

/*
 * A hash's entry holds the number of the first symbol with it. Each symbol's number leads to the
 * next one's; such keys are too small to be mistaken for a hash.
 */
static uint64_t key_of(struct st_slice name)
{
    return st_hash(stem_of(name)) | 1ULL << 63;
}

static bool index_names(const struct st_symbol_table *table, struct st_map *map)
{
    bool ok = st_map_reset(map, table->count);
    for (uint32_t number = 1; ok && number <= table->count; number++) {
        uint64_t key = key_of(st_symbol_name(table, &table->symbols[number - 1]));
        uint64_t next = st_map_get(map, key);
        ok = st_map_put(map, key, number) && (!next || st_map_put(map, number, next));
    }
    return ok;
}

static const struct st_map *name_index(struct st_module *module, struct st_module_symbols *symbols)
{
    pthread_mutex_lock(&module->symbols_lock);
    if (!symbols->by_name) {
        struct st_map *map = st_arena_new(&module->arena, struct st_map, 1);
        if (map && index_names(&symbols->table, map)) {
            st_module_note_read(module);
            symbols->by_name = map;
        } else if (map) {
            st_map_free(map);
        }
    }
    pthread_mutex_unlock(&module->symbols_lock);
    return symbols->by_name;
}

static void report(struct symbol_name_query *search, enum st_space space,
                   const struct st_symbol *symbol)
{
    struct st_found_symbol found = {
        .elf_addr = st_layout_address(st_module_layout(search->module, space), symbol->start),
        .size = symbol->flags & ST_SYMBOL_UNSIZED ? 0 : symbol->end - symbol->start,
        .space = space,
    };
    search->found_any = true;
    search->stopped = !search->visit(&found, search->context);
}

static bool search_raw(struct symbol_name_query *search, enum st_space space)
{
    struct st_module_symbols *symbols = st_module_symbols(search->module, space);
    const struct st_map *map = symbols ? name_index(search->module, symbols) : NULL;
    if (!map) {
        return false;
    }

    uint64_t number = st_map_get(map, key_of(search->name));
    for (; number && !search->stopped; number = st_map_get(map, number)) {
        const struct st_symbol *symbol = &symbols->table.symbols[number - 1];
        struct st_slice name = st_symbol_name(&symbols->table, symbol);
        bool is_stub = st_slice_ends(name, "@plt");
        struct st_slice plain = search->ignores_suffix ? stem_of(name) : without_version(name);
        if (st_slice_equal(name, search->name) ||
            (!is_stub && st_slice_equal(plain, search->name))) {
            report(search, space, symbol);
        }
    }
    return true;
}

static bool search_demangled(struct symbol_name_query *search, enum st_space space)
{
    const struct st_symbol_table *table = &search->module->symbols[space]->table;
    struct st_demangling how = st_demangling_default();
    struct st_slice wanted = search->name;
    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    for (uint32_t i = 0; i < table->count && !search->stopped; i++) {
        st_buffer_clear(&name);
        if (st_demangle(&how, st_symbol_name(table, &table->symbols[i]), &name) &&
            name.bytes.count >= wanted.length && wanted.length > 0 &&
            memcmp(name.bytes.items, wanted.text, wanted.length) == 0 &&
            (name.bytes.count == wanted.length || name.bytes.items[wanted.length] == '(')) {
            report(search, space, &table->symbols[i]);
        }
    }
    return !name.failed;
}

bool st_module_each_named(struct st_module *module, struct st_slice name,
                          bool (*visit)(const struct st_found_symbol *symbol, void *context),
                          void *context)
{
    struct symbol_name_query search = {
        .module = module, .name = name, .visit = visit, .context = context};
    if (!search_raw(&search, ST_SPACE_CODE) ||
        (!search.stopped && !search_raw(&search, ST_SPACE_DATA))) {
        return false;
    }
    return search.found_any ||
           (search_demangled(&search, ST_SPACE_CODE) && search_demangled(&search, ST_SPACE_DATA));
}

bool st_module_each_function_named(struct st_module *module, struct st_slice name,
                                   bool (*visit)(const struct st_found_symbol *symbol,
                                                 void *context),
                                   void *context)
{
    struct symbol_name_query search = {module, name, visit, context, .ignores_suffix = true};
    return search_raw(&search, ST_SPACE_CODE) &&
           (search.found_any || search_demangled(&search, ST_SPACE_CODE));
}

bool st_module_link_name(struct st_module *module, enum st_space space, struct st_slice name,
                         uint64_t *elf_addr)
{
    struct st_module_symbols *symbols = st_module_symbols(module, space);
    const struct st_map *map = symbols ? name_index(module, symbols) : NULL;
    unsigned best = 0;
    bool is_alone = false;
    for (uint64_t n = map ? st_map_get(map, key_of(name)) : 0; n; n = st_map_get(map, n)) {
        const struct st_symbol *symbol = &symbols->table.symbols[n - 1];
        struct st_slice found = st_symbol_name(&symbols->table, symbol);
        if (!st_slice_equal(without_version(found), name) || st_slice_ends(found, "@plt")) {
            continue;
        }

        uint64_t address = st_layout_address(st_module_layout(module, space), symbol->start);
        st_scan_drop(&found, name.length);
        unsigned score = 2U * symbol->rank + 1 + st_slice_starts(found, "@@");
        if (score > best) {
            best = score;
            is_alone = true;
            *elf_addr = address;
        } else if (score == best && address != *elf_addr) {
            is_alone = false;
        }
    }
    return is_alone;
}

static bool keep_first(const struct st_found_symbol *symbol, void *context)
{
    *(struct st_found_symbol *)context = *symbol;
    return false;
}

bool st_module_first_named(struct st_module *module, struct st_slice name,
                           struct st_found_symbol *out, struct st_error *err)
{
    out->space = ST_SPACES;
    if (!st_module_each_named(module, name, keep_first, out)) {
        return st_fail_memory(err);
    }
    return (out->space != ST_SPACES && st_module_check_files(module)) ||
           st_fail_as(err, ENOENT, "%s: no such symbol", module->path);
}
