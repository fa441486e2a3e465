#include "symbolize/lookup.h"

#include <assert.h>

#include "module/inline_scope.h"

/* One query on its way through the stages. */
struct lookup_probe {
    const struct st_cu_table *cu_table; /* NULL unless the address is in a sound unit */
    const uint8_t *row;
    uint32_t code_offset;
    uint32_t offset; /* in the unit */
    uint32_t scope;
    enum symtrail_reason reason; /* why there is no unit */
};

ST_INLINE uint32_t row_field(const struct lookup_probe *probe, enum st_row_column column)
{
    return st_packed_field_get(&probe->cu_table->row_fields[column], probe->row);
}

/* For what may lie across two cache lines. `start` may be NULL. */
ST_INLINE void prefetch_bytes(const void *start, size_t size)
{
    __builtin_prefetch(start);
    __builtin_prefetch((const void *)((uintptr_t)start + size - 1));
}

static enum symtrail_reason why_no_debug_data(const struct st_module *module)
{
    const struct st_units *searched = module->tiers[ST_TIER_SEARCHED];
    if (module->has_bad_debug_data || (searched && searched->map.has_lost_units)) {
        return SYMTRAIL_BAD_DEBUG_DATA;
    }
    return module->reader ? SYMTRAIL_NOT_IN_DEBUG_DATA : SYMTRAIL_NO_DEBUG_DATA;
}

/* False if the block must be tried again once tables have been built. */
ST_INLINE bool find_unit(const struct st_query *query, struct lookup_probe *probe)
{
    const struct st_module *module = query->module;
    probe->cu_table = NULL;
    probe->reason = query->reason;
    if (ST_UNLIKELY(query->reason)) {
        return query->reason != SYMTRAIL_OUT_OF_MEMORY; /* memory may suffice by then */
    }
    if (ST_UNLIKELY(atomic_load_explicit(&module->freshness, memory_order_relaxed) == ST_STALE)) {
        probe->reason = SYMTRAIL_FILE_CHANGED;
        return true;
    }
    if (ST_UNLIKELY(!st_layout_find(&module->code.layout, query->elf_addr, &probe->code_offset))) {
        probe->reason = SYMTRAIL_NOT_CODE;
        return true;
    }

    struct st_owner owner =
        module->reader ? st_module_owner(module, probe->code_offset) : (struct st_owner){0};
    if (ST_UNLIKELY(!owner.units)) {
        probe->reason = why_no_debug_data(module);
        return !owner.is_unlisted;
    }

    probe->cu_table = atomic_load_explicit(&owner.units->tables[owner.unit], memory_order_acquire);
    probe->offset = owner.offset;
    prefetch_bytes(probe->cu_table, offsetof(struct st_cu_table, table.rows.first_bit));
    return probe->cu_table != NULL;
}

ST_INLINE void enter_unit(struct lookup_probe *probe)
{
    if (ST_UNLIKELY(!probe->cu_table->resolved_scopes)) {
        probe->reason = SYMTRAIL_BAD_DEBUG_DATA;
        probe->cu_table = NULL;
        return;
    }
    const struct st_address_index *index = &probe->cu_table->table.address_index;
    __builtin_prefetch(&index->directory[probe->offset >> index->shift]);
}

ST_INLINE void begin_result(const struct st_query *query, struct symtrail_result *result)
{
    const struct st_module *module = query->module;
    result->module = module ? module->path : query->path;
    result->build_id = module ? module->build_id_text : NULL;
    result->elf_address = query->elf_addr;
    result->reserved = 0;
}

/* Sets the symbol, and where the debug data has no function or no file, the symbol's own. */
static void add_symbol(struct st_resolver *resolver, enum st_space space, uint32_t offset,
                       uint32_t scope, struct symtrail_result *result)
{
    struct st_named_symbol found = st_resolve_symbol(resolver, space, offset, scope);
    result->symbol = found.name;
    result->offset = found.symbol ? offset - found.symbol->start : 0;
    if (!found.symbol) {
        return;
    }

    struct symtrail_frame *frame = &result->frame;
    frame->function = scope ? frame->function : found.name;
    if (!frame->file && !frame->line && !frame->caller) {
        frame->file = st_text_chars(st_resolve_symbol_source(resolver, found.symbol));
    }
}

static void answer_by_symbol(struct st_resolver *resolver, const struct st_query *query,
                             const struct lookup_probe *probe, struct symtrail_result *result)
{
    const struct st_module *module = query->module;
    enum st_space space = result->reason == SYMTRAIL_NOT_CODE ? ST_SPACE_DATA : ST_SPACE_CODE;
    uint32_t offset = space == ST_SPACE_CODE ? probe->code_offset : 0;
    if (space == ST_SPACE_DATA && !st_layout_find(&module->data, query->elf_addr, &offset)) {
        result->reason = SYMTRAIL_OUTSIDE_FILE;
        return;
    }

    add_symbol(resolver, space, offset, 0, result);
    if (!result->symbol && result->reason != SYMTRAIL_BAD_DEBUG_DATA) {
        result->reason = module->has_all_symbols ? SYMTRAIL_NO_SYMBOL : SYMTRAIL_STRIPPED;
    }
}

ST_INLINE void set_frame(const struct lookup_probe *probe, const struct st_inline_scope *resolved,
                         const char *path, struct symtrail_frame *frame)
{
    *frame = (struct symtrail_frame){
        .function = resolved->function,
        .file = path,
        .caller = resolved->is_inlined ? &resolved->call : NULL,
        .line = row_field(probe, ST_ROW_LINE),
        .column = row_field(probe, ST_ROW_COLUMN),
        .discriminator = row_field(probe, ST_ROW_DISCRIMINATOR),
    };
}

/* Whether the scope's own symbol names the address. If it does, it goes into the result. */
ST_INLINE bool take_symbol(const struct lookup_probe *probe, const struct st_inline_scope *resolved,
                           struct symtrail_result *result)
{
    uint32_t offset = probe->code_offset - resolved->symbol_start;
    result->symbol = resolved->symbol;
    result->offset = offset;
    return offset < resolved->symbol_span;
}

static void answer_by_row(struct st_resolver *resolver, const struct lookup_probe *probe,
                          struct symtrail_result *result)
{
    static const struct st_inline_scope nowhere;
    uint32_t file = row_field(probe, ST_ROW_FILE);
    const struct st_inline_scope *resolved = st_resolve_scope(resolver, probe->scope);
    set_frame(probe, resolved ? resolved : &nowhere, st_text_chars(st_resolve_path(resolver, file)),
              &result->frame);
    bool has_line = result->frame.file != NULL;
    if (!resolved || !has_line || !take_symbol(probe, resolved, result)) {
        add_symbol(resolver, ST_SPACE_CODE, probe->code_offset, resolved ? probe->scope : 0,
                   result);
    }

    result->reason = probe->cu_table->reason;
    if (resolver->saw_damage || (resolved && resolved->is_damaged)) {
        result->reason = SYMTRAIL_BAD_DEBUG_DATA;
    } else if (!resolved && !result->symbol) {
        result->reason = SYMTRAIL_NO_SYMBOL;
    } else if (!resolved && !file) {
        result->reason = SYMTRAIL_NOT_IN_DEBUG_DATA;
    } else if (result->reason == SYMTRAIL_COMPLETE && !(resolved && has_line)) {
        result->reason = resolved ? SYMTRAIL_NO_LINE : SYMTRAIL_NO_INLINES;
    }
}

/* Everything but a complete answer that has been given before. */
ST_NOINLINE static enum st_block_status answer_slowly(const struct st_query *query,
                                                      const struct lookup_probe *probe,
                                                      struct symtrail_result *result)
{
    if (probe->cu_table && probe->cu_table->is_sparse && probe->scope == 0) {
        return ST_BLOCK_COLD;
    }

    struct st_resolver resolver = {.module = query->module, .cu_table = probe->cu_table};
    *result = (struct symtrail_result){.reason = probe->reason};
    begin_result(query, result);
    if (probe->cu_table) {
        answer_by_row(&resolver, probe, result);
    } else if (!query->reason && probe->reason != SYMTRAIL_FILE_CHANGED) {
        answer_by_symbol(&resolver, query, probe, result);
    }

    if (resolver.out_of_memory) {
        result->reason = SYMTRAIL_OUT_OF_MEMORY;
    }
    return resolver.out_of_memory ? ST_BLOCK_OUT_OF_MEMORY : ST_BLOCK_DONE;
}

ST_INLINE enum st_block_status answer(const struct st_query *query,
                                      const struct lookup_probe *probe,
                                      const struct st_inline_scope *resolved,
                                      struct symtrail_result *result)
{
    if (ST_LIKELY(resolved)) {
        const struct st_cu_table *cu_table = probe->cu_table;
        const struct st_text *path = atomic_load_explicit(
            &cu_table->paths[row_field(probe, ST_ROW_FILE)], memory_order_acquire);
        if (ST_LIKELY(st_is_resolved(path) && take_symbol(probe, resolved, result))) {
            set_frame(probe, resolved, path->chars, &result->frame);
            begin_result(query, result);
            result->reason = cu_table->reason;
            return ST_BLOCK_DONE;
        }
    }
    return answer_slowly(query, probe, result);
}

/* Stages 2 to 5: each loads what the one before has prefetched. */
ST_INLINE void find_scopes(struct lookup_probe *probes, size_t count,
                           const struct st_inline_scope **resolved_scopes)
{
    for (struct lookup_probe *probe = probes; probe < probes + count; probe++) {
        if (ST_LIKELY(probe->cu_table)) {
            enter_unit(probe);
        }
    }
    for (struct lookup_probe *probe = probes; probe < probes + count; probe++) {
        if (ST_LIKELY(probe->cu_table)) {
            const struct st_table *table = &probe->cu_table->table;
            probe->row = st_packed_record(
                &table->rows, st_address_index_find(&table->address_index, probe->offset));
            __builtin_prefetch(probe->row);
        }
    }
    for (struct lookup_probe *probe = probes; probe < probes + count; probe++) {
        if (ST_LIKELY(probe->cu_table)) {
            probe->scope = row_field(probe, ST_ROW_SCOPE);
            __builtin_prefetch(&probe->cu_table->resolved_scopes[probe->scope]);
            __builtin_prefetch(&probe->cu_table->paths[row_field(probe, ST_ROW_FILE)]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct st_cu_table *cu_table = probes[i].cu_table;
        resolved_scopes[i] = ST_LIKELY(cu_table)
                                 ? atomic_load_explicit(&cu_table->resolved_scopes[probes[i].scope],
                                                        memory_order_acquire)
                                 : NULL;
        prefetch_bytes(resolved_scopes[i], sizeof **resolved_scopes);
    }
}

enum st_block_status st_lookup_block(const struct st_query *queries, size_t count,
                                     struct symtrail_result *results)
{
    assert(count <= ST_BLOCK);
    struct lookup_probe probes[ST_BLOCK];
    const struct st_inline_scope *resolved_scopes[ST_BLOCK];
    bool is_cold = false;
    for (size_t i = 0; i < count; i++) {
        is_cold |= !find_unit(&queries[i], &probes[i]);
    }
    if (ST_UNLIKELY(is_cold)) {
        return ST_BLOCK_COLD;
    }

    find_scopes(probes, count, resolved_scopes);
    enum st_block_status status = ST_BLOCK_DONE;
    for (size_t i = 0; i < count; i++) {
        enum st_block_status outcome =
            answer(&queries[i], &probes[i], resolved_scopes[i], &results[i]);
        if (ST_UNLIKELY(outcome == ST_BLOCK_COLD)) {
            return ST_BLOCK_COLD;
        }
        status = outcome == ST_BLOCK_DONE ? status : outcome;
    }
    return status;
}
