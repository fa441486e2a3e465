/*
 * Where the kernel has put a file. KASLR shifts vmlinux as a whole, and each section of a module
 * goes to a place of its own. Both follow from the symbols that kallsyms and the file share, and
 * a file whose symbols lie otherwise is another build.
 */
#pragma once

#include "module/module.h"
#include "table/named_ranges.h"

struct st_load_bias {
    uint64_t runtime_addr;
    uint64_t size;
    uint64_t elf_addr;
};

typedef ST_VEC(struct st_load_bias) st_placements;

/* Places a file by the kallsyms symbols of its code. It fails with ESTALE for another build. */
bool st_place_in_kernel(struct st_module *module, const st_named_ranges *symbols,
                        st_placements *out, struct st_error *err);

ST_INLINE bool st_placed_elf_addr(const st_placements *placements, uint64_t runtime_addr,
                                  uint64_t *elf_addr)
{
    ST_VEC_EACH (placement, placements) {
        if (runtime_addr - placement->runtime_addr < placement->size) {
            *elf_addr = runtime_addr - placement->runtime_addr + placement->elf_addr;
            return true;
        }
    }
    return false;
}
