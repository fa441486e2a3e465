/* System V ABI, AMD64 supplement. */
#include <elf.h>

#include "arch/arch.h"
#include "arch/effects.h"

enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R14 = 14,
    RIP = 16,
    R12_TO_R15 = 0xf << 12,
};

#define CALL_RELATIVE 0xe8
#define CALL_RELATIVE_SIZE 5
#define GROUP_5 0xff
#define GROUP_5_CALL 2
#define CALL_BY_RIP 0x15 /* a ModR/M byte */

/* The size of an instruction of one opcode byte and this ModR/M byte, which `sib` follows. */
static unsigned instruction_size(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6;
    if (mode == 3) {
        return 2;
    }
    bool has_sib = (modrm & 7) == 4;
    bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
    return 2 + has_sib + (mode == 2 || has_no_base ? 4 : mode);
}

/* Code cannot be decoded backwards, so this asks only whether a call would end there. */
static struct st_call call_before(const uint8_t code[ST_CALL_BYTES])
{
    const uint8_t *end = code + ST_CALL_BYTES;
    if (end[-CALL_RELATIVE_SIZE] == CALL_RELATIVE) {
        return (struct st_call){true, true, .distance = (int32_t)st_load32(end - 4, false)};
    }
    for (unsigned size = 2; size < ST_CALL_BYTES; size++) {
        const uint8_t *at = end - size;
        if (at[0] == GROUP_5 && (at[1] >> 3 & 7) == GROUP_5_CALL &&
            instruction_size(at[1], size > 2 ? at[2] : 0) == size) {
            return (struct st_call){.is_call = true, .is_through_slot = at[1] == CALL_BY_RIP};
        }
    }
    return (struct st_call){0};
}

/* struct sigcontext */
static const struct st_register_layout context_layout = {
    17, {8, 9, 10, 11, 12, 13, 14, 15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, ST_SLOT_PC}};

const struct st_arch st_arch_x86_64 = {
    .machine = EM_X86_64,
    .sp = RSP,
    .fp = RBP,
    .pc = RIP,
    .link = RIP,
    .result = RAX,
    .goroutine = R14,
    .call_pushes = true,
    .preserved = 1 << RBX | 1 << RBP | R12_TO_R15,
    .record_ends_frame = true,
    .trampoline = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f,
                   0x05}, /* mov $15,%rax; syscall */
    .trampoline_size = 9,
    .trampoline_first_size = 7,
    .context_offset = 40, /* uc_mcontext */
    .context_layout = &context_layout,
    .call_before = call_before,
    .decode = st_x86_64_effects,
    .instruction_alignment = 1,
    .system_call_register = RAX,
    .exit_call = 60,
};
