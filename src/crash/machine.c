#include "crash/machine.h"

#define LONGEST_X86_CALL 7 /* without prefixes: opcode, ModRM, SIB and a displacement */

uint64_t st_address_in_call(const struct st_module *module, uint64_t elf_addr)
{
    switch (module->elf ? module->elf->machine : EM_NONE) {
    case EM_AARCH64:
        return elf_addr - 4;
    case EM_ARM:
        return (elf_addr & ~(uint64_t)1) - 2; /* the low bit marks Thumb code */
    case EM_RISCV:
        return elf_addr - 2; /* a compressed call is this short */
    default:
        return elf_addr - 1;
    }
}

/* A debug file's segments hold no bytes, or not those of the code. */
static bool read_code(const struct st_elf *elf, uint64_t elf_addr, uint8_t *code, size_t size)
{
    for (size_t i = 0; elf && elf->type != ET_REL && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if ((section->flags & SHF_EXECINSTR) && section->type == SHT_PROGBITS &&
            st_fits(elf_addr - section->elf_addr, size, section->size)) {
            struct st_error ignored;
            uint64_t file_offset = section->file_offset + (elf_addr - section->elf_addr);
            return st_file_read(elf->file, file_offset, code, size, &ignored);
        }
    }
    return false;
}

/* The other machines return through the vDSO. */
bool st_is_signal_return(const struct st_module *module, uint64_t elf_addr)
{
    /* mov $15, %rax; syscall */
    static const uint8_t rt_sigreturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    uint8_t code[sizeof rt_sigreturn];
    return module->elf && module->elf->machine == EM_X86_64 &&
           read_code(module->elf, elf_addr, code, sizeof code) &&
           memcmp(code, rt_sigreturn, sizeof code) == 0;
}

/* E8 with a 32-bit distance, or FF /2 in any of its lengths. */
static bool ends_in_x86_call(const uint8_t *end)
{
    bool found = end[-5] == 0xe8;
    for (int length = 2; length <= LONGEST_X86_CALL; length++) {
        found |= end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10;
    }
    return found;
}

/* BL, or BLR with or without pointer authentication. */
static bool is_aarch64_call(uint32_t word)
{
    return word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000;
}

/* JAL or JALR that links; C.JALR; or RV32's C.JAL. */
static bool ends_in_riscv_call(uint32_t word)
{
    uint32_t half = word >> 16;
    return ((word & 0x77) == 0x67 && (word & 0xf80)) || (half & 0xf07f) == 0x9002 ||
           (half & 0xe003) == 0x2001;
}

bool st_may_follow_call(const struct st_module *module, uint64_t elf_addr)
{
    uint8_t code[LONGEST_X86_CALL];
    if (!read_code(module->elf, elf_addr - sizeof code, code, sizeof code)) {
        return true;
    }

    uint32_t word = st_load32(code + sizeof code - 4, false);
    switch (module->elf->machine) {
    case EM_X86_64:
    case EM_386:
        return ends_in_x86_call(code + sizeof code);
    case EM_AARCH64:
        return is_aarch64_call(word);
    case EM_RISCV:
        return ends_in_riscv_call(word);
    default:
        return true;
    }
}
