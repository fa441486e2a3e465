#include "arch/riscv/paging.h"

#include "base/bytes.h"

#define SV32_LEVELS 2
#define SV39_MODE 8
#define SV57_MODE 10
#define PAGE_NUMBER_SHIFT 10 /* in an entry */
#define PAGE_NUMBER_MASK (((uint64_t)1 << 44) - 1)
#define SV32_PAGE_NUMBER_MASK (((uint64_t)1 << 22) - 1)

/* Svnapot: the entry is one of 16 that map 64 KiB together. */
#define NAPOT ((uint64_t)1 << 63)
#define NAPOT_MASK (64 * ST_KIB - 1)

#define ANY_ACCESS (ST_RV_PAGE_READ | ST_RV_PAGE_WRITE | ST_RV_PAGE_EXECUTE)

bool st_rv_tables_of(uint64_t satp, unsigned xlen, struct st_page_tables *tables)
{
    uint64_t mode = xlen == 32 ? satp >> 31 : satp >> 60;
    *tables = (struct st_page_tables){0};
    if (xlen == 32 && mode == 1) {
        *tables = (struct st_page_tables){(satp & SV32_PAGE_NUMBER_MASK) * ST_RV_PAGE, SV32_LEVELS};
    } else if (xlen == 64 && mode >= SV39_MODE && mode <= SV57_MODE) {
        *tables = (struct st_page_tables){(satp & PAGE_NUMBER_MASK) * ST_RV_PAGE,
                                          (uint8_t)(mode - SV39_MODE + 3)};
    }
    return mode == 0 || tables->levels;
}

static bool is_canonical(uint64_t runtime_addr, unsigned levels)
{
    if (levels == SV32_LEVELS) {
        return runtime_addr <= UINT32_MAX;
    }
    int64_t top = (int64_t)runtime_addr >> (ST_RV_PAGE_SHIFT + 9 * levels - 1);
    return top == 0 || top == -1;
}

bool st_rv_translate(struct st_page_tables tables, uint64_t runtime_addr, st_physical_reader *read,
                     void *context, struct st_translation *translation)
{
    if (tables.levels == 0) {
        *translation = (struct st_translation){.physical_addr = runtime_addr, .is_writable = true};
        return true;
    }
    if (!is_canonical(runtime_addr, tables.levels)) {
        return false;
    }

    size_t entry_size = tables.levels == SV32_LEVELS ? 4 : 8;
    unsigned index_bits = tables.levels == SV32_LEVELS ? 10 : 9;
    uint64_t target = tables.root;
    for (unsigned level = tables.levels; level-- > 0;) {
        unsigned shift = ST_RV_PAGE_SHIFT + level * index_bits;
        uint64_t index = runtime_addr >> shift & ((1U << index_bits) - 1);
        uint8_t bytes[sizeof(uint64_t)] = {0};
        if (!read(context, target + index * entry_size, bytes, entry_size)) {
            return false;
        }
        uint64_t entry = st_load64(bytes, false);
        target = (entry >> PAGE_NUMBER_SHIFT & PAGE_NUMBER_MASK) * ST_RV_PAGE;
        if (!(entry & ST_RV_PAGE_VALID) ||
            (entry & (ST_RV_PAGE_READ | ST_RV_PAGE_WRITE)) == ST_RV_PAGE_WRITE) {
            return false;
        }
        if (entry & ANY_ACCESS) {
            bool is_napot = level == 0 && (entry & NAPOT);
            uint64_t mask = is_napot ? NAPOT_MASK : ((uint64_t)1 << shift) - 1;
            *translation = (struct st_translation){
                .physical_addr = (target & ~mask) | (runtime_addr & mask),
                .is_user = entry & ST_RV_PAGE_USER,
                .is_writable = entry & ST_RV_PAGE_WRITE,
            };
            return is_napot || (target & mask) == 0;
        }
    }
    return false;
}
