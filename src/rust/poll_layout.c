#include "rust/poll_layout.h"

#define MOST_PARTS 64 /* of a type of two words */

struct type_part {
    struct st_die type;
    uint64_t offset;
};

/* The numbers and pointers in a type, with those of all its variants laid over each other. */
struct scalars {
    struct type_part parts[MOST_PARTS]; /* still to be taken apart */
    size_t part_count;
    bool is_aggregate; /* there are more than two, or there is an array or a union */
    bool has_float;
    size_t count;
    uint64_t offsets[2];
    uint64_t sizes[2];
};

static uint64_t size_of(const struct st_die *type)
{
    return type->abbrev->tag == DW_TAG_pointer_type ? type->unit->encoding.address_size
                                                    : st_rust_number(type, DW_AT_byte_size);
}

static void add_scalar(struct scalars *scalars, const struct type_part *part)
{
    uint64_t size = size_of(&part->type);
    size_t at = 0;
    while (at < scalars->count && scalars->offsets[at] != part->offset) {
        at++;
    }
    if (at == 2 || (at < scalars->count && scalars->sizes[at] != size)) {
        scalars->is_aggregate = true;
        return;
    }
    scalars->offsets[at] = part->offset;
    scalars->sizes[at] = size;
    scalars->count += at == scalars->count;
    scalars->has_float |= st_rust_number(&part->type, DW_AT_encoding) == DW_ATE_float;
}

static bool add_members(struct scalars *scalars, const struct type_part *whole)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, &whole->type);
    while (st_die_walk_next(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        if (tag == DW_TAG_member) {
            if (scalars->part_count == MOST_PARTS) {
                return false;
            }
            struct type_part *part = &scalars->parts[scalars->part_count++];
            part->offset = whole->offset + st_rust_number(&walk.die, DW_AT_data_member_location);
            if (!st_die_follow(&walk.die, DW_AT_type, &part->type)) {
                return false;
            }
        } else if (tag != DW_TAG_variant_part && tag != DW_TAG_variant) {
            st_die_walk_skip_children(&walk);
        }
    }
    return true;
}

static bool take_apart(struct scalars *scalars, const struct type_part *part)
{
    uint16_t tag = part->type.abbrev->tag;
    if (tag == DW_TAG_array_type) {
        struct st_die range;
        scalars->is_aggregate = !st_first_child(&part->type, DW_TAG_subrange_type, &range) ||
                                st_rust_number(&range, DW_AT_count) > 0;
        return true;
    }
    if (size_of(&part->type) == 0) {
        return true;
    }
    if (tag == DW_TAG_structure_type) {
        return add_members(scalars, part);
    }
    add_scalar(scalars, part);
    return tag != DW_TAG_union_type; /* some are passed as their one member is */
}

static bool find_scalars(const struct st_die *type, struct scalars *scalars)
{
    *scalars = (struct scalars){.parts = {{*type, 0}}, .part_count = 1};
    for (size_t next = 0; next < scalars->part_count && !scalars->is_aggregate; next++) {
        const struct type_part *part = &scalars->parts[next];
        if (!part->type.abbrev || !take_apart(scalars, part)) {
            return false;
        }
    }
    return true;
}

static void find_tag(const struct st_die *poll, struct st_poll_layout *layout)
{
    struct st_die variants;
    struct st_die tag;
    struct st_die type;
    if (!st_first_child(poll, DW_TAG_variant_part, &variants) ||
        !st_die_follow(&variants, DW_AT_discr, &tag) || !st_die_follow(&tag, DW_AT_type, &type) ||
        size_of(&type) - 1 >= sizeof(uint64_t)) {
        return;
    }

    struct st_die_walk walk;
    st_die_walk_begin(&walk, &variants);
    for (struct st_die member; st_next_child(&walk, DW_TAG_variant);) {
        struct st_value value = st_die_value(&walk.die, DW_AT_discr_value);
        if (st_first_child(&walk.die, DW_TAG_member, &member) &&
            st_slice_is(st_die_name(&member), "Pending") &&
            st_value_constant(&value, &layout->pending)) {
            layout->tag_size = (uint8_t)size_of(&type);
            layout->tag_offset = (uint32_t)st_rust_number(&tag, DW_AT_data_member_location);

            /* A tag of two values is returned as one bit, and the others may be anything. */
            bool is_bit = layout->tag_size == 1 && layout->pending == 1;
            layout->tag_mask = is_bit ? 1 : UINT64_MAX >> (64 - 8 * layout->tag_size);
            layout->pending &= layout->tag_mask;
        }
    }
}

/*
 * Rust returns one or two scalars in a register each. Anything else goes in one register if it
 * fits, and otherwise through memory, as all that is larger than two words does.
 */
struct st_poll_layout st_poll_layout_of(const struct st_die *poll)
{
    struct st_poll_layout layout = {.passing = ST_PASSED_IN_MEMORY};
    find_tag(poll, &layout);
    uint64_t word = poll->unit->encoding.address_size;
    uint64_t size = size_of(poll);
    struct scalars scalars;
    if (size > 2 * word) {
        return layout;
    }
    if (!find_scalars(poll, &scalars)) {
        layout.passing = size <= word ? ST_PASSED_IN_REGISTERS : ST_PASSED_SOMEHOW;
        layout.tag_size = layout.tag_offset == 0 && size <= word ? layout.tag_size : 0;
        return layout;
    }

    if (!scalars.is_aggregate || size <= word) {
        layout.passing = ST_PASSED_IN_REGISTERS;
        layout.tag_size = layout.tag_size <= word ? layout.tag_size : 0;
    }
    if (!scalars.is_aggregate && layout.tag_offset > 0) {
        layout.tag_register = !scalars.has_float;
        layout.tag_offset = 0;
        layout.tag_size = scalars.has_float && word < sizeof(uint64_t) ? 0 : layout.tag_size;
    }
    return layout;
}
