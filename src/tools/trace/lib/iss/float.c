/* The instructions of F and D. */
#include "tools/trace/lib/iss/internal.h"
#include "tools/trace/lib/iss/softfloat.h"

#define DYNAMIC_ROUNDING 7

bool st_iss_require_floats(struct st_iss *iss)
{
    struct st_partial status = iss->csrs[ST_CSR_MSTATUS];
    if (ST_LIKELY(status.value & status.known & STATUS_FS)) {
        return true;
    }
    return st_knows_all(status, STATUS_FS) ? st_iss_raise_illegal(iss)
                                           : st_iss_may_refuse(iss, !(status.value & STATUS_FS));
}

void st_iss_dirty_floats(struct st_iss *iss, bool is_sure)
{
    struct st_partial *status = &iss->csrs[ST_CSR_MSTATUS];
    if (ST_LIKELY((status->value & status->known & STATUS_FS) == STATUS_FS)) {
        return;
    }

    /* Where nothing has changed, a core may call the state dirty or leave it. */
    status->value |= is_sure ? STATUS_FS : 0;
    status->known = is_sure ? status->known | STATUS_FS : status->known & ~(uint64_t)STATUS_FS;
    iss->events |= ST_DID_CHANGE_CSR;
}

/* A single that is not in its NaN box counts as the canonical NaN. */
static uint64_t operand(const struct st_iss *iss, unsigned reg, bool is_double)
{
    uint64_t bits = iss->registers[reg];
    if (is_double) {
        return bits;
    }
    return bits >= ST_NAN_BOX ? (uint32_t)bits : st_float_nan(&(struct st_float_env){0});
}

/* The field in the place of rs2 names the integer's type. */
static uint64_t convert_integer(const struct st_iss *iss, const struct st_iss_op *op,
                                struct st_float_env *env)
{
    bool is_signed = !(op->bits >> 20 & 1);
    unsigned unused_bits = op->bits >> 21 & 1 ? 0 : 32;
    if (op->operation == ST_OP_FCVT_TO_INTEGER) {
        uint64_t number = operand(iss, op->rs1, env->is_double);
        return st_fill_sign(st_float_to_integer(env, number, 64 - unused_bits, is_signed),
                            unused_bits);
    }

    uint64_t integer = iss->registers[op->rs1];
    integer = is_signed ? st_fill_sign(integer, unused_bits) : integer & UINT64_MAX >> unused_bits;
    return st_float_from_integer(env, integer, is_signed);
}

static uint64_t compute_rounded(const struct st_iss *iss, const struct st_iss_op *op,
                                struct st_float_env *env)
{
    uint64_t a = operand(iss, op->rs1, env->is_double);
    uint64_t b = operand(iss, op->rs2, env->is_double);
    uint64_t c = operand(iss, op->rs3, env->is_double);
    uint64_t sign = st_float_sign(env);
    switch (op->operation) {
    case ST_OP_FADD:
        return st_float_add(env, a, b);
    case ST_OP_FSUB:
        return st_float_add(env, a, b ^ sign);
    case ST_OP_FMUL:
        return st_float_multiply(env, a, b);
    case ST_OP_FDIV:
        return st_float_divide(env, a, b);
    case ST_OP_FSQRT:
        return st_float_sqrt(env, a);
    case ST_OP_FMADD:
        return st_float_fused(env, a, b, c);
    case ST_OP_FMSUB:
        return st_float_fused(env, a, b, c ^ sign);
    case ST_OP_FNMSUB:
        return st_float_fused(env, a ^ sign, b, c);
    case ST_OP_FNMADD:
        return st_float_fused(env, a ^ sign, b, c ^ sign);
    case ST_OP_FCVT_FLOAT:
        return st_float_convert(env, operand(iss, op->rs1, !env->is_double));
    default:
        return convert_integer(iss, op, env);
    }
}

static uint64_t compute_exact(const struct st_iss *iss, const struct st_iss_op *op,
                              struct st_float_env *env)
{
    uint64_t a = operand(iss, op->rs1, env->is_double);
    uint64_t b = operand(iss, op->rs2, env->is_double);
    uint64_t sign = st_float_sign(env);
    switch (op->operation) {
    case ST_OP_FSGNJ:
        return (a & ~sign) | (b & sign);
    case ST_OP_FSGNJN:
        return (a & ~sign) | (~b & sign);
    case ST_OP_FSGNJX:
        return a ^ (b & sign);
    case ST_OP_FMIN:
    case ST_OP_FMAX:
        return st_float_extreme(env, a, b, op->operation == ST_OP_FMAX);
    case ST_OP_FEQ:
        return st_float_compare(env, a, b, true) == ST_FLOAT_EQUAL;
    case ST_OP_FLT:
        return st_float_compare(env, a, b, false) == ST_FLOAT_LESS;
    case ST_OP_FLE:
        return st_float_compare(env, a, b, false) <= ST_FLOAT_EQUAL;
    case ST_OP_FCLASS:
        return st_float_class(env, a);
    default: /* a move, which takes the bits as they are */
        return st_fill_sign(iss->registers[op->rs1], op->unused_bits);
    }
}

static void finish(struct st_iss *iss, const struct st_iss_op *op, uint64_t result, unsigned flags)
{
    bool writes_float = op->rd >= ST_RV_FIRST_FLOAT;
    result |= writes_float && op->unused_bits ? ST_NAN_BOX : 0;
    bool alters = writes_float && st_iss_knows(iss, op->rd) && iss->registers[op->rd] != result &&
                  !(iss->events & ST_DID_LACK_RESULT);
    iss->registers[op->rd] = result;

    struct st_partial *fcsr = &iss->csrs[ST_CSR_FCSR];
    if (flags & fcsr->known & ~fcsr->value) {
        alters = true;
        iss->events |= ST_DID_ALTER_CSR;
    }
    fcsr->value |= flags;
    fcsr->known |= flags;
    iss->events |= flags ? ST_DID_CHANGE_CSR : 0;
    st_iss_dirty_floats(iss, iss->is_following ? alters : writes_float || flags);
}

static bool access_memory(struct st_iss *iss, const struct st_iss_op *op)
{
    uint64_t value = iss->registers[op->rs2] & st_byte_mask(op->access_size);
    st_iss_aim(iss, op);
    if (!(op->operation == ST_OP_FLOAD ? st_iss_load(iss, &value) : st_iss_store(iss, value))) {
        st_iss_dirty_floats(iss, false);
        return false;
    }
    finish(iss, op, value, 0);
    return true;
}

bool st_iss_run_float(struct st_iss *iss, const struct st_iss_op *op)
{
    if (!st_iss_require_floats(iss)) {
        return false;
    }
    if (op->access_size) {
        return access_memory(iss, op);
    }

    struct st_partial *fcsr = &iss->csrs[ST_CSR_FCSR];
    bool rounds = op->operation <= ST_OP_FCVT_FLOAT;
    bool is_dynamic = rounds && op->variant == DYNAMIC_ROUNDING;
    bool lacks_rounding = is_dynamic && !st_knows_all(*fcsr, FCSR_ROUNDING);
    uint64_t rounding = is_dynamic ? st_field_of(fcsr->value, FCSR_ROUNDING) : op->variant;
    if (lacks_rounding ? !st_iss_may_refuse(iss, false)
                       : rounds && rounding > ST_ROUND_NEAREST_AWAY && !st_iss_raise_illegal(iss)) {
        return false;
    }

    struct st_float_env env = {.is_double = !op->unused_bits,
                               .rounding = (enum st_rounding)rounding};
    uint64_t result = rounds ? compute_rounded(iss, op, &env) : compute_exact(iss, op, &env);
    if (ST_UNLIKELY(lacks_rounding || op->sources & iss->unknown)) {
        fcsr->known &= fcsr->value | ~(uint64_t)FCSR_FLAGS;
        iss->events |= ST_DID_LACK_RESULT | ST_DID_CHANGE_CSR;
        env.flags = 0;
    }
    finish(iss, op, result, env.flags);
    return true;
}
