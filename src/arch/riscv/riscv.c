/* The RISC-V ELF psABI. */
#include <elf.h>

#include "arch/arch.h"
#include "arch/effects.h"
#include "arch/instruction.h"
#include "arch/riscv/decode.h"

enum {
    S0 = 8,
    A1 = 11,
    A7 = 17,
    S11 = 27,
    GP_AND_TP = 3 << 3,
    S0_AND_S1 = 3 << 8,
    S2_TO_S11 = 0x3ff << 18,
};

#define PLT_ENTRY_SIZE 16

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

static struct st_call call_before_32(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr)
{
    (void)return_addr;
    return call_before(code, 32);
}

static struct st_call call_before_64(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr)
{
    (void)return_addr;
    return call_before(code, 64);
}

/* auipc t3, slot; ld or lw t3, slot(t3); jalr t1, t3; nop */
static bool read_plt_entry_64(struct st_cursor in, struct st_plt_entry *entry)
{
    uint32_t auipc = st_read_u32(&in);
    uint32_t load = st_read_u32(&in);
    int64_t distance = st_sign_extend(auipc & 0xfffff000, 32) + st_sign_extend(load >> 20, 12);
    entry->slot = entry->elf_addr + (uint64_t)distance;
    entry->size = PLT_ENTRY_SIZE;
    return (auipc & 0xfff) == 0xe17 && (load & 0xfefff) == 0xe2e03;
}

static bool read_plt_entry_32(struct st_cursor in, struct st_plt_entry *entry)
{
    bool is_entry = read_plt_entry_64(in, entry);
    entry->slot = (uint32_t)entry->slot;
    return is_entry;
}

/* addi of sp or s0. Its compressed forms are the same for both widths. */
static bool takes_stack_address(uint64_t code, unsigned *base, int64_t *offset)
{
    struct st_rv_instruction op = st_rv_decode((uint32_t)code, 64);
    *base = op.rs1;
    *offset = op.immediate;
    return op.name && strcmp(op.name, "addi") == 0 && (op.rs1 == ST_RV_SP || op.rs1 == S0);
}

static unsigned breakpoint_kind(uint8_t first_byte)
{
    return st_rv_size(first_byte);
}

static const char *const register_names[] = {ST_NAMES_X0_TO_X30, "x31"};

/* struct user_regs_struct */
static const struct st_register_layout layout = {8, 32, {ST_SLOT_PC, ST_SLOTS_1_TO_30, 31}};

/* li a7, 139; ecall. The context follows siginfo and the head of ucontext. */
static const struct st_trampoline trampolines[] = {
    {8, 4, 128 + 176, {0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0}},
};

static const struct st_calling_convention convention = {
    .arguments = {ST_RV_A0, A1}, .results = {ST_RV_A0, A1}, .result_address = ST_RV_A0};

/* clang-format off */
#define ANY_WIDTH \
    .machine = EM_RISCV, \
    .instruction_alignment = 2, \
    .breakpoint_kind = breakpoint_kind, \
    .trampolines = trampolines, \
    .trampoline_count = ST_COUNT(trampolines), \
    .relative_relocation = R_RISCV_RELATIVE, \
    .indirect_relocation = R_RISCV_IRELATIVE, \
    .convention = &convention, \
    .register_names = register_names, \
    .register_count = ST_COUNT(register_names), \
    .pc_name = "pc", \
    .sp_name = "sp", \
    .fp_name = "fp", \
    .sp = ST_RV_SP, \
    .fp = ST_RV_S0, \
    .link = ST_RV_RA, \
    .result = ST_RV_A0, \
    .preserved = GP_AND_TP | S0_AND_S1 | S2_TO_S11, \
    .stack_alignment = 16, \
    .go = {.goroutine = S11, .injection_size = 8, .cgo_depth_offset = 8}, \
    .has_frame_records = true, \
    .record_ends_frame = true, \
    .system_call_register = A7, \
    .exit_call = 93
/* clang-format on */

const struct st_arch st_arch_riscv64 = {
    ANY_WIDTH,
    .name = "riscv64",
    .word_size = 8,
    .call_before = call_before_64,
    .read_plt_entry = read_plt_entry_64,
    .read_instruction = st_riscv64_instruction,
    .takes_stack_address = takes_stack_address,
    .record_offset = -16,
    .decode = st_riscv64_effects,

    .status_layout = &layout,
    .core_layout = &st_core_layout_64,
    .context_layout = &layout,

    .perf_layout = &layout,
    .perf_mask = (1ULL << 32) - 1,
    .is_compat_mode = {.slot = 32, .mask = 3ULL << 32, .value = 1ULL << 32}, /* sstatus.UXL */
};

/* For bare metal: we know no cores and no signal frames of RV32. */
const struct st_arch st_arch_riscv32 = {
    ANY_WIDTH,
    .name = "riscv32",
    .word_size = 4,
    .call_before = call_before_32,
    .read_plt_entry = read_plt_entry_32,
    .read_instruction = st_riscv32_instruction,
    .takes_stack_address = takes_stack_address,
    .record_offset = -8,
    .decode = st_riscv32_effects,
};
