#include "arch/thread.h"

#include <elf.h>

#define PC ST_SLOT_PC
#define OTHER ST_SLOT_OTHER
#define ONE_TO_THIRTY                                                                              \
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, \
        27, 28, 29, 30

const struct st_register_layout *st_status_layout(uint16_t machine)
{
    /* struct user_regs_struct, as far as its last general register */
    static const struct st_register_layout x86_64 = {
        20, {15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, OTHER, PC, OTHER, OTHER, 7}};
    static const struct st_register_layout aarch64 = {33, {0, ONE_TO_THIRTY, 31, PC}};
    static const struct st_register_layout riscv = {32, {PC, ONE_TO_THIRTY, 31}};

    switch (machine) {
    case EM_X86_64:
        return &x86_64;
    case EM_AARCH64:
        return &aarch64;
    case EM_RISCV:
        return &riscv;
    default:
        return NULL;
    }
}

bool st_registers_read(struct st_registers *registers, const struct st_register_layout *layout,
                       struct st_cursor *in)
{
    registers->known = 0;
    for (size_t i = 0; i < layout->count; i++) {
        uint64_t value = st_read_u64(in);
        if (layout->slots[i] == PC) {
            registers->pc = value;
        } else if (layout->slots[i] != OTHER) {
            st_register_set(registers, layout->slots[i], value);
        }
    }
    return !in->failed;
}
