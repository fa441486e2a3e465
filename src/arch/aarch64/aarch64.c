/* AAPCS64, and DWARF for the Arm 64-bit Architecture. */
#include <elf.h>

#include "arch/arch.h"
#include "arch/effects.h"

enum {
    FP = 29,
    LR,
    SP,
    X19_TO_X29 = 0x7ff << 19,
};

static struct st_call call_before(const uint8_t code[ST_CALL_BYTES])
{
    uint32_t bits = st_load32(code + ST_CALL_BYTES - 4, false);
    if ((bits & 0xfc000000) == 0x94000000) { /* BL */
        return (struct st_call){true, true, .distance = st_sign_extend(bits, 26) * 4 - 4};
    }
    /* BLR, and its forms that authenticate the target */
    return (struct st_call){.is_call = (bits & 0xfefff000) == 0xd63f0000};
}

static const char *const register_names[] = {ST_NAMES_X0_TO_X30, "sp"};

/* struct user_pt_regs, as far as the pc */
static const struct st_register_layout layout = {8, 33, {0, ST_SLOTS_1_TO_30, SP, ST_SLOT_PC}};

const struct st_arch st_arch_aarch64 = {
    .name = "aarch64",
    .machine = EM_AARCH64,
    .word_size = 8,
    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "pc",
    .sp_name = "sp",
    .fp_name = "fp",
    .status_layout = &layout,
    .core_layout = &st_core_layout_64,
    .perf_layout = &layout,
    .perf_mask = (1ULL << 33) - 1,
    .is_compat_mode = {.slot = 33, .mask = 0x10, .value = 0x10}, /* pstate has PSR_MODE32_BIT */
    .context_layout = &layout,
    .sp = SP,
    .fp = FP,
    .link = LR,
    .result = 0,
    .goroutine = 28,
    .preserved = X19_TO_X29,
    .signature_note = 0x406, /* NT_ARM_PAC_MASK, which older C libraries lack */
    .trampoline = {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4}, /* mov x8, #139; svc #0 */
    .trampoline_size = 8,
    .trampoline_first_size = 4,
    .context_offset = 128 + 176 + 8, /* siginfo, uc_mcontext, fault_address */
    .context_size = 280 + 4096,      /* the registers, and the room for their extensions */
    .call_before = call_before,
    .decode = st_aarch64_effects,
    .instruction_alignment = 4,
    .system_call_register = 8,
    .exit_call = 93,
};
