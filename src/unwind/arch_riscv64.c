/* The RISC-V ELF psABI, for RV64. */
#include <elf.h>

#include "unwind/arch.h"

enum {
    RA = 1,
    SP = 2,
    GP = 3,
    TP = 4,
    T0 = 5, /* the link register of the routines that -msave-restore calls */
    S0 = 8,
    S1 = 9,
    S2_TO_S11 = 0x3ff << 18,
};

enum {
    AUIPC = 0x17,
    JALR = 0x67,
    JAL = 0x6f,
};

static uint32_t field(uint32_t bits, unsigned low, unsigned width)
{
    return bits >> low & ((1U << width) - 1);
}

static int64_t jal_offset(uint32_t bits)
{
    return st_sign_extend(field(bits, 31, 1) << 20 | field(bits, 12, 8) << 12 |
                              field(bits, 20, 1) << 11 | field(bits, 21, 10) << 1,
                          21);
}

static struct st_call call_before(const uint8_t code[ST_CALL_BYTES])
{
    uint32_t before = st_load32(code, false);
    uint32_t bits = st_load32(code + 4, false);
    bool links = field(bits, 7, 5) == RA || field(bits, 7, 5) == T0;
    if (links && field(bits, 0, 7) == JAL) {
        return (struct st_call){true, true, jal_offset(bits) - 4};
    }
    if (links && field(bits, 0, 7) == JALR) {
        bool is_pair = field(before, 0, 7) == AUIPC && field(before, 7, 5) == field(bits, 15, 5);
        int64_t offset = st_sign_extend(before & 0xfffff000, 32) + st_sign_extend(bits >> 20, 12);
        return (struct st_call){true, is_pair, offset - 8};
    }

    uint32_t last = bits >> 16;
    bool is_compressed_jalr = (last & 0xf07f) == 0x9002 && field(last, 7, 5) != 0;
    return (struct st_call){.is_call = is_compressed_jalr};
}

const struct st_arch st_arch_riscv64 = {
    .machine = EM_RISCV,
    .sp = SP,
    .fp = S0,
    .link = RA,
    .preserved = 1 << GP | 1 << TP | 1 << S0 | 1 << S1 | S2_TO_S11,
    .record_offset = -16,
    .record_ends_frame = true,
    .trampoline = {0x93, 0x08, 0xb0, 0x08, 0x73, 0x00, 0x00, 0x00}, /* li a7, 139; ecall */
    .trampoline_size = 8,
    .trampoline_first_size = 4,
    .context_offset = 128 + 176, /* siginfo, uc_mcontext */
    .call_before = call_before,
};
