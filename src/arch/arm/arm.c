/* 32-bit Arm, with its Arm and Thumb instruction sets: AAPCS32. */
#include <elf.h>

#include "arch/arch.h"

const struct st_arch st_arch_arm = {
    .name = "arm",
    .machine = EM_ARM,
    .word_size = 4,
    .mode_bit = 1,
    .instruction_alignment = 2,
    .restorer_alignment = 1,
};
