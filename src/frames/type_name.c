/* A declarator has a part on each side of the name that it declares: "int (*" and ")[3]". */
#include "frames/type_name.h"

#include "rust/c_types.h"

#define MOST_STEPS 128 /* damaged types can contain themselves */

struct type_speller {
    struct st_buffer *out;
    struct st_outlines *outlines;
    bool is_c;
    unsigned steps;
};

static void put_type_of(struct type_speller *self, const struct st_die *owner);

static const char *operator_of(uint16_t tag)
{
    switch (tag) {
    case DW_TAG_pointer_type:
        return "*";
    case DW_TAG_reference_type:
        return "&";
    case DW_TAG_rvalue_reference_type:
        return "&&";
    case DW_TAG_ptr_to_member_type:
        return "::*";
    default:
        return NULL;
    }
}

static const char *qualifier_of(uint16_t tag)
{
    switch (tag) {
    case DW_TAG_const_type:
        return "const";
    case DW_TAG_volatile_type:
        return "volatile";
    case DW_TAG_restrict_type:
        return "restrict";
    case DW_TAG_atomic_type:
        return "_Atomic";
    default:
        return NULL;
    }
}

static bool has_right_part(uint16_t tag)
{
    return tag == DW_TAG_array_type || tag == DW_TAG_subroutine_type;
}

/* The tag of the type below a DIE and below any qualifiers; 0 for `void`. */
static uint16_t tag_below(struct st_die die)
{
    for (int step = 0; step < MOST_STEPS && st_die_follow(&die, DW_AT_type, &die); step++) {
        if (!qualifier_of(die.abbrev->tag)) {
            return die.abbrev->tag;
        }
    }
    return 0;
}

static void put_space(struct type_speller *self)
{
    struct st_slice text = st_buffer_slice(self->out);
    st_put(self->out, st_slice_ends(text, "*") || st_slice_ends(text, "(") ? "" : " ");
}

static void put_named(struct type_speller *self, const struct st_die *type)
{
    uint16_t tag = type->abbrev->tag;
    struct st_die declared;
    struct st_value value = st_die_inherited(type, DW_AT_name, &declared);
    struct st_slice name = st_unit_string(declared.unit, &value);
    if (self->is_c || name.length == 0) {
        st_put(self->out, tag == DW_TAG_structure_type     ? "struct "
                          : tag == DW_TAG_class_type       ? "class "
                          : tag == DW_TAG_union_type       ? "union "
                          : tag == DW_TAG_enumeration_type ? "enum "
                                                           : "");
    } else if (tag != DW_TAG_base_type) {
        st_put_scopes_around(self->out, self->outlines, &declared);
    }

    name = name.length > 0 ? name : st_slice_of("{..}");
    st_put_bytes(self->out, name.text, name.length);
}

static void put_left_part(struct type_speller *self, const struct st_die *owner)
{
    struct st_die type;
    if (++self->steps > MOST_STEPS || !st_die_follow(owner, DW_AT_type, &type)) {
        struct st_die unused;
        st_put(self->out, st_die_inherited(owner, DW_AT_type, &unused).form ? "?" : "void");
        return;
    }

    uint16_t tag = type.abbrev->tag;
    struct st_die host;
    if (operator_of(tag)) {
        put_left_part(self, &type);
        put_space(self);
        st_put(self->out, has_right_part(tag_below(type)) ? "(" : "");
        if (st_die_follow(&type, DW_AT_containing_type, &host)) {
            put_named(self, &host);
        }
        st_put(self->out, operator_of(tag));
    } else if (qualifier_of(tag) && operator_of(tag_below(type))) {
        put_left_part(self, &type);
        put_space(self);
        st_put(self->out, qualifier_of(tag));
    } else if (qualifier_of(tag) && tag_below(type) != DW_TAG_array_type) {
        st_put_format(self->out, "%s ", qualifier_of(tag));
        put_left_part(self, &type);
    } else if (qualifier_of(tag) || has_right_part(tag)) {
        put_left_part(self, &type); /* the items of an array repeat its qualifier */
    } else {
        put_named(self, &type);
    }
}

static void put_dimensions(struct type_speller *self, const struct st_die *array)
{
    struct st_die_walk walk;
    for (st_die_walk_begin(&walk, array); st_next_child(&walk, DW_TAG_subrange_type);) {
        uint64_t count;
        st_put_char(self->out, '[');
        if (st_c_dimension(&walk.die, &count)) {
            st_put_decimal(self->out, count);
        }
        st_put_char(self->out, ']');
    }
}

static void put_parameters(struct type_speller *self, const struct st_die *function)
{
    const char *separator = "";
    struct st_die_walk walk;
    st_put_char(self->out, '(');
    for (st_die_walk_begin(&walk, function); self->steps < MOST_STEPS && st_die_walk_next(&walk);) {
        st_put(self->out, separator);
        separator = ", ";
        if (walk.die.abbrev->tag == DW_TAG_unspecified_parameters) {
            st_put(self->out, "...");
        } else {
            put_type_of(self, &walk.die);
        }
    }
    st_put_char(self->out, ')');
}

static void put_type_of(struct type_speller *self, const struct st_die *owner)
{
    put_left_part(self, owner);

    struct st_die type = *owner;
    while (++self->steps <= MOST_STEPS && st_die_follow(&type, DW_AT_type, &type)) {
        uint16_t tag = type.abbrev->tag;
        if (tag == DW_TAG_array_type) {
            put_dimensions(self, &type);
        } else if (tag == DW_TAG_subroutine_type) {
            put_parameters(self, &type);
        } else if (operator_of(tag)) {
            st_put(self->out, has_right_part(tag_below(type)) ? ")" : "");
        } else if (!qualifier_of(tag)) {
            break;
        }
    }
}

void st_put_c_type_of(struct st_buffer *out, struct st_outlines *outlines,
                      const struct st_die *variable)
{
    uint16_t language = variable->unit->language;
    struct type_speller self = {
        .out = out,
        .outlines = outlines,
        .is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
                language == DW_LANG_C11 || language == DW_LANG_C17,
    };
    put_type_of(&self, variable);
}
