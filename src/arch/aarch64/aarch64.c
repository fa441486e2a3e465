/* AAPCS64, and DWARF for the Arm 64-bit Architecture. */
#include <elf.h>

#include "arch/arch.h"
#include "arch/effects.h"
#include "arch/instruction.h"

enum {
    FP = 29,
    LR,
    SP,
    X19_TO_X29 = 0x7ff << 19,
};

#define BTI_C 0xd503245fU
#define NOP 0xd503201fU
#define ADD_X16 0x91000210U
#define BR_X17 0xd61f0220U
#define AUTHENTICATE 0xd503219fU /* autia1716 */
#define SAVE_X16_X30 0xa9bf7bf0U /* only the table's header does this */

static struct st_call call_before(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr)
{
    (void)return_addr;
    uint32_t bits = st_load32(code + ST_CALL_BYTES - 4, false);
    if ((bits & 0xfc000000) == 0x94000000) { /* BL */
        return (struct st_call){true, true, .distance = st_sign_extend(bits, 26) * 4 - 4};
    }
    /* BLR, and its forms that authenticate the target */
    return (struct st_call){.is_call = (bits & 0xfefff000) == 0xd63f0000};
}

static bool may_reach(const uint8_t *code, size_t size, uint64_t callee)
{
    bool found = false;
    for (size_t at = 0; at < size; at += 4) {
        uint32_t word = st_load32(code + at, false);
        uint64_t target = at + (uint64_t)st_sign_extend(word, 26) * 4;
        found |= (word >> 26 == 0x25 && target == callee) || /* BL */
                 (word >> 26 == 0x05 && target >= size) ||   /* B */
                 (word & 0xfeff0000) == 0xd61f0000;          /* BR */
    }
    return found;
}

static bool take_instruction(struct st_cursor *in, uint32_t instruction)
{
    struct st_cursor ahead = *in;
    return st_read_u32(&ahead) == instruction && st_skip(in, 4);
}

/* [bti c] adrp x16, slot; ldr x17, [x16, slot]; [add x16, x16, slot] [autia1716] br x17; [nop] */
static bool read_plt_entry(struct st_cursor in, struct st_plt_entry *entry)
{
    const uint8_t *start = in.at;
    take_instruction(&in, BTI_C);
    bool is_header = take_instruction(&in, SAVE_X16_X30);
    uint64_t page = (entry->elf_addr + (uint64_t)(in.at - start)) & ~(uint64_t)0xfff;
    uint32_t adrp = st_read_u32(&in);
    uint32_t load = st_read_u32(&in);
    uint32_t low_bits = (load >> 10 & 0xfff) * 8;
    take_instruction(&in, ADD_X16 | low_bits << 10);
    take_instruction(&in, AUTHENTICATE);
    entry->size = 4;
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211 ||
        !take_instruction(&in, BR_X17)) {
        return false;
    }
    while (take_instruction(&in, NOP)) {
    }

    uint64_t pages = (uint64_t)st_sign_extend((adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3), 21);
    entry->slot = page + (pages << 12) + low_bits;
    entry->size = (uint32_t)(in.at - start);
    return !is_header;
}

static const char *const register_names[] = {ST_NAMES_X0_TO_X30, "sp"};

/* struct user_pt_regs, as far as the pc */
static const struct st_register_layout layout = {8, 33, {0, ST_SLOTS_1_TO_30, SP, ST_SLOT_PC}};

/* mov x8, #139; svc #0. The context follows siginfo, the head of ucontext, and fault_address. */
static const struct st_trampoline trampolines[] = {
    {8, 4, 128 + 176 + 8, {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4}},
};

static const struct st_calling_convention convention = {
    .arguments = {0, 1}, .results = {0, 1}, .result_address = 8};

const struct st_arch st_arch_aarch64 = {
    .name = "aarch64",
    .machine = EM_AARCH64,
    .word_size = 8,

    .instruction_alignment = 4,
    .call_before = call_before,
    .may_reach = may_reach,
    .trampolines = trampolines,
    .trampoline_count = ST_COUNT(trampolines),

    .read_plt_entry = read_plt_entry,
    .relative_relocation = R_AARCH64_RELATIVE,
    .indirect_relocation = R_AARCH64_IRELATIVE,

    .read_instruction = st_aarch64_instruction,
    .convention = &convention,

    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "pc",
    .sp_name = "sp",
    .fp_name = "fp",
    .sp = SP,
    .fp = FP,
    .link = LR,
    .result = 0,
    .preserved = X19_TO_X29,
    .stack_alignment = 16,
    .go = {.goroutine = 28, .has_frame_pointer = true, .injection_size = 16, .cgo_depth_offset = 8},
    .has_frame_records = true,
    .signature_note = 0x406, /* NT_ARM_PAC_MASK, which older C libraries lack */

    .status_layout = &layout,
    .core_layout = &st_core_layout_64,
    .context_layout = &layout,
    .context_size = 280 + 4096, /* the registers, and the room for their extensions */

    .perf_layout = &layout,
    .perf_mask = (1ULL << 33) - 1,
    .is_compat_mode = {.slot = 33, .mask = 0x10, .value = 0x10}, /* pstate has PSR_MODE32_BIT */

    .decode = st_aarch64_effects,
    .system_call_register = 8,
    .exit_call = 93,
};
