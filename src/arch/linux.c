/* From the kernel's headers for user space, and Breakpad's minidump_cpu_*.h. */
#include "arch/linux.h"

#include <elf.h>

#define SIGINFO_SIZE 128
#define UCONTEXT_HEAD 40 /* its flags, link and stack */
#define X86_64_SIGCONTEXT_SIZE 256

enum {
    MINIDUMP_X86 = 0,
    MINIDUMP_ARM = 5,
    MINIDUMP_AMD64 = 9,
    MINIDUMP_ARM64 = 12,
    MINIDUMP_ARM64_OLD = 0x8003,
    MINIDUMP_RISCV64 = 0x8006,
};

/* These two list DWARF numbers in the order of CONTEXT, as Windows defines it. */
static const struct st_register_layout x86_64_context = {
    .word_size = 8,
    .count = 17,
    .slots = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, ST_SLOT_PC},
};

static const struct st_register_layout i386_context = {
    .word_size = 4,
    .count = 11,
    .slots = {7, 6, 3, 2, 1, 0, 5, ST_SLOT_PC, ST_SLOT_OTHER, ST_SLOT_OTHER, 4},
};

static const struct st_linux_abi abis[] = {
    {
        .arch = &st_arch_x86_64,
        .system_call_size = 2,
        .system_call = {0x0f, 0x05},
        .system_call_arguments = {5, 4, 1, 10}, /* rdi, rsi, rdx, r10 */
        .first_float = 17,
        .float_count = 16,
        .float_size = 16,
        .floats_in_core = 160,
        .signal_mask = UCONTEXT_HEAD + X86_64_SIGCONTEXT_SIZE,
        .signal_info = UCONTEXT_HEAD + X86_64_SIGCONTEXT_SIZE + 8,
        .signal_trap = UCONTEXT_HEAD + 152,
        .thread_pointer_slot = 21, /* fs_base */
        .thread_vector = 1,
        .minidump_machines = {MINIDUMP_AMD64, MINIDUMP_AMD64},
        .minidump_registers = 120,
        .minidump_floats = 256 + 160,
        .minidump_layout = &x86_64_context,
        .accesses = st_x86_64_accesses,
    },
    {
        .arch = &st_arch_i386,
        .system_call_size = 2,
        .system_call = {0xcd, 0x80},
        .system_call_arguments = {3, 1, 2, 6}, /* ebx, ecx, edx, esi */
        .minidump_machines = {MINIDUMP_X86, MINIDUMP_X86},
        .minidump_registers = 156,
        .minidump_layout = &i386_context,
    },
    {
        .arch = &st_arch_aarch64,
        .system_call_size = 4,
        .system_call = {0x01, 0, 0, 0xd4},
        .system_call_arguments = {0, 1, 2, 3},
        .first_float = 64,
        .float_count = 32,
        .float_size = 16,
        .signal_mask = SIGINFO_SIZE + UCONTEXT_HEAD,
        .thread_pointer_note = NT_ARM_TLS,
        .minidump_machines = {MINIDUMP_ARM64, MINIDUMP_ARM64_OLD},
        .minidump_registers = 8,
    },
    {
        .arch = &st_arch_arm,
        .system_call_size = 2,
        .system_call = {0, 0xdf}, /* in Thumb code */
        .system_call_arguments = {0, 1, 2, 3},
        .minidump_machines = {MINIDUMP_ARM, MINIDUMP_ARM},
        .minidump_registers = 4,
    },
    {
        .arch = &st_arch_riscv64,
        .system_call_size = 4,
        .system_call = {0x73, 0, 0, 0},
        .system_call_arguments = {10, 11, 12, 13},
        .first_float = 32,
        .float_count = 32,
        .float_size = 8,
        .signal_mask = SIGINFO_SIZE + UCONTEXT_HEAD,
        .thread_pointer_slot = 4, /* tp */
        .thread_vector = -2,
        .minidump_machines = {MINIDUMP_RISCV64, MINIDUMP_RISCV64},
        .minidump_registers = 8,
    },
};

const struct st_linux_abi *st_linux_abi_of(const struct st_arch *arch)
{
    static const struct st_linux_abi unknown;
    for (size_t i = 0; i < ST_COUNT(abis); i++) {
        if (abis[i].arch == arch) {
            return &abis[i];
        }
    }
    return &unknown;
}

const struct st_linux_abi *st_linux_abi_of_minidump(uint16_t machine)
{
    for (size_t i = 0; i < ST_COUNT(abis); i++) {
        if (abis[i].minidump_machines[0] == machine || abis[i].minidump_machines[1] == machine) {
            return &abis[i];
        }
    }
    return NULL;
}
