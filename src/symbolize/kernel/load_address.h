/*
 * Where the kernel has put a file. KASLR shifts vmlinux as a whole, and each section of a module
 * goes to a place of its own. Both follow from the symbols that kallsyms and the file share, and
 * a file whose symbols lie otherwise is another build.
 */
#pragma once

#include "module/module.h"
#include "table/named_ranges.h"

struct st_kernel_region {
    uint64_t runtime_addr;
    uint64_t size;
    uint64_t elf_addr;
};

typedef ST_VEC(struct st_kernel_region) st_kernel_regions;

/* Places a file by the kallsyms symbols of its code. It fails with ESTALE for another build. */
bool st_find_kernel_regions(struct st_module *module, const st_named_ranges *symbols,
                            st_kernel_regions *out, struct st_error *err);

ST_INLINE bool st_kernel_elf_addr(const st_kernel_regions *regions, uint64_t runtime_addr,
                                  uint64_t *elf_addr)
{
    ST_VEC_EACH (region, regions) {
        if (runtime_addr - region->runtime_addr < region->size) {
            *elf_addr = runtime_addr - region->runtime_addr + region->elf_addr;
            return true;
        }
    }
    return false;
}
