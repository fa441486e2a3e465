/* The insides of types: members, variants (DWARF 5, 5.7.10) and elements. */
#include "rust/origin.h"
#include "rust/search.h"
#include "rust/types.h"

#define MOST_DIMENSIONS 32

typedef ST_VEC(struct st_rust_member) member_list;
typedef ST_VEC(struct st_rust_variant) variant_list;

static struct st_rust_member read_member(struct st_rust_index *index, const struct st_die *die)
{
    return (struct st_rust_member){
        .name = st_die_name(die),
        .type = st_rust_type_of(index, die, DW_AT_type),
        .offset = st_rust_number(die, DW_AT_data_member_location),
    };
}

/* It returns them as its own, for the caller to mark. */
static struct st_rust_member *read_members(struct st_rust_index *index, const struct st_die *die,
                                           size_t *count)
{
    member_list members = {0};
    struct st_die_walk walk;
    st_die_walk_begin(&walk, die);
    while (st_die_walk_next(&walk) && walk.die.abbrev->tag != DW_TAG_subprogram) {
        if (walk.die.abbrev->tag == DW_TAG_member) {
            struct st_rust_member member = read_member(index, &walk.die);
            st_vec_add(&members, member);
        }
        st_die_walk_skip_children(&walk);
    }
    *count = members.count;
    return st_rust_keep_vec(index, &members);
}

static bool stays_valid(const struct st_rust_type *type)
{
    return (type->kind >= ST_RUST_UNSIGNED && type->kind <= ST_RUST_CHAR) ||
           type->access == ST_RUST_SHARED;
}

/*
 * Every state of an async function lists its arguments last, though its body has moved them into
 * locals. A copy is worth keeping only if it cannot dangle, and that local is gone.
 */
static void mark_arguments(struct st_rust_member *members, size_t count, size_t argument_count)
{
    size_t first = count - argument_count;
    for (size_t i = first; i < count; i++) {
        members[i].is_moved = !stays_valid(members[i].type);
        for (size_t k = 0; k < first; k++) {
            members[i].is_moved |= st_slice_equal(members[k].name, members[i].name);
        }
    }
}

/* LLVM takes a struct's members of one name for the same, and writes the first each time. */
static void mark_shadowing(struct st_rust_member *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < i && !members[i].is_lost; k++) {
            members[i].is_lost = members[k].offset == members[i].offset &&
                                 members[k].type == members[i].type &&
                                 st_slice_equal(members[k].name, members[i].name);
        }
        members[i].is_moved |= members[i].is_lost;
    }
}

/* `member` is the variant's only one, and its type is a struct with the variant's fields. */
static void read_fields(struct st_rust_type *type, const struct st_die *member,
                        variant_list *variants)
{
    struct st_rust_variant *variant = st_vec_last(variants);
    struct st_die fields;
    if (!st_die_follow(member, DW_AT_type, &fields)) {
        return;
    }
    size_t count;
    struct st_rust_member *members = read_members(type->index, &fields, &count);
    variant->name = st_die_name(&fields);
    variant->members = (struct st_rust_members){members, count};
    if (type->kind != ST_RUST_COROUTINE) {
        return;
    }

    variant->place = st_rust_declared_at(type->index, member);
    for (size_t i = 0; i < count; i++) {
        if (st_slice_is(members[i].name, "__awaitee")) {
            variant->awaitee = &members[i];
        }
    }
    size_t argument_count = variants->count > 1 && st_slice_starts(type->name, "{async_fn_env")
                                ? st_min(variants->items->members.count, count)
                                : 0;
    mark_arguments(members, count, argument_count);
    mark_shadowing(members, count - argument_count);
}

static void add_variant(const struct st_die *die, uint64_t attribute, variant_list *variants)
{
    struct st_value value = st_die_value(die, attribute);
    struct st_rust_variant variant = {.name = st_die_name(die), .is_default = !value.form};
    struct st_cursor wide;
    if (st_value_block(die->unit, &value, &wide)) {
        variant.tag = st_read_u64(&wide); /* of a tag with 128 bits, the low half tells */
    } else {
        st_value_constant(&value, &variant.tag);
    }

    st_vec_add(variants, variant);
}

/* A negative tag may be written in fewer bytes than it has. */
static uint64_t sign_extend(uint64_t tag, const struct st_die *variant)
{
    switch (st_die_value(variant, DW_AT_discr_value).form) {
    case DW_FORM_data1:
        return (uint64_t)(int8_t)tag;
    case DW_FORM_data2:
        return (uint64_t)(int16_t)tag;
    case DW_FORM_data4:
        return (uint64_t)(int32_t)tag;
    default:
        return tag;
    }
}

/* Whether a function's name is "{async_fn#0}<T>" for the state "{async_fn_env#0}<T>". */
static bool is_body_of(struct st_slice function, struct st_slice state)
{
    const char *env = state.length ? memmem(state.text, state.length, "_env#", 5) : NULL;
    size_t head = env ? (size_t)(env - state.text) : 0;
    return env && function.length + 4 == state.length &&
           memcmp(function.text, state.text, head) == 0 &&
           memcmp(function.text + head, env + 4, function.length - head) == 0;
}

static bool is_same_file(const char *a, const char *b)
{
    return st_slice_equal(st_slice_of(a), st_slice_of(b));
}

/* Whether a plain .await, whose variant has the right line, stands there. */
static bool is_plain_await(const variant_list *variants, struct st_declaration place,
                           struct st_rust_type *awaited)
{
    ST_VEC_EACH (variant, variants) {
        if (variant->awaitee && !variant->macro_file && variant->place.line == place.line &&
            st_rust_identity(variant->awaitee->type) == st_rust_identity(awaited)) {
            return true;
        }
    }
    return false;
}

/* The one place at which a macro makes a function declare an `__awaitee` of this type. */
static struct st_declaration awaitee_in(const struct st_die *function, const variant_list *variants,
                                        struct st_rust_type *type)
{
    struct st_declaration found = {0};
    struct st_die_walk walk;
    st_die_walk_begin(&walk, function);
    while (st_die_walk_next(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        if (tag == DW_TAG_variable && st_slice_is(st_die_name(&walk.die), "__awaitee") &&
            st_rust_identity(st_rust_type_of(type->index, &walk.die, DW_AT_type)) ==
                st_rust_identity(type)) {
            struct st_declaration place = st_rust_declared_at(type->index, &walk.die);
            if (is_plain_await(variants, place, type)) {
                continue;
            }
            if (found.line && found.line != place.line) {
                return (struct st_declaration){0};
            }
            found = place;
        } else if (tag == DW_TAG_inlined_subroutine) {
            st_die_walk_skip_children(&walk);
        }
    }
    return found;
}

static bool find_body(const struct st_rust_type *type, struct st_die *out)
{
    struct st_rust_search search = {type->index, type->path, DW_TAG_subprogram};
    while (st_rust_search_next(&search, out)) {
        if (is_body_of(st_die_name(out), type->name)) {
            return true;
        }
    }
    return false;
}

void st_rust_types_of_locals(const struct st_rust_type *coroutine, struct st_slice name,
                             st_rust_types *out)
{
    struct st_die body;
    struct st_die_walk walk;
    if (!find_body(coroutine, &body)) {
        return;
    }
    st_die_walk_begin(&walk, &body);
    while (st_die_walk_next(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        if (tag == DW_TAG_variable && st_slice_equal(st_die_name(&walk.die), name)) {
            struct st_rust_type *type = st_rust_type_of(coroutine->index, &walk.die, DW_AT_type);
            st_vec_add(out, st_rust_classify(type));
        } else if (tag == DW_TAG_inlined_subroutine) {
            st_die_walk_skip_children(&walk);
        }
    }
}

/*
 * For an .await that a macro has written, a variant has the macro's line. If the macro is another
 * crate's, the body's own variable for it has the line that the macro was called from.
 */
static void leave_macros(const struct st_rust_type *type, variant_list *variants)
{
    ST_VEC_EACH (variant, variants) {
        /* A library's macro may also write the function, around an .await of the user's. */
        const char *head = st_text_chars(variants->items->place.path);
        variant->is_in_macro =
            variant->awaitee && !is_same_file(st_text_chars(variant->place.path), head) &&
            (st_rust_is_library(type->index, st_text_chars(variant->place.path)) ||
             !st_rust_is_library(type->index, head));
        variant->macro_file = variant->is_in_macro ? st_text_chars(variant->place.path) : NULL;
    }

    struct st_die body = {0};
    ST_VEC_EACH (variant, variants) {
        if (!variant->is_in_macro) {
            continue;
        }
        if (!body.unit && !find_body(type, &body)) {
            return;
        }
        struct st_declaration place = awaitee_in(&body, variants, variant->awaitee->type);
        if (place.line && !is_same_file(st_text_chars(place.path), variant->macro_file)) {
            variant->place = place;
            variant->is_in_macro = false;
        }
    }
}

static void read_variants(struct st_rust_type *type, const struct st_die *die)
{
    variant_list variants = {0};
    bool is_signed = false;
    struct st_die_walk walk;
    type->tag_size =
        die->abbrev->tag == DW_TAG_enumeration_type ? (uint8_t)st_min(type->size, 8) : 0;
    st_die_walk_begin(&walk, die);
    while (st_die_walk_next(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        if (tag == DW_TAG_enumerator) {
            add_variant(&walk.die, DW_AT_const_value, &variants);
        } else if (walk.depth == 1 && tag != DW_TAG_variant_part) {
            break;
        } else if (tag == DW_TAG_variant) {
            add_variant(&walk.die, DW_AT_discr_value, &variants);
            if (is_signed) {
                st_vec_last(&variants)->tag = sign_extend(st_vec_last(&variants)->tag, &walk.die);
            }
        } else if (tag == DW_TAG_member && walk.depth == 2) {
            struct st_rust_member member = read_member(type->index, &walk.die);
            type->tag_offset = member.offset;
            type->tag_size = (uint8_t)st_min(member.type->size, 8);
            is_signed = member.type->kind == ST_RUST_SIGNED;
        } else if (tag == DW_TAG_member && variants.count > 0) {
            read_fields(type, &walk.die, &variants);
        }
    }

    ST_VEC_EACH (variant, &variants) {
        variant->tag &= type->tag_size ? UINT64_MAX >> (64 - 8 * type->tag_size) : 0;
    }
    leave_macros(type, &variants);
    type->variant_count = variants.count;
    type->variants = st_rust_keep_vec(type->index, &variants);
}

static void read_array(struct st_rust_type *type, const struct st_die *die)
{
    static _Thread_local unsigned depth; /* an array is loaded with its elements, for its size */
    struct st_die_walk walk;
    st_die_walk_begin(&walk, die);
    if (depth < MOST_DIMENSIONS && st_die_walk_next(&walk)) {
        depth++;
        type->target = st_rust_type_of(type->index, die, DW_AT_type);
        depth--;
        type->count = st_rust_number(&walk.die, DW_AT_count);
        type->size = type->count * type->target->size;
    }
}

static void read_struct(struct st_rust_type *type, const struct st_die *die)
{
    size_t count;
    const struct st_rust_member *members = read_members(type->index, die, &count);
    type->members = (struct st_rust_members){members, count};
    if (type->kind == ST_RUST_SLICE || type->kind == ST_RUST_DYN) {
        bool is_sound = count == 2 && members[0].type->kind == ST_RUST_POINTER;
        type->target = is_sound ? st_rust_load(members[0].type)->target : NULL;
    } else if (type->role >= ST_RUST_VEC || type->role == ST_RUST_ONCE) {
        type->target = st_rust_argument(type->index, die, type->role == ST_RUST_BTREE);
    }
}

static void read_union(struct st_rust_type *type, const struct st_die *die)
{
    size_t count;
    const struct st_rust_member *members = read_members(type->index, die, &count);
    for (size_t i = 0; i < count; i++) {
        if (!type->target || members[i].type->size > type->target->size) {
            type->target = members[i].type;
        }
    }
}

struct st_rust_type *st_rust_load(struct st_rust_type *type)
{
    struct st_die die;
    if (type->is_loaded) {
        return type;
    }
    type->is_loaded = true;
    bool is_scalar = type->kind > ST_RUST_OPAQUE && type->kind < ST_RUST_POINTER;
    if (is_scalar || type->die == ST_NO_DIE || !st_rust_die(type->index, type->die, &die)) {
        return type;
    }

    if (type->kind == ST_RUST_OPAQUE) {
        read_union(type, &die);
    } else if (type->kind == ST_RUST_POINTER) {
        type->target = st_rust_type_of(type->index, &die, DW_AT_type);
    } else if (type->kind == ST_RUST_ARRAY) {
        read_array(type, &die);
    } else if (type->kind >= ST_RUST_ENUM) {
        read_variants(type, &die);
    } else {
        read_struct(type, &die);
    }
    return type;
}
