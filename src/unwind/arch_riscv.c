/* The RISC-V ELF psABI. */
#include <elf.h>

#include "unwind/riscv_decode.h"
#include "unwind/riscv_flow.h"

enum {
    GP_AND_TP = 3 << 3,
    S0_AND_S1 = 3 << 8,
    S2_TO_S11 = 0x3ff << 18,
};

/* The routines that -msave-restore calls link by t0. */
static bool is_call(const struct st_rv_effect *op)
{
    return (op->action == ST_DO_JUMP || op->action == ST_DO_JUMP_REGISTER) &&
           (op->rd == ST_RV_RA || op->rd == ST_RV_T0);
}

static struct st_call call_before(const uint8_t code[ST_CALL_BYTES], unsigned xlen)
{
    uint32_t bits = st_load32(code + 4, false);
    struct st_rv_effect op = st_rv_effect_of(bits, xlen);
    if (st_rv_size(bits) != 4 || !is_call(&op)) {
        op = st_rv_effect_of(bits >> 16, xlen);
        return (struct st_call){.is_call = st_rv_size(bits >> 16) == 2 && is_call(&op)};
    }
    if (op.action == ST_DO_JUMP) {
        return (struct st_call){true, true, op.immediate - 4};
    }
    struct st_rv_effect before = st_rv_effect_of(st_load32(code, false), xlen);
    bool is_pair = before.action == ST_DO_ADD_PC && before.rd == op.rs1;
    return (struct st_call){true, is_pair, before.immediate + op.immediate - 8};
}

static struct st_call call_before_32(const uint8_t code[ST_CALL_BYTES])
{
    return call_before(code, 32);
}

static bool derive_row_32(const struct st_code_query *query, struct st_row *row)
{
    return st_riscv_derive_row(query, 32, row);
}

static struct st_call call_before_64(const uint8_t code[ST_CALL_BYTES])
{
    return call_before(code, 64);
}

static bool derive_row_64(const struct st_code_query *query, struct st_row *row)
{
    return st_riscv_derive_row(query, 64, row);
}

const struct st_arch st_arch_riscv64 = {
    .machine = EM_RISCV,
    .sp = ST_RV_SP,
    .fp = ST_RV_S0,
    .link = ST_RV_RA,
    .preserved = GP_AND_TP | S0_AND_S1 | S2_TO_S11,
    .record_offset = -16,
    .record_ends_frame = true,
    .trampoline = {0x93, 0x08, 0xb0, 0x08, 0x73, 0x00, 0x00, 0x00}, /* li a7, 139; ecall */
    .trampoline_size = 8,
    .trampoline_first_size = 4,
    .context_offset = 128 + 176, /* siginfo, uc_mcontext */
    .call_before = call_before_64,
    .derive_row = derive_row_64,
};

/* For bare metal: we know no signal frames of RV32. */
const struct st_arch st_arch_riscv32 = {
    .machine = EM_RISCV,
    .is_32 = true,
    .sp = ST_RV_SP,
    .fp = ST_RV_S0,
    .link = ST_RV_RA,
    .preserved = GP_AND_TP | S0_AND_S1 | S2_TO_S11,
    .record_offset = -8,
    .record_ends_frame = true,
    .call_before = call_before_32,
    .derive_row = derive_row_32,
};
