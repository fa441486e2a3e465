#include "rust/c_types.h"

#include "arch/arch.h"
#include "formats/dwarf/types.h"

#define MOST_LAYERS 64 /* of typedefs and qualifiers; more is a cycle */
#define MOST_DIMENSIONS 16
#define MOST_MEMBERS 1024
#define DEEPEST_BASE 16

typedef ST_VEC(struct st_rust_member) member_list;

static bool is_transparent(uint16_t tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

/* Moves *die to the type below its typedefs, and gives the innermost name. False for `void`. */
static bool look_through(struct st_die *die, struct st_slice *name)
{
    for (int layer = 0; layer < MOST_LAYERS; layer++) {
        struct st_slice own = st_die_name(die);
        *name = own.length > 0 ? own : *name;
        if (!is_transparent(die->abbrev->tag)) {
            return true;
        }
        if (!st_die_follow(die, DW_AT_type, die)) {
            return false;
        }
    }
    return false;
}

static bool is_x87(const struct st_rust_type *type)
{
    const struct st_arch *arch = type->index->module->elf->arch;
    return (arch == &st_arch_x86_64 || arch == &st_arch_i386) && type->size > sizeof(double) &&
           !st_slice_ends(type->name, "128");
}

static void describe_scalar(struct st_rust_type *type, const struct st_die *die)
{
    uint64_t encoding = st_rust_number(die, DW_AT_encoding);
    bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (encoding == DW_ATE_boolean) {
        type->kind = ST_RUST_BOOL;
    } else if (encoding == DW_ATE_float) {
        type->kind = ST_RUST_FLOAT;
        type->c_role = is_x87(type) ? ST_C_X87 : ST_C_PLAIN;
    } else if (encoding == DW_ATE_UTF && type->size > 1) {
        type->kind = ST_RUST_CHAR;
    } else if (encoding >= DW_ATE_signed && encoding <= DW_ATE_unsigned_char) {
        type->kind = is_signed ? ST_RUST_SIGNED : ST_RUST_UNSIGNED;
        type->c_role = st_slice_is(type->name, "char") ? ST_C_CHAR : ST_C_PLAIN;
    }
}

static void describe_enum(struct st_rust_type *type, const struct st_die *die)
{
    struct st_die base;
    struct st_slice unused = {0};
    bool has_base = st_die_follow(die, DW_AT_type, &base) && look_through(&base, &unused);
    uint64_t encoding = st_rust_number(has_base ? &base : die, DW_AT_encoding);
    bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    type->kind = is_signed ? ST_RUST_SIGNED : ST_RUST_UNSIGNED;
    type->c_role = ST_C_ENUM;
}

void st_c_describe(struct st_rust_type *type, struct st_die die)
{
    type->reach = ST_REACHES_ALL;
    if (!look_through(&die, &type->name)) {
        return;
    }
    type->die = st_rust_ref(&die);
    if (!st_type_size(die, &type->size)) {
        type->size = 0;
    }

    uint16_t tag = die.abbrev->tag;
    if (tag == DW_TAG_base_type && type->size > 0) {
        describe_scalar(type, &die);
    } else if (tag == DW_TAG_enumeration_type && type->size > 0) {
        describe_enum(type, &die);
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_unspecified_type) {
        type->kind = ST_RUST_POINTER;
        type->size = type->index->word_size;
    } else if (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
        type->kind = ST_RUST_POINTER;
        type->c_role = ST_C_REFERENCE;
    } else if (tag == DW_TAG_array_type) {
        type->kind = ST_RUST_ARRAY;
    } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
               tag == DW_TAG_union_type) {
        type->kind = ST_RUST_STRUCT;
        type->c_role = st_rust_is_declaration(&die) ? ST_C_INCOMPLETE : ST_C_PLAIN;
    }
}

static void read_enumerators(struct st_rust_type *type, const struct st_die *die)
{
    ST_VEC(struct st_rust_variant) variants = {0};
    uint64_t mask = UINT64_MAX >> (64 - 8 * st_min(type->size, sizeof mask));
    struct st_die_walk walk;
    st_die_walk_begin(&walk, die);
    while (st_next_child(&walk, DW_TAG_enumerator)) {
        struct st_rust_variant variant = {
            .name = st_die_name(&walk.die),
            .tag = st_rust_number(&walk.die, DW_AT_const_value) & mask,
        };
        st_vec_add(&variants, variant);
    }
    type->variant_count = variants.count;
    type->variants = st_rust_keep_vec(type->index, &variants);
}

bool st_c_dimension(const struct st_die *subrange, uint64_t *count)
{
    struct st_value stated = st_die_value(subrange, DW_AT_count);
    struct st_value last = st_die_value(subrange, DW_AT_upper_bound);
    bool is_known = st_value_constant(stated.form ? &stated : &last, count);
    *count = is_known ? *count + !stated.form : 0;
    return is_known;
}

/* One DIE has all dimensions, so each inner one gets a type of its own. */
static void read_array(struct st_rust_type *type, const struct st_die *die)
{
    uint64_t counts[MOST_DIMENSIONS] = {0};
    size_t rank = 0;
    struct st_die_walk walk;
    st_die_walk_begin(&walk, die);
    while (rank < MOST_DIMENSIONS && st_next_child(&walk, DW_TAG_subrange_type)) {
        st_c_dimension(&walk.die, &counts[rank++]);
    }

    type->count = counts[0];
    type->target = st_rust_type_of(type->index, die, DW_AT_type);
    for (; rank > 1; rank--) {
        struct st_rust_type row = *type;
        row.count = counts[rank - 1];
        row.size = row.count * row.target->size;
        type->target = st_rust_keep(type->index, &row, sizeof row);
    }
}

/* False for a virtual base, whose place only the object's vtable tells. */
static bool read_offset(const struct st_die *member, uint64_t *offset)
{
    struct st_value value = st_die_value(member, DW_AT_data_member_location);
    struct st_cursor in;
    *offset = 0;
    if (!st_value_block(member->unit, &value, &in)) {
        return !value.form || st_value_constant(&value, offset);
    }

    bool is_sum = st_read_u8(&in) == DW_OP_plus_uconst;
    *offset = st_read_uleb(&in);
    return is_sum && !in.failed && st_cursor_left(&in) == 0;
}

/* Before DWARF 4, bits are counted from the top of a word of the member's size. */
static void place_bit_field(const struct st_die *die, struct st_rust_member *member)
{
    uint64_t count = st_rust_number(die, DW_AT_bit_size);
    uint64_t first = st_rust_number(die, DW_AT_data_bit_offset);
    if (count == 0) {
        return;
    }
    if (st_die_value(die, DW_AT_bit_offset).form) {
        uint64_t word = st_rust_number(die, DW_AT_byte_size) ?: member->type->size;
        first = 8 * word - st_rust_number(die, DW_AT_bit_offset) - count;
    }

    member->offset += first / 8;
    member->first_bit = first % 8;
    member->bit_count = (uint8_t)st_min(count, 64);
}

static void add_members(struct st_rust_index *index, const struct st_die *die, uint64_t offset,
                        unsigned depth, unsigned *steps_left, member_list *out)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, die);
    for (; *steps_left > 0 && st_die_walk_next(&walk); st_die_walk_skip_children(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        struct st_rust_member member = {0};
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            st_rust_is_declaration(&walk.die) || !read_offset(&walk.die, &member.offset)) {
            continue;
        }
        --*steps_left;
        member.name = st_die_name(&walk.die);
        member.type = st_rust_type_of(index, &walk.die, DW_AT_type);
        member.offset += offset;

        struct st_die inner;
        if (member.name.length > 0 && !st_slice_starts(member.name, "_vptr")) {
            place_bit_field(&walk.die, &member);
            st_vec_add(out, member);
        } else if (member.type->kind == ST_RUST_STRUCT && depth < DEEPEST_BASE &&
                   st_rust_die(index, member.type->die, &inner)) {
            add_members(index, &inner, member.offset, depth + 1, steps_left, out);
        }
    }
}

struct st_rust_type *st_c_load(struct st_rust_type *type)
{
    struct st_die die;
    if (type->is_loaded) {
        return type;
    }
    type->is_loaded = true;
    if (type->kind == ST_RUST_OPAQUE || !st_rust_die(type->index, type->die, &die)) {
        return type;
    }

    if (type->c_role == ST_C_ENUM) {
        read_enumerators(type, &die);
    } else if (type->kind == ST_RUST_POINTER) {
        type->target = st_rust_type_of(type->index, &die, DW_AT_type);
    } else if (type->kind == ST_RUST_ARRAY) {
        read_array(type, &die);
    } else if (type->kind == ST_RUST_STRUCT) {
        member_list members = {0};
        unsigned steps_left = MOST_MEMBERS;
        add_members(type->index, &die, 0, 0, &steps_left, &members);
        type->members.count = members.count;
        type->members.items = st_rust_keep_vec(type->index, &members);
    }
    return type;
}
