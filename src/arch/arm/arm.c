/* 32-bit Arm, with its Arm and Thumb instruction sets: AAPCS32. */
#include <elf.h>

#include "arch/arch.h"

static struct st_call call_before(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr)
{
    uint32_t before = st_load32(code, false);
    uint32_t word = st_load32(code + 4, false);
    bool is_thumb = (word & 0xc000f800) == 0xc000f000 || /* BL, BLX */
                    (word & 0xff870000) == 0x47800000;   /* BLX Rm */
    bool is_arm = (word & 0x0f000000) == 0x0b000000 ||   /* BL */
                  (word & 0xfe000000) == 0xfa000000 ||   /* BLX */
                  (word & 0x0ffffff0) == 0x012fff30 ||   /* BLX Rm */
                  (before & 0x0fffffff) == 0x01a0e00f;   /* MOV LR, PC, and then any jump */
    return (struct st_call){.is_call = return_addr & 1 ? is_thumb : is_arm && return_addr % 4 == 0};
}

/* Each puts the number of sigreturn or rt_sigreturn in r7. */
static const struct st_trampoline trampolines[] = {
    {.size = 8, .code = {0x77, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef}},
    {.size = 8, .code = {0xad, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef}},
    {.size = 6, .code = {0x4f, 0xf0, 0x77, 0x07, 0, 0xdf}}, /* Thumb */
    {.size = 6, .code = {0x4f, 0xf0, 0xad, 0x07, 0, 0xdf}},
    {.size = 4, .code = {0x77, 0x27, 0, 0xdf}},
    {.size = 4, .code = {0xad, 0x27, 0, 0xdf}},
};

const struct st_arch st_arch_arm = {
    .name = "arm",
    .machine = EM_ARM,
    .word_size = 4,

    .mode_bit = 1,
    .instruction_alignment = 2,
    .call_before = call_before,
    .trampolines = trampolines,
    .trampoline_count = ST_COUNT(trampolines),
    .restorer_alignment = 1,
};
