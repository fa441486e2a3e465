#include "arch/arch.h"

#include <elf.h>

/* The machines that we only symbolize need no folder. */
static const struct st_arch ppc = {.name = "ppc", .machine = EM_PPC, .word_size = 4};
static const struct st_arch ppc64 = {
    .name = "ppc64", .machine = EM_PPC64, .word_size = 8, .has_function_descriptors = true};
static const struct st_arch s390 = {.name = "s390", .machine = EM_S390, .word_size = 8};
static const struct st_arch mips = {
    .name = "mips", .machine = EM_MIPS, .word_size = 4, .mode_bit = 1};
static const struct st_arch other = {.name = "other", .machine = EM_NONE, .word_size = 8};

static const struct st_arch *const machines[] = {
    &st_arch_x86_64,  &st_arch_i386, &st_arch_aarch64, &st_arch_arm, &st_arch_riscv64,
    &st_arch_riscv32, &ppc,          &ppc64,           &s390,        &mips,
};

const struct st_core_layout st_core_layout_64 = {
    .status_signal = 12,
    .status_tid = 32,
    .status_registers = 112,
    .process_pid = 24,
    .process_name = 40,
    .signal_code = 8,
    .signal_fields = 16,
};

const struct st_core_layout st_core_layout_32 = {
    .status_signal = 12,
    .status_tid = 24,
    .status_registers = 72,
    .process_pid = 12,
    .process_name = 28,
    .signal_code = 8,
    .signal_fields = 12,
};

const struct st_arch *st_arch_find(uint16_t machine, unsigned word_size)
{
    const struct st_arch *found = &other;
    for (size_t i = 0; i < ST_COUNT(machines); i++) {
        if (machines[i]->machine == machine &&
            (found == &other || machines[i]->word_size == word_size)) {
            found = machines[i];
        }
    }
    return found;
}

const struct st_arch *st_arch_of_library_addr(uint64_t runtime_addr)
{
    return runtime_addr >> 44 == 7 ? &st_arch_x86_64 : &other;
}

const struct st_trampoline *st_arch_trampoline(const struct st_arch *arch, const uint8_t *code,
                                               size_t size)
{
    for (size_t i = 0; i < arch->trampoline_count; i++) {
        const struct st_trampoline *known = &arch->trampolines[i];
        if (known->size <= size && memcmp(code, known->code, known->size) == 0) {
            return known;
        }
    }
    return NULL;
}

const struct st_arch *st_host_arch(void)
{
#if defined(__x86_64__)
    return &st_arch_x86_64;
#elif defined(__aarch64__)
    return &st_arch_aarch64;
#elif defined(__riscv) && __riscv_xlen == 64
    return &st_arch_riscv64;
#else
    return NULL;
#endif
}
