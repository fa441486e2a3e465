#include "formats/dwarf/die.h"

#define MAX_ORIGINS 16 /* compilers need three; more is a cycle */

bool st_die_at(const struct st_unit *unit, uint64_t at, struct st_die *out)
{
    struct st_cursor in = st_unit_cursor(unit, at);
    const struct st_abbrev *abbrev = st_abbrevs_find(&unit->abbrevs, st_read_uleb(&in));
    if (!abbrev || in.failed) {
        return false;
    }
    *out = (struct st_die){unit, abbrev, (size_t)(in.at - unit->bytes.at)};
    return true;
}

static bool is_origin(uint64_t name)
{
    return name == DW_AT_abstract_origin || name == DW_AT_specification;
}

/* Passes attributes of a fixed size without reading them, up to one that may matter. */
static void pass_other_attributes(struct st_attributes *attributes, uint64_t wanted)
{
    const uint8_t *spec = attributes->spec.at;
    size_t total = 0;
    for (; spec + 2 <= attributes->spec.end; spec += 2) {
        unsigned size = st_form_size(attributes->sizes, spec[1]);
        if (spec[0] == wanted || is_origin(spec[0]) || spec[0] > INT8_MAX ||
            size == ST_FORM_VARIABLE || spec[1] == DW_FORM_implicit_const) {
            break;
        }
        total += size;
    }
    attributes->spec.at = spec;
    st_skip(attributes->in, total);
}

/* Finds an attribute. Where it is absent, *origin has been set if the DIE has one. */
static struct st_value find_value(const struct st_die *die, uint64_t wanted,
                                  struct st_value *origin)
{
    struct st_cursor in = st_unit_cursor(die->unit, die->attributes_at);
    struct st_attributes attributes = st_attributes_of(die->abbrev, &in, &die->unit->sizes);
    uint64_t name;
    struct st_value value;
    for (;;) {
        pass_other_attributes(&attributes, wanted);
        if (!st_attributes_next(&attributes, &name, &value)) {
            return (struct st_value){0};
        }
        if (name == wanted) {
            return value;
        }
        if (is_origin(name)) {
            *origin = value;
        }
    }
}

struct st_value st_die_value(const struct st_die *die, uint64_t name)
{
    struct st_value unused;
    return find_value(die, name, &unused);
}

static bool referenced(const struct st_unit *unit, const struct st_value *value, struct st_die *out)
{
    st_die_ref ref = st_die_referenced(unit, value);
    if (ref == ST_NO_DIE) {
        return false;
    }
    if (!st_unit_holds(unit, ref)) {
        /* Another split unit cannot be read without a skeleton of its own. */
        struct st_error ignored;
        unit = unit->skeleton ? NULL : st_unit_holding(unit->dwarf, ref, &ignored);
    }
    return unit && st_die_at(unit, ref - st_die_in_unit(unit, 0), out);
}

struct st_value st_die_inherited(const struct st_die *die, uint64_t name, struct st_die *owner)
{
    *owner = *die;
    for (int hop = 0; hop < MAX_ORIGINS; hop++) {
        struct st_value origin = {0};
        struct st_value value = find_value(owner, name, &origin);
        if (value.form || !referenced(owner->unit, &origin, owner)) {
            return value;
        }
    }
    return (struct st_value){0};
}

bool st_die_follow(const struct st_die *die, uint64_t name, struct st_die *out)
{
    struct st_die owner;
    struct st_value value = st_die_inherited(die, name, &owner);
    return referenced(owner.unit, &value, out);
}

struct st_slice st_die_name(const struct st_die *die)
{
    struct st_die owner;
    struct st_value value = st_die_inherited(die, DW_AT_name, &owner);
    return st_unit_string(owner.unit, &value);
}

bool st_value_constant(const struct st_value *value, uint64_t *number)
{
    switch (value->form) {
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_implicit_const:
        *number = value->number;
        return true;
    default:
        return false;
    }
}

bool st_value_block(const struct st_unit *unit, const struct st_value *value,
                    struct st_cursor *bytes)
{
    switch (value->form) {
    case DW_FORM_block:
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
    case DW_FORM_exprloc:
        *bytes = st_cursor_over(value->bytes, value->extra, unit->bytes.big_endian);
        return true;
    default:
        return false;
    }
}

static void read_current(struct st_die_walk *walk)
{
    const struct st_unit *unit = walk->die.unit;
    st_die_slots_read(&walk->slots, &walk->in, walk->die.abbrev, &unit->abbrevs, &unit->sizes);
    walk->depth = walk->next_depth;
    walk->next_depth += walk->die.abbrev->has_children != 0;
}

void st_die_walk_begin(struct st_die_walk *walk, const struct st_die *parent)
{
    walk->die = *parent;
    walk->in = st_unit_cursor(parent->unit, parent->attributes_at);
    walk->next_depth = 0;
    read_current(walk);
}

/* Moves to the next DIE, unless the walk first comes back up to `floor`. */
static bool advance(struct st_die_walk *walk, size_t floor)
{
    const struct st_unit *unit = walk->die.unit;
    while (walk->next_depth > floor && st_cursor_left(&walk->in) > 0) {
        uint64_t code = st_read_uleb(&walk->in);
        if (code == 0) {
            walk->next_depth--;
            continue;
        }

        const struct st_abbrev *abbrev = st_abbrevs_find(&unit->abbrevs, code);
        if (!abbrev) {
            st_cursor_fail(&walk->in);
            return false;
        }
        walk->die = (struct st_die){unit, abbrev, (size_t)(walk->in.at - unit->bytes.at)};
        read_current(walk);
        return !walk->in.failed;
    }
    return false;
}

bool st_die_walk_next(struct st_die_walk *walk)
{
    return advance(walk, 0);
}

/* The size of most DIEs follows from their abbreviation and one byte, so they need not be read. */
static void pass_plain_dies(struct st_die_walk *walk, size_t floor)
{
    const struct st_abbrevs *table = &walk->die.unit->abbrevs;
    const uint8_t *at = walk->in.at;
    const uint8_t *end = walk->in.end;
    const size_t last_code = st_min(table->dense_count, INT8_MAX); /* of those in one byte */
    size_t depth = walk->next_depth;
    while (depth > floor && at < end && *at <= last_code) {
        __builtin_prefetch(at + ST_DIE_PREFETCH_DISTANCE);
        const struct st_abbrev *abbrev = &table->entries[*at];
        size_t left = (size_t)(end - at) - 1;
        if (!(abbrev->is_fixed | abbrev->passed_in) || abbrev->fixed_size > left) {
            break;
        }
        size_t new_depth = depth + abbrev->has_children - (*at == 0);
        if (ST_UNLIKELY(st_abbrev_has_extra(abbrev, at + 1))) {
            size_t extra = st_abbrev_extra_size(abbrev, at + 1);
            if (extra > left - abbrev->fixed_size) {
                break;
            }
            at += extra;
        }
        at += 1 + abbrev->fixed_size;
        depth = new_depth;
    }
    walk->in.at = at;
    walk->next_depth = depth;
}

void st_die_walk_skip_children(struct st_die_walk *walk)
{
    const struct st_unit *unit = walk->die.unit;
    size_t floor = walk->depth;
    if (walk->die.abbrev->slots & ST_HAS(ST_SLOT_SIBLING)) {
        st_die_ref sibling = st_die_referenced(unit, &walk->slots.values[ST_SLOT_SIBLING]);
        st_die_ref here = st_die_in_unit(unit, 0) + (uint64_t)(walk->in.at - unit->bytes.at);
        if (sibling > here && st_unit_holds(unit, sibling)) {
            st_skip(&walk->in, sibling - here);
            walk->next_depth = floor;
        }
    }
    do {
        pass_plain_dies(walk, floor);
    } while (advance(walk, floor));
}
