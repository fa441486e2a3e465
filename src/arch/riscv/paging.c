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

#define RESERVED_BITS ((uint64_t)0x7f << 54)
#define USER_CODE (ST_RV_PAGE_USER | ST_RV_PAGE_EXECUTE)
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
                .is_executable = entry & ST_RV_PAGE_EXECUTE,
            };
            return is_napot || (target & mask) == 0;
        }
    }
    return false;
}

/* A run of addresses that one table or one entry covers. */
struct covered_range {
    uint64_t runtime_addr;
    uint64_t physical_addr;
    unsigned shift; /* the logarithm of its size */
};

static bool list_leaf(struct st_code_listing *listing, uint64_t entry, struct covered_range range)
{
    uint64_t size = (uint64_t)1 << range.shift;
    if (entry & NAPOT) {
        range.physical_addr =
            (range.physical_addr & ~NAPOT_MASK) | (range.runtime_addr & NAPOT_MASK);
    }
    if (range.physical_addr % size) {
        return false;
    }

    bool is_code = (entry & USER_CODE) == USER_CODE;
    for (uint64_t at = 0; is_code && at < size && listing->pages_left > 0; at += ST_RV_PAGE) {
        listing->pages_left--;
        listing->add_page(listing->context, range.runtime_addr + at, range.physical_addr + at);
    }
    return true;
}

static bool list_table(struct st_code_listing *listing, size_t entry_size,
                       struct covered_range table, size_t count)
{
    size_t entries = ST_RV_PAGE / entry_size;
    unsigned shift = table.shift - (unsigned)__builtin_ctzll(entries);
    for (size_t i = 0; i < count; i++) {
        uint8_t bytes[sizeof(uint64_t)] = {0};
        if (!listing->read(listing->read_context, table.physical_addr + i * entry_size, bytes,
                           entry_size)) {
            return false;
        }
        uint64_t entry = st_load64(bytes, false);
        if (!(entry & ST_RV_PAGE_VALID)) {
            continue;
        }

        struct covered_range range = {
            .runtime_addr = table.runtime_addr + ((uint64_t)i << shift),
            .physical_addr = (entry >> PAGE_NUMBER_SHIFT & PAGE_NUMBER_MASK) * ST_RV_PAGE,
            .shift = shift,
        };
        bool is_sound = !(entry & RESERVED_BITS);
        if (is_sound && (entry & ANY_ACCESS)) {
            is_sound = list_leaf(listing, entry, range);
        } else if (is_sound && shift > ST_RV_PAGE_SHIFT && listing->tables_left > 0) {
            listing->tables_left--;
            is_sound = list_table(listing, entry_size, range, entries);
        }
        if (!is_sound) {
            return false;
        }
    }
    return true;
}

bool st_rv_list_user_code(struct st_page_tables tables, struct st_code_listing *listing)
{
    bool is_sv32 = tables.levels == SV32_LEVELS;
    size_t entry_size = is_sv32 ? 4 : 8;
    struct covered_range all = {
        .physical_addr = tables.root,
        .shift = is_sv32 ? 32 : ST_RV_PAGE_SHIFT + 9U * tables.levels,
    };
    return tables.levels &&
           list_table(listing, entry_size, all, ST_RV_PAGE / entry_size / (is_sv32 ? 1 : 2));
}
