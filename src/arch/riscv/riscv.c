/* The RISC-V ELF psABI. */
#include <elf.h>

#include "arch/arch.h"
#include "arch/effects.h"
#include "arch/riscv/decode.h"

enum {
    A7 = 17,
    S11 = 27,
    GP_AND_TP = 3 << 3,
    S0_AND_S1 = 3 << 8,
    S2_TO_S11 = 0x3ff << 18,
};

/* The routines that -msave-restore calls link by t0. */
static bool is_call(const struct st_rv_instruction *op)
{
    return (op->flow == ST_RV_JUMP || op->flow == ST_RV_JUMP_REGISTER) && st_rv_is_link(op->rd);
}

static struct st_call call_before(const uint8_t code[ST_CALL_BYTES], unsigned xlen)
{
    uint32_t bits = st_load32(code + 4, false);
    struct st_rv_instruction op = st_rv_decode(bits, xlen);
    if (st_rv_size(bits) != 4 || !is_call(&op)) {
        op = st_rv_decode(bits >> 16, xlen);
        return (struct st_call){.is_call = st_rv_size(bits >> 16) == 2 && is_call(&op)};
    }
    if (op.flow == ST_RV_JUMP) {
        return (struct st_call){true, true, .distance = op.immediate - 4};
    }
    struct st_rv_instruction before = st_rv_decode(st_load32(code, false), xlen);
    bool is_pair = before.name && strcmp(before.name, "auipc") == 0 && before.rd == op.rs1;
    return (struct st_call){true, is_pair, .distance = before.immediate + op.immediate - 8};
}

static struct st_call call_before_32(const uint8_t code[ST_CALL_BYTES])
{
    return call_before(code, 32);
}

static struct st_call call_before_64(const uint8_t code[ST_CALL_BYTES])
{
    return call_before(code, 64);
}

static unsigned breakpoint_kind(uint8_t first_byte)
{
    return st_rv_size(first_byte);
}

static const char *const register_names[] = {ST_NAMES_X0_TO_X30, "x31"};

/* struct user_regs_struct */
static const struct st_register_layout layout = {8, 32, {ST_SLOT_PC, ST_SLOTS_1_TO_30, 31}};

const struct st_arch st_arch_riscv64 = {
    .name = "riscv64",
    .machine = EM_RISCV,
    .word_size = 8,
    .breakpoint_kind = breakpoint_kind,
    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "pc",
    .sp_name = "sp",
    .fp_name = "fp",
    .status_layout = &layout,
    .core_layout = &st_core_layout_64,
    .perf_layout = &layout,
    .perf_mask = (1ULL << 32) - 1,
    .is_compat_mode = {.slot = 32, .mask = 3ULL << 32, .value = 1ULL << 32}, /* sstatus.UXL */
    .context_layout = &layout,
    .sp = ST_RV_SP,
    .fp = ST_RV_S0,
    .link = ST_RV_RA,
    .result = ST_RV_A0,
    .goroutine = S11,
    .preserved = GP_AND_TP | S0_AND_S1 | S2_TO_S11,
    .record_offset = -16,
    .record_ends_frame = true,
    .trampoline = {0x93, 0x08, 0xb0, 0x08, 0x73, 0x00, 0x00, 0x00}, /* li a7, 139; ecall */
    .trampoline_size = 8,
    .trampoline_first_size = 4,
    .context_offset = 128 + 176, /* siginfo, uc_mcontext */
    .call_before = call_before_64,
    .decode = st_riscv64_effects,
    .instruction_alignment = 2,
    .system_call_register = A7,
    .exit_call = 93,
};

/* For bare metal: we know no signal frames of RV32. */
const struct st_arch st_arch_riscv32 = {
    .name = "riscv32",
    .machine = EM_RISCV,
    .word_size = 4,
    .breakpoint_kind = breakpoint_kind,
    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "pc",
    .sp_name = "sp",
    .fp_name = "fp",
    .sp = ST_RV_SP,
    .fp = ST_RV_S0,
    .link = ST_RV_RA,
    .result = ST_RV_A0,
    .goroutine = S11,
    .preserved = GP_AND_TP | S0_AND_S1 | S2_TO_S11,
    .record_offset = -8,
    .record_ends_frame = true,
    .call_before = call_before_32,
    .decode = st_riscv32_effects,
    .instruction_alignment = 2,
    .system_call_register = A7,
    .exit_call = 93,
};
