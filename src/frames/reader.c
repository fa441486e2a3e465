#include "frames/reader.h"

#include "module/enclosing_symbol.h"
#include "symbolize/lookup.h"

struct st_frame_reader *st_frame_reader_new(struct st_address_space *space,
                                            const struct st_arch *arch)
{
    struct st_frame_reader *reader = st_xnew(struct st_frame_reader);
    reader->space = space;
    reader->arch = arch;
    st_value_reader_init(&reader->values, (struct st_rust_target){0});
    st_arena_init(&reader->arena);
    return reader;
}

void st_frame_reader_free(struct st_frame_reader *reader)
{
    ST_VEC_EACH (each, &reader->modules) {
        struct st_frame_module *module = *each;
        st_outlines_free(&module->outlines);
        st_variables_free(&module->units);
        st_rust_index_close(module->c_types);
        st_rust_index_close(module->rust_types);
    }
    st_vec_free(&reader->modules);
    st_vec_free(&reader->rust_modules);
    st_map_free(&reader->scopes);
    st_map_free(&reader->functions);
    st_dict_free(&reader->chains);
    st_value_reader_free(&reader->values);
    st_buffer_free(&reader->text);
    st_arena_free(&reader->arena);
    free(reader);
}

static struct st_frame_module *add_module(struct st_frame_reader *reader, struct st_module *module,
                                          uint64_t bias)
{
    struct st_frame_module *added =
        st_must(st_arena_new(&reader->arena, struct st_frame_module, 1));
    added->module = module;
    added->bias = bias;
    added->c_types = st_rust_index_open_lazy(added->module);
    added->outlines.index = added->c_types;
    if (added->c_types) {
        added->c_types->is_for_c = true;
    }
    st_variables_init(&added->units, added->module);
    st_vec_add(&reader->modules, added);
    return added;
}

struct st_frame_reader *st_frame_reader_of_module(struct st_module *module, uint64_t bias)
{
    struct st_frame_reader *reader = st_frame_reader_new(NULL, module->elf->arch);
    add_module(reader, module, bias);
    return reader;
}

static struct st_frame_module *module_at(struct st_frame_reader *reader, uint64_t runtime_addr)
{
    if (!reader->space) {
        return reader->modules.items[0];
    }

    struct st_location place;
    if (!st_address_space_locate(reader->space, runtime_addr, &place)) {
        return NULL;
    }
    uint64_t bias = runtime_addr - place.query.elf_addr;
    ST_VEC_EACH (known, &reader->modules) {
        if ((*known)->module == place.query.module && (*known)->bias == bias) {
            return *known;
        }
    }
    return add_module(reader, place.query.module, bias);
}

static const struct st_unit *unit_at(struct st_frame_module *module, uint64_t elf_addr)
{
    uint32_t code_offset;
    if (!module->c_types || !st_layout_find(&module->module->code.layout, elf_addr, &code_offset)) {
        return NULL;
    }
    for (struct st_owner owner;
         (owner = st_module_owner(module->module, code_offset)).is_unlisted;) {
        st_must(st_module_units(module->module, owner.tier));
    }

    uint64_t offset;
    struct st_error ignored;
    const struct st_unit *unit = st_variables_find_unit(&module->units, elf_addr, &offset)
                                     ? st_unit_holding(module->c_types->dwarf, offset, &ignored)
                                     : NULL;
    return unit && unit->split_name.form ? st_rust_index_unit(module->c_types, offset) : unit;
}

static bool is_known_language(uint16_t language)
{
    static const uint16_t languages[] = {
        DW_LANG_C89,
        DW_LANG_C,
        DW_LANG_C99,
        DW_LANG_C11,
        DW_LANG_C17,
        DW_LANG_C_plus_plus,
        DW_LANG_C_plus_plus_03,
        DW_LANG_C_plus_plus_11,
        DW_LANG_C_plus_plus_14,
        DW_LANG_C_plus_plus_17,
        DW_LANG_C_plus_plus_20,
        DW_LANG_Rust,
    };
    for (size_t i = 0; i < ST_COUNT(languages); i++) {
        if (language == languages[i]) {
            return true;
        }
    }
    return false;
}

/* Of a function in parts, compilers list the one with the entry first. */
uint64_t st_entry_of(const struct st_frame_module *module, const struct st_die *function)
{
    if (!st_abbrev_has_code(function->abbrev)) {
        return 0;
    }
    uint32_t unused;
    const st_address_ranges *ranges = st_rust_ranges(module->c_types, function);
    uint64_t start = ranges->count > 0 ? ranges->items[0].start : 0;
    return start > 0 && st_layout_find(&module->module->code.layout, start, &unused)
               ? start + module->bias
               : 0;
}

static struct st_dwarf_function *function_at(struct st_frame_reader *reader,
                                             struct st_frame_module *module, uint64_t elf_addr)
{
    struct st_dwarf_function found = {.module = module};
    const struct st_unit *unit = unit_at(module, elf_addr);
    if (!unit || !is_known_language(unit->language) ||
        !st_outline_find_function(&module->outlines, unit, elf_addr, &found.die)) {
        return NULL;
    }

    found.entry = st_entry_of(module, &found.die);
    struct st_dwarf_function *function = st_map_get_pointer(&reader->functions, found.entry);
    if (!function && found.entry) {
        found.is_from_gcc = st_outline_of(&module->outlines, unit)->is_from_gcc;
        function = st_frame_reader_keep(reader, &found, sizeof found);
        st_must(st_map_put(&reader->functions, found.entry, (uintptr_t)function));
    }
    return function;
}

struct st_code_scope *st_code_scope_at(struct st_frame_reader *reader, uint64_t lookup_pc)
{
    struct st_code_scope *scope = st_map_get_pointer(&reader->scopes, lookup_pc);
    if (scope) {
        return scope;
    }
    scope = st_must(st_arena_new(&reader->arena, struct st_code_scope, 1));
    st_must(st_map_put(&reader->scopes, lookup_pc, (uintptr_t)scope));
    scope->lookup_pc = lookup_pc;
    scope->module = module_at(reader, lookup_pc);
    if (!scope->module) {
        return scope;
    }

    struct st_enclosing_symbol found;
    uint64_t elf_addr = lookup_pc - scope->module->bias;
    scope->function = function_at(reader, scope->module, elf_addr);
    if (scope->function) {
        scope->entry = scope->function->entry;
    } else if (st_find_function_symbol(scope->module->module, elf_addr, &found)) {
        scope->entry = found.start + scope->module->bias;
    }
    return scope;
}
