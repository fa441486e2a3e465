#include "formats/dwarf/types.h"

#define MAX_LAYERS 256 /* of typedefs, qualifiers and arrays; more is a cycle */

static bool counts_from_one(uint16_t language)
{
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
           language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
           language == DW_LANG_Fortran08;
}

static bool dimension_length(const struct st_die *subrange, uint64_t *length)
{
    struct st_value count = st_die_value(subrange, DW_AT_count);
    if (count.form) {
        return st_value_constant(&count, length);
    }

    struct st_value lower = st_die_value(subrange, DW_AT_lower_bound);
    struct st_value upper = st_die_value(subrange, DW_AT_upper_bound);
    uint64_t first = counts_from_one(subrange->unit->language);
    uint64_t last;
    if (!st_value_constant(&upper, &last) || (lower.form && !st_value_constant(&lower, &first))) {
        return false;
    }
    *length = last - first + 1;
    return true;
}

static bool multiply_by_dimensions(const struct st_die *array, uint64_t *count)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, array);
    while (st_die_walk_next(&walk)) {
        uint64_t length;
        if (walk.die.abbrev->tag == DW_TAG_subrange_type &&
            (!dimension_length(&walk.die, &length) ||
             __builtin_mul_overflow(*count, length, count))) {
            return false;
        }
    }
    return !walk.in.failed;
}

/* The size of a type that states none, if it is some kind of pointer; else 0. */
static uint64_t pointer_size(const struct st_die *type)
{
    uint64_t size = type->unit->encoding.address_size;
    struct st_die member;
    switch (type->abbrev->tag) {
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return size;
    case DW_TAG_ptr_to_member_type: /* one to a method also holds an offset for `this` */
        return st_die_follow(type, DW_AT_type, &member) &&
                       member.abbrev->tag == DW_TAG_subroutine_type
                   ? 2 * size
                   : size;
    default:
        return 0;
    }
}

bool st_type_size(struct st_die type, uint64_t *size)
{
    uint64_t count = 1;
    for (int layer = 0; layer < MAX_LAYERS; layer++) {
        struct st_value stated = st_die_value(&type, DW_AT_byte_size);
        uint64_t each = pointer_size(&type);
        if (st_value_constant(&stated, &each) || each) {
            return !__builtin_mul_overflow(count, each, size);
        }
        if ((type.abbrev->tag == DW_TAG_array_type && !multiply_by_dimensions(&type, &count)) ||
            !st_die_follow(&type, DW_AT_type, &type)) {
            return false;
        }
    }
    return false;
}
