#include "rust/inlined_calls.h"

#include "rust/names.h"

static bool is_call_of(struct st_rust_index *index, const struct st_die *call,
                       const struct st_function *function)
{
    struct st_die origin;
    struct st_value value = st_die_inherited(call, DW_AT_name, &origin);
    struct st_slice name = st_rust_base_name(st_unit_string(origin.unit, &value));
    const char *colon = strrchr(function->name, ':');
    if (!function->file || !st_slice_is(name, colon ? colon + 1 : function->name)) {
        return false;
    }

    struct st_declaration declared = st_rust_declared_at(index, &origin);
    return declared.line == function->line && declared.path &&
           strcmp(st_text_chars(declared.path), function->file) == 0;
}

/* 0 if it has no code, or the linker has discarded that. */
static uint64_t start_of(const struct st_functions *functions, const struct st_die *die)
{
    const st_address_ranges *ranges = st_rust_ranges(functions->index, die);
    uint32_t unused;
    bool is_linked = ranges->count > 0 && st_layout_find(&functions->module->code.layout,
                                                         ranges->items[0].start, &unused);
    return is_linked ? ranges->items[0].start : 0;
}

static void add_calls(const struct st_functions *functions, const struct st_function *function,
                      const struct st_rust_unit *unit, st_u64s *elf_addrs)
{
    struct st_die host = {0};
    ST_VEC_EACH (listed, &unit->code) {
        struct st_die die;
        uint16_t tag = st_rust_die_in(unit->dwarf, listed->die, &die) ? die.abbrev->tag : 0;
        host = tag == DW_TAG_subprogram ? die : host;
        if (tag != DW_TAG_inlined_subroutine || !host.abbrev ||
            !is_call_of(functions->index, &die, function)) {
            continue;
        }
        uint64_t start = start_of(functions, &host) ? start_of(functions, &die) : 0;
        if (start) {
            st_vec_add(elf_addrs, start);
        }
    }
}

/* Inlined calls are many, so the index does not keep them. */
void st_inlined_call_entries(const struct st_functions *functions,
                             const struct st_function *function, st_u64s *elf_addrs)
{
    const struct st_rust_index *index = functions->index;
    ST_CLEANUP(st_rust_unit_free) struct st_rust_unit unit = {0};
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        if (index->units[i].dwarf) {
            st_rust_scan_cu(index, index->units[i].dwarf, ST_INDEX_ALL_CODE, &unit);
            add_calls(functions, function, &unit, elf_addrs);
        }
    }
}
