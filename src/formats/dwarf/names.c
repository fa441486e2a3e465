#include "formats/dwarf/names.h"

#include "formats/dwarf/reference.h"

#define MAX_HOPS 16 /* compilers need three; more is a cycle */

struct name_resolver {
    const struct st_unit *own_unit;
    const struct st_unit *recent; /* the last other unit that a reference led to */
    struct st_line_header *files;
    struct st_builder *builder;
    bool short_names;
    struct st_error *err;
    struct st_die_slots die;
};

/* The first of each attribute along a chain of references. */
struct found_name {
    st_string_ref linkage_name;
    const struct st_unit *name_unit;
    struct st_value name;
    bool has_file;
    uint32_t file;
    uint32_t line;
};

static const struct st_unit *unit_of(struct name_resolver *resolver, st_die_ref ref)
{
    if (ST_LIKELY(st_unit_holds(resolver->own_unit, ref))) {
        return resolver->own_unit;
    }
    if (!resolver->recent || !st_unit_holds(resolver->recent, ref)) {
        resolver->recent = st_unit_holding(resolver->own_unit->dwarf, ref, resolver->err);
    }
    return resolver->recent;
}

static void take_attributes(struct name_resolver *resolver, const struct st_unit *unit,
                            const struct st_die_slots *die, struct found_name *found)
{
    unsigned slots = die->abbrev->slots;
    if ((slots & ST_HAS(ST_SLOT_LINKAGE_NAME)) && !found->linkage_name && !resolver->short_names) {
        found->linkage_name =
            st_unit_string_ref(unit, &die->values[ST_SLOT_LINKAGE_NAME], resolver->builder);
    }
    if ((slots & ST_HAS(ST_SLOT_NAME)) && !found->name_unit) {
        found->name_unit = unit;
        found->name = die->values[ST_SLOT_NAME];
    }
    if (!found->line) {
        found->line = (uint32_t)st_die_slots_number(die, ST_SLOT_DECL_LINE);
    }

    /* Another unit's index is into another line table, which is not worth reading for this. */
    if ((slots & ST_HAS(ST_SLOT_DECL_FILE)) && !found->has_file) {
        found->has_file = true;
        if (unit == resolver->own_unit) {
            found->file =
                st_line_file_number(resolver->files, die->values[ST_SLOT_DECL_FILE].number);
        }
    }
}

static bool follow_chain(struct name_resolver *resolver, st_die_ref ref, struct found_name *found)
{
    for (int hop = 0; hop < MAX_HOPS && ref != ST_NO_DIE; hop++) {
        const struct st_unit *unit = unit_of(resolver, ref);
        if (!unit && resolver->err->code == ENOENT) {
            resolver->builder->lack = ST_LACKS_SUPPLEMENT;
            return true;
        }
        if (!unit) {
            return resolver->err->code != ENOMEM; /* another unit's damage costs only this name */
        }

        struct st_cursor in = st_unit_cursor(unit, ref - st_die_in_unit(unit, 0));
        const struct st_abbrev *abbrev = st_abbrevs_find(&unit->abbrevs, st_read_uleb(&in));
        struct st_die_slots *die = &resolver->die;
        if (!abbrev) {
            return true;
        }
        st_die_slots_read(die, &in, abbrev, &unit->abbrevs, &unit->sizes);
        if (in.failed) {
            return true;
        }

        take_attributes(resolver, unit, die, found);
        bool is_complete = found->linkage_name && found->line && found->has_file;
        if (is_complete || !(abbrev->slots & ST_HAS(ST_SLOT_ORIGIN))) {
            return true;
        }
        ref = st_die_referenced(unit, &die->values[ST_SLOT_ORIGIN]);
    }
    return true;
}

static uint64_t flags_of(const struct found_name *found)
{
    uint16_t language = found->name_unit ? found->name_unit->language : 0;
    bool is_ada = language == DW_LANG_Ada83 || language == DW_LANG_Ada95 ||
                  language == DW_LANG_Ada2005 || language == DW_LANG_Ada2012;
    return (found->linkage_name ? 0U : ST_FUNCTION_IS_PLAIN) | (is_ada ? ST_FUNCTION_IS_ADA : 0U);
}

/* Returns the new function's number, or 0 with the error set. */
static uint32_t add_function(struct name_resolver *resolver, st_die_ref ref)
{
    struct found_name found = {0};
    if (!follow_chain(resolver, ref, &found)) {
        return 0;
    }

    struct st_builder_function function = {{
        [ST_FUNCTION_NAME] = found.linkage_name,
        [ST_FUNCTION_FLAGS] = resolver->short_names ? 0 : flags_of(&found),
        [ST_FUNCTION_FILE] = found.file,
        [ST_FUNCTION_LINE] = found.line,
    }};
    if (!found.linkage_name && found.name_unit) {
        function.values[ST_FUNCTION_NAME] =
            st_unit_string_ref(found.name_unit, &found.name, resolver->builder);
    }

    uint32_t number = st_builder_add_function(resolver->builder, &function);
    if (!number) {
        st_fail_memory(resolver->err);
    }
    return number;
}

bool st_names_resolve(const struct st_unit *unit, struct st_line_header *files, bool short_names,
                      struct st_map *seen, struct st_error *err)
{
    struct st_builder *builder = files->builder;
    struct name_resolver resolver = {.own_unit = unit,
                                     .files = files,
                                     .builder = builder,
                                     .short_names = short_names,
                                     .err = err};
    builder->functions.count = 1;
    if (!st_map_reset(seen, builder->scopes.count)) {
        return st_fail_memory(err);
    }

    for (size_t i = 1; i < builder->scopes.count; i++) {
        uint64_t *function = &builder->scopes.items[i].values[ST_SCOPE_FUNCTION];
        struct st_map_entry *entry = st_map_slot(seen, *function); /* it has room for them all */
        if (entry->value == 0) {
            *entry = (struct st_map_entry){*function, add_function(&resolver, *function)};
        }
        if (entry->value == 0) {
            return false;
        }
        *function = entry->value;
    }
    return true;
}
