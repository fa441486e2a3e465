#include "arch/arch.h"

#include "formats/elf/elf.h"

const struct st_arch *st_arch_of(uint16_t machine)
{
    static const struct st_arch *const known[] = {&st_arch_x86_64, &st_arch_aarch64,
                                                  &st_arch_riscv64};
    for (size_t i = 0; i < ST_COUNT(known); i++) {
        if (known[i]->machine == machine) {
            return known[i];
        }
    }
    return NULL;
}

const struct st_arch *st_arch_of_elf(const struct st_elf *elf)
{
    if (elf->big_endian) {
        return NULL;
    }
    if (elf->is_64) {
        return st_arch_of(elf->machine);
    }
    return elf->machine == EM_RISCV ? &st_arch_riscv32 : NULL;
}
