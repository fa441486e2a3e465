#include "tools/trace/replay/convention.h"

#include "arch/riscv/decode.h"
#include "base/scan.h"
#include "rust/c_types.h"
#include "rust/die.h"

#define ARGUMENT_REGISTERS 8
#define EMBEDDED_ARGUMENT_REGISTERS 6
#define FIRST_FLOAT_ARGUMENT (ST_RV_FIRST_FLOAT + ST_RV_A0)
#define MOST_FIELDS 64 /* that are looked at, of one struct */
#define DW_AT_DEFAULTED 0x8b
#define DW_CC_PASS_BY_REFERENCE 0x04

struct allocator {
    enum st_prototype_language language;
    unsigned word;
    unsigned float_size; /* the largest that goes in an f register */
    unsigned integer_limit;
    unsigned integers;
    unsigned floats;
    uint32_t stack;
};

/* A struct as the list of its scalars. */
struct flattened {
    unsigned count;
    unsigned visited;
    uint64_t alignment;
    bool is_for_integers; /* a union or a bit field rules the f registers out, or may */
    bool is_in_doubt;
    bool has_own_copy;
    struct st_rust_field fields[2];
};

/* Whether a member function may be a copy or a move constructor. */
static bool takes_reference(const struct st_die *function)
{
    struct st_die_walk walk;
    struct st_die type;
    for (st_die_walk_begin(&walk, function); st_next_child(&walk, DW_TAG_formal_parameter);) {
        if (st_die_follow(&walk.die, DW_AT_type, &type) && type.abbrev->tag != DW_TAG_base_type &&
            type.abbrev->tag != DW_TAG_pointer_type) {
            return true;
        }
    }
    return false;
}

/* C++ passes a class by its address if copying or destroying it takes code. Only clang says so. */
static void check_class(const struct st_die *class, struct flattened *flat)
{
    uint64_t convention = st_rust_number(class, DW_AT_calling_convention);
    struct st_slice own_name = st_die_name(class);
    own_name = st_scan_until(&own_name, '<');
    flat->has_own_copy |= convention == DW_CC_PASS_BY_REFERENCE;

    struct st_die_walk walk;
    for (st_die_walk_begin(&walk, class); !convention && st_die_walk_next(&walk);
         st_die_walk_skip_children(&walk)) {
        const struct st_die *die = &walk.die;
        struct st_slice name = st_die_name(die);
        bool is_function = die->abbrev->tag == DW_TAG_subprogram;
        bool is_destructor = is_function && st_slice_starts(name, "~");
        flat->has_own_copy |= st_slice_starts(name, "_vptr") ||
                              (is_destructor && !st_die_value(die, DW_AT_DEFAULTED).form &&
                               !st_die_value(die, DW_AT_artificial).form);
        flat->is_in_doubt |=
            die->abbrev->tag == DW_TAG_inheritance || is_destructor ||
            (is_function && (st_slice_is(name, "operator=") ||
                             (st_slice_equal(name, own_name) && takes_reference(die))));
    }
}

static void flatten(const struct allocator *from, struct st_rust_type *type, uint64_t offset,
                    struct flattened *flat)
{
    struct st_die die;
    st_c_load(type);
    if (++flat->visited > MOST_FIELDS || type->kind == ST_RUST_OPAQUE ||
        type->c_role == ST_C_INCOMPLETE || !st_rust_die(type->index, type->die, &die)) {
        flat->is_in_doubt = true;
    } else if (type->kind == ST_RUST_ARRAY) {
        for (uint64_t i = 0; type->target && i < st_min(type->count, 3); i++) {
            flatten(from, type->target, offset + i * type->target->size, flat);
        }
    } else if (type->kind == ST_RUST_STRUCT) {
        flat->is_for_integers |= die.abbrev->tag == DW_TAG_union_type;
        if (from->language == ST_PROTOTYPE_CXX) {
            check_class(&die, flat);
        }
        for (size_t i = 0; i < type->members.count; i++) {
            const struct st_rust_member *member = &type->members.items[i];
            flat->is_in_doubt |= member->bit_count && from->float_size && type->members.count <= 2;
            flatten(from, member->type, offset + member->offset, flat);
        }
    } else {
        /* A pointer does not count as an integer. */
        flat->is_for_integers |=
            type->kind == ST_RUST_POINTER ||
            type->size > (type->kind == ST_RUST_FLOAT ? from->float_size : from->word);
        flat->alignment = st_max(flat->alignment, type->size);
        flat->fields[flat->count++ % 2] = (struct st_rust_field){type, offset};
    }
}

static bool take_float_registers(struct allocator *from, const struct flattened *flat,
                                 struct st_passing *passing)
{
    unsigned floats = 0;
    for (unsigned i = 0; i < st_min(flat->count, 2); i++) {
        floats += flat->fields[i].type->kind == ST_RUST_FLOAT;
    }
    if (flat->is_for_integers || flat->count > 2 || floats == 0 ||
        from->floats + floats > ARGUMENT_REGISTERS ||
        from->integers + flat->count - floats > from->integer_limit) {
        return false;
    }

    for (unsigned i = 0; i < flat->count; i++) {
        struct st_rust_field field = flat->fields[i];
        unsigned reg = field.type->kind == ST_RUST_FLOAT ? FIRST_FLOAT_ARGUMENT + from->floats++
                                                         : ST_RV_A0 + from->integers++;
        passing->parts[passing->count++] =
            (struct st_passed_part){(uint8_t)reg, (uint8_t)field.offset, (uint8_t)field.type->size};
    }
    return true;
}

static void take_words(struct allocator *from, unsigned size, uint64_t alignment,
                       struct st_passing *passing)
{
    bool is_embedded = from->integer_limit < ARGUMENT_REGISTERS;
    if (from->integers == from->integer_limit && alignment > from->word && !is_embedded) {
        from->stack += from->stack % (2 * from->word);
    }

    for (unsigned offset = 0; offset < size; offset += from->word) {
        bool has_register = from->integers < from->integer_limit;
        passing->parts[passing->count++] = (struct st_passed_part){
            .reg = has_register ? (uint8_t)(ST_RV_A0 + from->integers++) : ST_ON_STACK,
            .offset = (uint8_t)offset,
            .size = (uint8_t)st_min(size - offset, from->word),
            .stack_offset = from->stack,
        };
        from->stack += has_register ? 0 : from->word;
    }
}

/* Rust has no stable convention, but passes an integer or a thin pointer as C does. */
static struct st_passing allocate(struct allocator *from, struct st_rust_type *type)
{
    struct st_passing passing = {.kind = ST_PASSED_IN_PARTS};
    if (from->language == ST_PROTOTYPE_RUST) {
        bool is_plain = type->kind != ST_RUST_OPAQUE && type->kind != ST_RUST_FLOAT &&
                        type->kind <= ST_RUST_POINTER && type->size <= from->word &&
                        from->integers < from->integer_limit;
        take_words(from, is_plain ? (unsigned)type->size : 0, 0, &passing);
        return is_plain ? passing : (struct st_passing){0};
    }

    struct flattened flat = {0};
    flatten(from, type, 0, &flat);
    flat.is_for_integers |= flat.has_own_copy;
    bool is_large = type->size > 2ULL * from->word || flat.has_own_copy;
    bool may_be_floats = from->float_size && flat.count <= 2 && !flat.is_for_integers;
    if (flat.is_in_doubt && (!is_large || may_be_floats)) {
        return (struct st_passing){0};
    }
    if (type->size <= ST_LARGEST_IN_REGISTERS && take_float_registers(from, &flat, &passing)) {
        return passing;
    }

    passing.kind = is_large ? ST_PASSED_BY_ADDRESS : passing.kind;
    take_words(from, is_large ? from->word : (unsigned)type->size, is_large ? 0 : flat.alignment,
               &passing);
    return passing;
}

/* At a function's entry, a location can be trusted if it is made of argument registers. */
static struct st_passing read_location(const struct st_parameter *parameter, unsigned word)
{
    struct st_passing passing = {.kind = ST_PASSED_IN_PARTS};
    struct st_cursor in = parameter->location;
    uint64_t offset = 0;
    while (st_cursor_left(&in) && passing.count < ST_COUNT(passing.parts)) {
        uint8_t operation = st_read_u8(&in);
        uint64_t reg =
            operation == DW_OP_regx ? st_read_uleb(&in) : (uint8_t)(operation - DW_OP_reg0);
        uint64_t size = !st_cursor_left(&in)             ? parameter->type->size
                        : st_read_u8(&in) == DW_OP_piece ? st_read_uleb(&in)
                                                         : UINT64_MAX;
        bool is_integer = reg - ST_RV_A0 < ARGUMENT_REGISTERS && size <= word;
        bool is_float = operation == DW_OP_regx &&
                        reg - FIRST_FLOAT_ARGUMENT < ARGUMENT_REGISTERS && size <= sizeof(double);
        if (!is_integer && !is_float) {
            return (struct st_passing){0};
        }
        passing.parts[passing.count++] =
            (struct st_passed_part){(uint8_t)reg, (uint8_t)offset, (uint8_t)size};
        offset += size;
    }
    bool is_whole = !st_cursor_left(&in) && !in.failed && offset == parameter->type->size;
    return is_whole ? passing : (struct st_passing){0};
}

void st_place_parameters(const struct st_prototype *prototype, const struct st_elf *elf,
                         bool is_clone, struct st_passing *passings)
{
    unsigned float_abi = (elf->flags & EF_RISCV_FLOAT_ABI) / EF_RISCV_FLOAT_ABI_SINGLE;
    struct allocator from = {
        .language = prototype->language,
        .word = elf->is_64 ? 8 : 4,
        .float_size = float_abi ? 2U << st_min(float_abi, 2) : 0,
        .integer_limit =
            elf->flags & EF_RISCV_RVE ? EMBEDDED_ARGUMENT_REGISTERS : ARGUMENT_REGISTERS,
    };

    /* A result is returned as a first argument would be passed. */
    struct st_passing result = {0};
    bool is_sure = prototype->is_as_declared && !is_clone;
    if (is_sure && prototype->result.type) {
        struct allocator alone = from;
        result = allocate(&alone, prototype->result.type);
        is_sure = result.kind != ST_PASSED_UNKNOWN;
        from.integers = result.kind == ST_PASSED_BY_ADDRESS;
    }
    passings[prototype->count] = prototype->may_drop_result ? (struct st_passing){0} : result;

    is_sure &= !prototype->has_unnamed;
    for (size_t i = 0; i < prototype->count; i++) {
        const struct st_parameter *parameter = &prototype->parameters[i];
        passings[i] = is_sure ? allocate(&from, parameter->type) : (struct st_passing){0};
        is_sure = passings[i].kind != ST_PASSED_UNKNOWN;
        if (!st_cursor_left(&parameter->location) && (!is_sure || prototype->may_drop_unused)) {
            passings[i].kind = ST_PASSED_NOWHERE;
        } else if (!is_sure) {
            passings[i] = read_location(parameter, from.word);
        }
    }
}
