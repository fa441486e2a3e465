/* System V ABI, Intel386 supplement. */
#include <elf.h>

#include "arch/x86/code.h"

static const struct st_trampoline trampolines[] = {
    {.size = 8, .code = {0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80}}, /* pop; sigreturn */
    {.size = 7, .code = {0xb8, 0xad, 0, 0, 0, 0xcd, 0x80}},       /* rt_sigreturn */
};

const struct st_arch st_arch_i386 = {
    .name = "i386",
    .machine = EM_386,
    .word_size = 4,

    .instruction_alignment = 1,
    .breakpoint_byte = ST_X86_BREAKPOINT,
    .call_before = st_x86_call_before,
    .may_reach = st_x86_may_reach,
    .trampolines = trampolines,
    .trampoline_count = ST_COUNT(trampolines),

    .read_plt_entry = st_i386_plt_entry,
    .relative_relocation = R_386_RELATIVE,
    .indirect_relocation = R_386_IRELATIVE,
};
