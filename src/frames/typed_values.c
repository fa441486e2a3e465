/*
 * The typed values of DWARF 5, 2.5.1. Each is a word on the evaluator's stack: a float's bits, or
 * an integer that is extended to 64. Both operands of an operation have the same type, so it is
 * enough to know that of the top one.
 */
#include "frames/evaluation.h"

bool st_read_operand_type(const struct st_evaluation *self, struct st_cursor *in,
                          struct st_operand_type *type)
{
    uint64_t at = st_read_uleb(in);
    struct st_die die;
    *type = (struct st_operand_type){0};
    if (at == 0 || !st_die_at(self->scope->function->die.unit, at, &die)) {
        return at == 0;
    }

    uint64_t size = st_rust_number(&die, DW_AT_byte_size);
    uint64_t encoding = st_rust_number(&die, DW_AT_encoding);
    type->size = (uint8_t)st_min(size, sizeof(uint64_t));
    type->is_float = encoding == DW_ATE_float;
    type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    return size > 0 && size == type->size && (!type->is_float || size >= sizeof(float));
}

static uint64_t extend(uint64_t bits, struct st_operand_type type)
{
    unsigned width = 8U * type.size;
    if (width == 0) {
        return bits;
    }
    return type.is_signed ? (uint64_t)st_sign_extend(bits, width)
                          : bits & UINT64_MAX >> (64 - width);
}

static double float_of(uint64_t bits, struct st_operand_type type)
{
    double wide;
    float narrow;
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    return type.size == sizeof narrow ? narrow : wide;
}

static uint64_t bits_of(double number, struct st_operand_type type)
{
    uint64_t wide;
    uint32_t narrow;
    memcpy(&wide, &number, sizeof wide);
    memcpy(&narrow, &(float){(float)number}, sizeof narrow);
    return type.size == sizeof narrow ? narrow : wide;
}

static bool convert(uint64_t *value, struct st_operand_type from, struct st_operand_type to)
{
    *value = extend(*value, from);
    if (!from.is_float && !to.is_float) {
        return true;
    }

    double number = from.is_float    ? float_of(*value, from)
                    : from.is_signed ? (double)(int64_t)*value
                                     : (double)*value;
    bool fits = to.is_float || (number > (double)INT64_MIN && number < (double)INT64_MAX);
    *value = to.is_float ? bits_of(number, to) : fits ? (uint64_t)(int64_t)number : 0;
    return fits;
}

static bool load(struct st_evaluation *self, uint64_t addr, unsigned size, uint64_t *value)
{
    return size > 0 && size <= sizeof *value &&
           st_cached_read(&self->reader->values.memory, addr, size, value);
}

/* Runs an operation that names a type, which it sets. False if its value cannot be had. */
static bool make_typed(struct st_evaluation *self, uint8_t opcode, struct st_expression *expression,
                       struct st_operand_type *type, uint64_t *value)
{
    struct st_cursor *in = st_expression_operands(expression);
    struct st_cursor bytes;
    unsigned size;
    bool is_known;
    switch (opcode) {
    case DW_OP_const_type:
    case DW_OP_GNU_const_type:
        is_known = st_read_operand_type(self, in, type);
        bytes = st_read_block(in, st_read_u8(in));
        break;
    case DW_OP_regval_type:
    case DW_OP_GNU_regval_type:
        bytes = st_register_bytes(self, st_read_uleb(in));
        is_known = st_read_operand_type(self, in, type);
        break;
    case DW_OP_deref_type:
    case DW_OP_GNU_deref_type:
        size = st_read_u8(in);
        is_known = st_read_operand_type(self, in, type);
        return load(self, st_expression_pop(expression), size, value) && is_known;
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        *value = st_expression_pop(expression);
        return st_read_operand_type(self, in, type) && convert(value, self->top, *type);
    default:
        *value = st_expression_pop(expression);
        return st_read_operand_type(self, in, type);
    }

    if (!is_known || type->size == 0 || st_cursor_left(&bytes) < type->size) {
        return false;
    }
    *value = st_read_sized(&bytes, type->size);
    return true;
}

static bool names_type(uint8_t opcode)
{
    return (opcode >= DW_OP_const_type && opcode <= DW_OP_deref_type) ||
           (opcode >= DW_OP_GNU_const_type && opcode <= DW_OP_GNU_convert) ||
           opcode == DW_OP_convert || opcode == DW_OP_reinterpret ||
           opcode == DW_OP_GNU_reinterpret;
}

static bool compute_floats(struct st_operand_type type, uint8_t opcode,
                           struct st_expression *expression)
{
    if (opcode != DW_OP_plus && opcode != DW_OP_minus && opcode != DW_OP_mul &&
        opcode != DW_OP_div) {
        st_expression_lose(expression);
        return false;
    }

    double b = float_of(st_expression_pop(expression), type);
    double a = float_of(st_expression_pop(expression), type);
    double result = opcode == DW_OP_plus    ? a + b
                    : opcode == DW_OP_minus ? a - b
                    : opcode == DW_OP_mul   ? a * b
                                            : a / b;
    st_expression_push(expression, bits_of(result, type));
    return true;
}

/* A sum may have left bits above the type's size, and the evaluator divides with a sign. */
static bool compute_integers(struct st_operand_type type, uint8_t opcode,
                             struct st_expression *expression)
{
    uint64_t b = extend(st_expression_pop(expression), type);
    if (opcode != DW_OP_div || type.is_signed || b == 0) {
        st_expression_push(expression, b);
        return false;
    }
    st_expression_push(expression, extend(st_expression_pop(expression), type) / b);
    return true;
}

bool st_run_typed_operation(struct st_evaluation *self, uint8_t opcode,
                            struct st_expression *expression)
{
    if (names_type(opcode)) {
        struct st_operand_type type;
        uint64_t value = 0;
        if (!make_typed(self, opcode, expression, &type, &value)) {
            st_expression_lose(expression);
        }
        st_expression_push(expression, extend(value, type));
        self->top = type;
        return true;
    }

    if (opcode < DW_OP_dup || opcode > DW_OP_ne) {
        self->top = (struct st_operand_type){0}; /* it pushes a generic value, or ends the piece */
        return false;
    }
    if (self->top.size == 0 || opcode == DW_OP_dup) {
        return false;
    }
    if (opcode <= DW_OP_rot) {
        st_expression_lose(expression); /* it would bring up a value of a type that is forgotten */
        return false;
    }
    return (self->top.is_float ? compute_floats : compute_integers)(self->top, opcode, expression);
}
