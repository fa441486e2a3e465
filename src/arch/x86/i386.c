/* System V ABI, Intel386 supplement. */
#include <elf.h>

#include "arch/arch.h"

const struct st_arch st_arch_i386 = {
    .name = "i386",
    .machine = EM_386,
    .word_size = 4,
    .instruction_alignment = 1,
    .breakpoint_byte = 0xcc,
};
