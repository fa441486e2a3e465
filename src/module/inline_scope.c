#include "module/inline_scope.h"

#include "module/ada.h"
#include "table/source_path.h"

#define MAX_ALIASES_COMPARED 1024
#define UNRESOLVED_AT_ONCE 32
#define MAX_SYMBOL_SPAN ((1U << 30) - 1)

/* The scope that this one was inlined into, or 0. Parents come first, so a chain always ends. */
static uint32_t parent_of(const struct st_table *table, uint32_t scope)
{
    uint64_t parent = st_packed_value(&table->scopes, scope, ST_SCOPE_PARENT);
    return parent < scope ? (uint32_t)parent : 0;
}

/* False if the slot has not been resolved yet. Otherwise *text may still be NULL, for none. */
static bool is_known(st_text_slot *slot, const struct st_text **text)
{
    const struct st_text *found = atomic_load_explicit(slot, memory_order_acquire);
    *text = found == ST_KNOWN_MISSING ? NULL : found;
    return found != NULL;
}

/* Keeps a text that was just made. `is_missing` tells no string from no memory. */
static const struct st_text *publish(struct st_resolver *resolver, st_text_slot *slot,
                                     const struct st_text *text, bool is_missing)
{
    st_module_note_read(resolver->module);
    resolver->out_of_memory |= !text && !is_missing;

    /* A string that could not be read stays unresolved, so each lookup of it gets the reason. */
    if (text || !(resolver->saw_damage || resolver->out_of_memory)) {
        atomic_store_explicit(slot, text ? text : ST_KNOWN_MISSING, memory_order_release);
    }
    return text;
}

static const struct st_text *publish_name(struct st_resolver *resolver, st_text_slot *slot,
                                          struct st_slice raw, bool is_ada)
{
    struct st_names *names = &resolver->module->names;
    const struct st_text *text = NULL;
    if (raw.length) {
        text =
            ST_UNLIKELY(is_ada) ? st_demangled_ada_name(names, raw) : st_demangled_name(names, raw);
    }
    return publish(resolver, slot, text, raw.length == 0);
}

static struct st_slice symbol_string(struct st_resolver *resolver,
                                     const struct st_symbol_table *table,
                                     const struct st_symbol *symbol, uint32_t offset)
{
    unsigned failures = st_memory_failures();
    struct st_slice string = st_lazy_section_string(table->names[symbol->source], offset);
    resolver->out_of_memory |= st_memory_failures() != failures;
    return string;
}

static struct st_slice table_string(struct st_resolver *resolver, st_string_ref ref)
{
    const struct st_reader *reader = resolver->module->reader;
    struct st_slice string = st_reader_string(reader, &resolver->cu_table->table, ref);
    struct st_lazy_section *source = reader->strings[ref % ST_STRING_SOURCES];
    if (ST_LIKELY(string.text || !source)) {
        return string;
    }

    struct st_error err;
    st_lazy_section_explain(source, "string", ref >> ST_STRING_SOURCE_BITS, &err);
    resolver->saw_damage = true;
    resolver->out_of_memory |= err.code == ENOMEM;
    st_module_note_read(resolver->module);
    if (st_module_check_files(resolver->module) && !atomic_exchange(&source->is_reported, true)) {
        st_warn(reader->warner, "%s: %s; names are missing", reader->path, err.message);
    }
    return string;
}

const struct st_text *st_resolve_path(struct st_resolver *resolver, uint32_t file)
{
    const struct st_table *table = &resolver->cu_table->table;
    if (file == 0 || file >= table->files.count) {
        return NULL;
    }
    const struct st_text *path;
    if (is_known(&resolver->cu_table->paths[file], &path)) {
        return path;
    }

    struct st_source_path parts = {0};
    for (unsigned column = ST_FILE_COLUMNS; column-- > 0 && !parts.is_absolute;) {
        struct st_slice part = table_string(resolver, st_packed_value(&table->files, file, column));
        st_source_path_prepend(&parts, part);
        if (parts.count == 0 || (!part.text && resolver->saw_damage)) {
            return publish(resolver, &resolver->cu_table->paths[file], NULL, true);
        }
    }
    path = st_source_path_join(&parts, &resolver->module->arena);
    return publish(resolver, &resolver->cu_table->paths[file], path, false);
}

static struct st_slice raw_function_name(struct st_resolver *resolver, uint32_t function)
{
    const struct st_table *table = &resolver->cu_table->table;
    return table_string(resolver, st_packed_value(&table->functions, function, ST_FUNCTION_NAME));
}

static bool function_has(const struct st_resolver *resolver, uint32_t function,
                         enum st_function_flags flag)
{
    return st_packed_value(&resolver->cu_table->table.functions, function, ST_FUNCTION_FLAGS) &
           flag;
}

/* The column of flags is as wide as its values need. */
ST_INLINE bool has_ada(const struct st_table *table)
{
    const uint16_t *bit = table->functions.first_bit;
    return bit[ST_FUNCTION_FLAGS + 1] - bit[ST_FUNCTION_FLAGS] > __builtin_ctz(ST_FUNCTION_IS_ADA);
}

/* Any other linkage name of an Ada function is one that the programmer has chosen. */
static bool is_encoded_as_ada(const struct st_resolver *resolver, uint32_t function,
                              struct st_slice name)
{
    return function_has(resolver, function, ST_FUNCTION_IS_ADA) &&
           (function_has(resolver, function, ST_FUNCTION_IS_PLAIN) ||
            st_slice_starts(name, ST_ADA_SUBPROGRAM_PREFIX));
}

static uint64_t of_outermost(const struct st_table *table, uint32_t scope,
                             enum st_scope_column column)
{
    while (parent_of(table, scope)) {
        scope = parent_of(table, scope);
    }
    return st_packed_value(&table->scopes, scope, column);
}

static uint32_t outermost_function(const struct st_table *table, uint32_t scope)
{
    return (uint32_t)of_outermost(table, scope, ST_SCOPE_FUNCTION);
}

uint32_t st_scope_function_entry(const struct st_table *table, uint32_t scope)
{
    return (uint32_t)(of_outermost(table, scope, ST_SCOPE_ENTRY_PC) >> 1);
}

static const struct st_text *function_name(struct st_resolver *resolver, uint32_t function)
{
    if (function >= resolver->cu_table->table.functions.count) {
        return NULL;
    }
    st_text_slot *slot = &resolver->cu_table->names[function];
    const struct st_text *name;
    if (is_known(slot, &name)) {
        return name;
    }
    struct st_slice raw = raw_function_name(resolver, function);
    bool is_ada = has_ada(&resolver->cu_table->table) && is_encoded_as_ada(resolver, function, raw);
    return publish_name(resolver, slot, raw, is_ada);
}

enum likeness {
    UNLIKE,
    CONTAINS,
    IS_CLONE,
    IS_EQUAL
};

static enum likeness likeness(struct st_slice symbol, struct st_slice function)
{
    const char *found =
        symbol.length ? memmem(symbol.text, symbol.length, function.text, function.length) : NULL;
    if (!found || found != symbol.text) {
        return found ? CONTAINS : UNLIKE;
    }
    if (symbol.length == function.length) {
        return IS_EQUAL;
    }
    char next = symbol.text[function.length];
    return next == '.' || next == '@' ? IS_CLONE : CONTAINS;
}

/* Folded functions share their bytes. The symbol must be the twin whose lines we give. */
static const struct st_symbol *closest_alias(struct st_resolver *resolver,
                                             const struct st_symbol_table *symbols,
                                             const struct st_symbol *symbol, uint32_t scope)
{
    struct st_slice function =
        raw_function_name(resolver, outermost_function(&resolver->cu_table->table, scope));

    const struct st_symbol *best = symbol;
    enum likeness best_likeness = function.length ? UNLIKE : IS_EQUAL;
    for (int i = 0; symbol && best_likeness != IS_EQUAL && i < MAX_ALIASES_COMPARED; i++) {
        enum likeness found = likeness(st_symbol_name(symbols, symbol), function);
        if (found > best_likeness) {
            best = symbol;
            best_likeness = found;
        }
        symbol = st_symbol_next_alias(symbols, symbol);
    }
    st_module_note_read(resolver->module);
    return best;
}

static bool is_ada_symbol(struct st_resolver *resolver, struct st_slice name, uint32_t scope)
{
    if (!resolver->module->names.how.takes_d_and_ada) {
        return false;
    }
    if (scope) {
        const struct st_table *table = &resolver->cu_table->table;
        return has_ada(table) &&
               is_encoded_as_ada(resolver, outermost_function(table, scope), name);
    }
    return st_looks_like_ada(name) && st_is_in_ada_package(resolver->module, name);
}

ST_INLINE struct st_named_symbol name_symbol(struct st_resolver *resolver,
                                             const struct st_module_symbols *symbols,
                                             const struct st_symbol *symbol, uint32_t scope)
{
    st_text_slot *slot = &symbols->names[symbol - symbols->table.symbols];
    const struct st_text *name;
    if (!is_known(slot, &name)) {
        struct st_slice raw = symbol_string(resolver, &symbols->table, symbol, symbol->name);
        name = publish_name(resolver, slot, raw, is_ada_symbol(resolver, raw, scope));
    }
    return (struct st_named_symbol){name ? symbol : NULL, st_text_chars(name)};
}

struct st_named_symbol st_resolve_symbol(struct st_resolver *resolver, enum st_space space,
                                         uint32_t offset, uint32_t scope)
{
    bool is_inside = offset < st_module_layout(resolver->module, space)->size;
    const struct st_module_symbols *symbols = resolver->few;
    if (!symbols || !is_inside || !st_symbol_table_find(&symbols->table, offset)) {
        symbols = st_module_symbols(resolver->module, space);
    }
    resolver->symbols = symbols;
    resolver->out_of_memory |= !symbols;

    const struct st_symbol *symbol =
        symbols && is_inside ? st_symbol_table_find(&symbols->table, offset) : NULL;
    if (!symbol) {
        return (struct st_named_symbol){0};
    }
    if (scope && st_symbol_next_alias(&symbols->table, symbol)) {
        symbol = closest_alias(resolver, &symbols->table, symbol, scope);
    }
    return name_symbol(resolver, symbols, symbol, scope);
}

struct st_named_symbol st_resolve_local_alias(struct st_resolver *resolver,
                                              const struct st_symbol *symbol)
{
    const struct st_module_symbols *symbols = resolver->symbols;
    const struct st_symbol *alias = symbol;
    for (int i = 0; alias->rank != ST_RANK_TYPED; i++) {
        alias = st_symbol_next_alias(&symbols->table, alias);
        if (!alias || i == MAX_ALIASES_COMPARED) {
            return name_symbol(resolver, symbols, symbol, 0);
        }
    }
    return name_symbol(resolver, symbols, alias, 0);
}

const struct st_text *st_resolve_symbol_source(struct st_resolver *resolver,
                                               const struct st_symbol *symbol)
{
    if (symbol->file == 0) {
        return NULL;
    }

    const struct st_module_symbols *symbols = resolver->symbols;
    st_text_slot *slot = &symbols->files[symbol - symbols->table.symbols];
    const struct st_text *file;
    if (is_known(slot, &file)) {
        return file;
    }
    struct st_slice raw = symbol_string(resolver, &symbols->table, symbol, symbol->file);
    file = raw.length ? st_text_new(&resolver->module->arena, raw) : NULL;
    return publish(resolver, slot, file, raw.length == 0);
}

/* Whether the symbol's name serves as the function's too. */
static bool is_named_by(struct st_resolver *resolver, uint32_t function,
                        const struct st_symbol *symbol, uint32_t entry)
{
    const struct st_symbol_table *symbols = &resolver->symbols->table;
    struct st_slice name = st_symbol_name(symbols, symbol);

    /* gcc gives no linkage name to a static function or a lambda, and "operator()" says little. */
    bool says_more = symbol->start == entry && st_has_mangled_prefix(name) &&
                     !resolver->module->settings->llvm.keeps_plain_names &&
                     function_has(resolver, function, ST_FUNCTION_IS_PLAIN);
    return says_more || st_slice_equal(name, raw_function_name(resolver, function));
}

static void fill_function_scope(struct st_resolver *resolver, uint32_t scope,
                                struct st_inline_scope *resolved)
{
    const struct st_table *table = &resolver->cu_table->table;
    uint32_t function = (uint32_t)st_packed_value(&table->scopes, scope, ST_SCOPE_FUNCTION);
    uint32_t entry = st_scope_function_entry(table, scope);
    struct st_named_symbol found = st_resolve_symbol(resolver, ST_SPACE_CODE, entry, scope);
    const struct st_symbol *symbol = found.symbol;

    if (!symbol || !is_named_by(resolver, function, symbol, entry)) {
        resolved->function = st_text_chars(function_name(resolver, function));
    }
    st_module_note_read(resolver->module);
    if (!resolved->function) {
        resolved->function = found.name;
    }
    if (symbol && (symbol->flags & ST_SYMBOL_WHOLE)) {
        resolved->symbol = found.name;
        resolved->symbol_start = symbol->start;
        resolved->symbol_span =
            st_min(symbol->end - symbol->start, MAX_SYMBOL_SPAN) & MAX_SYMBOL_SPAN;
    }
}

static void fill_inlined_scope(struct st_resolver *resolver, uint32_t scope,
                               const struct st_inline_scope *parent,
                               struct st_inline_scope *resolved)
{
    const struct st_packed *scopes = &resolver->cu_table->table.scopes;
    const uint8_t *record = st_packed_record(scopes, scope);
    uint32_t function = (uint32_t)st_packed_get(scopes, record, ST_SCOPE_FUNCTION);
    uint32_t file = (uint32_t)st_packed_get(scopes, record, ST_SCOPE_CALL_FILE);
    *resolved = (struct st_inline_scope){
        .function = st_text_chars(function_name(resolver, function)),
        .symbol = parent->symbol,
        .symbol_start = parent->symbol_start,
        .symbol_span = parent->symbol_span,
        .is_inlined = true,
        .call =
            {
                .function = parent->function,
                .file = st_text_chars(st_resolve_path(resolver, file)),
                .caller = parent->is_inlined ? &parent->call : NULL,
                .line = (uint32_t)st_packed_get(scopes, record, ST_SCOPE_CALL_LINE),
                .column = (uint32_t)st_packed_get(scopes, record, ST_SCOPE_CALL_COLUMN),
                .discriminator =
                    (uint32_t)st_packed_get(scopes, record, ST_SCOPE_CALL_DISCRIMINATOR),
            },
    };
}

/* `parent` is NULL for a function's own scope. */
static const struct st_inline_scope *make_scope(struct st_resolver *resolver, uint32_t scope,
                                                const struct st_inline_scope *parent)
{
    struct st_inline_scope made = {0};
    if (parent) {
        fill_inlined_scope(resolver, scope, parent, &made);
    } else {
        fill_function_scope(resolver, scope, &made);
    }
    if (resolver->saw_damage || (parent && parent->is_damaged)) {
        /* With no span, each lookup takes the slow path, which gives the reason. */
        made.is_damaged = true;
        made.symbol_span = 0;
    }

    struct st_inline_scope *resolved =
        resolver->out_of_memory ? NULL
                                : st_arena_new(&resolver->module->arena, struct st_inline_scope, 1);
    if (!resolved) {
        resolver->out_of_memory = true;
        return NULL;
    }
    *resolved = made;
    atomic_store_explicit(&resolver->cu_table->resolved_scopes[scope], resolved,
                          memory_order_release);
    return resolved;
}

static const struct st_inline_scope *known_scope(const struct st_cu_table *cu_table, uint32_t scope)
{
    return atomic_load_explicit(&cu_table->resolved_scopes[scope], memory_order_acquire);
}

const struct st_inline_scope *st_resolve_scope(struct st_resolver *resolver, uint32_t scope)
{
    const struct st_cu_table *cu_table = resolver->cu_table;
    if (scope == 0 || scope >= cu_table->table.scopes.count) {
        return NULL;
    }

    /* Scopes are resolved from the outside in. A ring keeps the outermost that are missing. */
    while (!known_scope(cu_table, scope) && !resolver->out_of_memory) {
        uint32_t ring[UNRESOLVED_AT_ONCE];
        size_t count = 0;
        const struct st_inline_scope *parent = NULL;
        for (uint32_t at = scope; at && !parent; parent = known_scope(cu_table, at)) {
            ring[count++ % UNRESOLVED_AT_ONCE] = at;
            at = parent_of(&cu_table->table, at);
        }
        for (size_t left = st_min(count, UNRESOLVED_AT_ONCE); left > 0 && !resolver->out_of_memory;
             left--) {
            parent = make_scope(resolver, ring[--count % UNRESOLVED_AT_ONCE], parent);
        }
    }
    return known_scope(cu_table, scope);
}

void st_prefetch_scope(const struct st_resolver *resolver, uint32_t scope)
{
    const struct st_cu_table *cu_table = resolver->cu_table;
    const struct st_table *table = &cu_table->table;
    for (; scope && scope < table->scopes.count && !known_scope(cu_table, scope);
         scope = parent_of(table, scope)) {
        uint64_t function = st_packed_value(&table->scopes, scope, ST_SCOPE_FUNCTION);
        st_string_ref ref = st_packed_value(&table->functions, function, ST_FUNCTION_NAME);
        const struct st_lazy_section *source =
            resolver->module->reader->strings[ref % ST_STRING_SOURCES];
        if (source) {
            st_lazy_section_prefetch(source, ref >> ST_STRING_SOURCE_BITS);
        }
    }
}
