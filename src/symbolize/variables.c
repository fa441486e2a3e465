#include "symbolize/variables.h"

#include "base/sort.h"
#include "module/elf_module.h"
#include "module/inline_scope.h"
#include "symbolize/lookup.h"
#include "symbolize/result.h"

static struct st_reader *dwarf_reader(const struct st_module *module)
{
    return module->elf ? ((const struct st_elf_module *)module->format)->dwarf_reader : NULL;
}

void st_variables_init(struct st_variables *variables, struct st_module *module)
{
    *variables = (struct st_variables){
        .module = module,
        .die_reader = {.reader = (struct st_dwarf_reader *)dwarf_reader(module),
                       .arena = &module->arena},
    };
    pthread_mutex_init(&variables->lock, NULL);
}

void st_variables_free(struct st_variables *variables)
{
    st_die_reader_free(&variables->die_reader);
    st_vec_free(&variables->statics);
    st_vec_free(&variables->by_offset);
    pthread_mutex_destroy(&variables->lock);
}

static bool index_statics(struct st_variables *variables)
{
    st_collect_static_variables(&variables->die_reader, &variables->statics);
    st_module_note_read(variables->module);
    if (!st_module_check_files(variables->module)) {
        return true;
    }

    for (size_t i = 0; i < st_min(variables->statics.count, UINT32_MAX); i++) {
        uint32_t offset;
        if (st_layout_find(&variables->module->data, variables->statics.items[i].elf_addr,
                           &offset) &&
            !st_vec_push(&variables->by_offset, st_sort_item(offset, (uint32_t)i))) {
            return false;
        }
    }
    st_sort_unique(&variables->by_offset);
    return true;
}

/*
 * Empty objects, merged constants and, at 0, discarded ones share addresses. Of those, only one
 * whose name is part of the symbol's will do, and the longest such name fits best.
 */
static const struct st_static_variable *find_static(const struct st_variables *variables,
                                                    uint32_t offset, const char *symbol)
{
    const uint64_t *items = variables->by_offset.items;
    size_t end =
        st_count_at_most(items, variables->by_offset.count, st_sort_item(offset, UINT32_MAX));
    const struct st_static_variable *best = NULL;
    const struct st_static_variable *variable = NULL;
    size_t at = end;
    for (; at > 0 && st_sort_key(items[at - 1]) == offset; at--) {
        variable = &variables->statics.items[st_sort_payload(items[at - 1])];
        if (strstr(symbol, variable->name) &&
            (!best || strlen(variable->name) >= strlen(best->name))) {
            best = variable;
        }
    }
    return !best && end - at == 1 && variable->elf_addr != 0 ? variable : best;
}

static bool add_declaration(struct st_variables *variables, uint32_t offset, struct st_datum *out)
{
    pthread_mutex_lock(&variables->lock);
    if (!variables->has_statics) {
        variables->has_statics = true;
        variables->die_reader.out_of_memory |= !index_statics(variables);
    }
    bool ok = !variables->die_reader.out_of_memory;
    pthread_mutex_unlock(&variables->lock);

    const struct st_static_variable *found =
        ok ? find_static(variables, offset, out->symbol->chars) : NULL;
    if (found && found->declared.path && found->declared.line) {
        out->declared = found->declared;
    }
    return ok;
}

bool st_variables_describe(struct st_variables *variables, uint64_t address,
                           const struct symtrail_result *result, struct st_datum *out)
{
    *out = (struct st_datum){0};
    enum st_space space = result->reason == SYMTRAIL_NOT_CODE ? ST_SPACE_DATA : ST_SPACE_CODE;
    uint32_t offset;
    if (!result->symbol ||
        !st_layout_find(st_module_layout(variables->module, space), result->elf_address, &offset)) {
        return true;
    }

    struct st_resolver resolver = {.module = variables->module};
    const struct st_symbol *symbol = st_resolve_symbol(&resolver, space, offset, 0).symbol;
    out->symbol = st_result_symbol(result);
    out->start = address - result->offset;
    if (!symbol) {
        return !resolver.out_of_memory;
    }
    out->size = symbol->flags & ST_SYMBOL_UNSIZED ? 0 : symbol->end - symbol->start;
    out->declared.path = st_resolve_symbol_source(&resolver, symbol);
    return !resolver.out_of_memory && (space == ST_SPACE_CODE || !variables->die_reader.reader ||
                                       add_declaration(variables, symbol->start, out));
}

/* Where an index answers lookups, its units are not those of the DWARF. */
static bool list_dwarf_units(struct st_variables *variables, struct st_reader *reader)
{
    struct st_module *module = variables->module;
    struct st_listing listing = {0};
    struct st_cu_map *cu_map = st_arena_new(&module->arena, struct st_cu_map, 1);
    bool ok = cu_map && reader->ops->list(reader, ST_TIER_INDEXED, &listing) &&
              reader->ops->list(reader, ST_TIER_SEARCHED, &listing) &&
              st_cu_map_build(cu_map, &listing, &module->code, &module->arena);
    st_listing_free(&listing);
    variables->units = ok ? cu_map : NULL;
    return ok;
}

/* The offset in .debug_info of the unit that owns some code. False if none does. */
static bool find_unit(struct st_variables *variables, uint32_t code_offset, uint64_t *unit_offset)
{
    struct st_reader *reader = dwarf_reader(variables->module);
    const struct st_cu_map *cu_map = NULL;
    if (reader == variables->module->reader) {
        const struct st_units *units = st_module_owner(variables->module, code_offset).units;
        cu_map = units ? &units->map : NULL;
    } else {
        variables->die_reader.out_of_memory |=
            !variables->units && !list_dwarf_units(variables, reader);
        cu_map = variables->units;
    }
    if (!cu_map) {
        return false;
    }

    uint32_t unit = cu_map->pieces[st_address_index_find(&cu_map->address_index, code_offset)].unit;
    *unit_offset = cu_map->keys[unit];
    return unit < cu_map->unit_count;
}

bool st_variables_find_unit(struct st_variables *variables, uint64_t elf_addr,
                            uint64_t *unit_offset)
{
    struct st_module *module = variables->module;
    uint32_t code_offset;
    st_module_note_read(module);
    return variables->die_reader.reader && st_module_check_files(module) &&
           st_layout_find(&module->code.layout, elf_addr, &code_offset) &&
           find_unit(variables, code_offset, unit_offset);
}

bool st_variables_visit_locals(struct st_variables *variables, uint64_t elf_addr,
                               st_local_visitor *visit, void *context)
{
    uint64_t unit_offset;
    pthread_mutex_lock(&variables->lock);
    if (st_variables_find_unit(variables, elf_addr, &unit_offset)) {
        st_visit_locals(&variables->die_reader, unit_offset, elf_addr, visit, context);
    }
    bool ok = !variables->die_reader.out_of_memory;
    pthread_mutex_unlock(&variables->lock);
    return ok;
}
