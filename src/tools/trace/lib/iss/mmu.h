/* Private to lib/iss: a walk of the page tables, as mmu.c and stale.c share it. */
#pragma once

#include "tools/trace/lib/iss/internal.h"

#define ENTRY_GLOBAL (1U << 5)
#define ENTRY_ACCESSED (1U << 6)
#define ENTRY_DIRTY (1U << 7)
#define ENTRY_MARKS (ENTRY_ACCESSED | ENTRY_DIRTY)
#define ENTRY_RIGHTS (ST_RV_PAGE_READ | ST_RV_PAGE_WRITE | ST_RV_PAGE_EXECUTE)
#define ENTRY_RESERVED (UINT64_MAX << 54)

struct page_walk {
    uint64_t address;
    uint64_t physical;
    unsigned size;
    enum st_iss_use use;
    enum st_privilege privilege;
    bool is_peek;      /* it checks nothing and changes nothing */
    bool may_be_stale; /* the core may have another translation than the tables give */
};

/* Where the translations lead that the core may still hold. */
struct stale_outcomes {
    uint64_t physical[8]; /* each differs */
    unsigned count;
    bool may_fault;
    bool is_unknown; /* one may lead anywhere */
};

/* mmu.c */

/* Its `known` is 0 unless all is known but the A and D bits, which then read as clear. */
struct st_partial st_iss_read_entry(struct st_iss *iss, uint64_t physical);
bool st_entry_permits(uint64_t entry, const struct page_walk *walk, uint64_t status);

/* stale.c */

struct stale_outcomes st_iss_find_stale(struct st_iss *iss, const struct page_walk *walk);
void st_stale_add(struct stale_outcomes *outcomes, uint64_t physical);

/*
 * Of several pages, picks the one that holds what the core has read, or the last if none does.
 * False if nothing tells.
 */
bool st_iss_choose_page(struct st_iss *iss, struct page_walk *walk,
                        const struct stale_outcomes *outcomes);

ST_INLINE unsigned st_index_bits(const struct st_iss *iss)
{
    return iss->isa.xlen == 32 ? 10 : 9;
}

/* In the table at `base`, whose entries each cover 1 << `shift` bytes. */
ST_INLINE uint64_t st_entry_place(const struct st_iss *iss, uint64_t base, uint64_t address,
                                  unsigned shift)
{
    return base + (address >> shift) % (1U << st_index_bits(iss)) * (iss->isa.xlen / 8);
}

ST_INLINE bool st_entry_is_valid(uint64_t entry)
{
    bool is_write_only = (entry & (ST_RV_PAGE_READ | ST_RV_PAGE_WRITE)) == ST_RV_PAGE_WRITE;
    return entry & ST_RV_PAGE_VALID && !is_write_only;
}

ST_INLINE uint64_t st_entry_base(uint64_t entry)
{
    return ((entry & ~ENTRY_RESERVED) >> 10) * ST_RV_PAGE;
}

/* Where a leaf leads. With its top bit, Svnapot makes it cover 64 KiB. */
ST_INLINE uint64_t st_entry_target(uint64_t entry, uint64_t address, unsigned shift)
{
    uint64_t within = (((uint64_t)1 << shift) - 1) | (entry >> 63 ? 64 * ST_KIB - 1 : 0);
    return (st_entry_base(entry) & ~within) | (address & within);
}

ST_INLINE unsigned st_marks_for(enum st_iss_use use)
{
    return use == ST_USE_STORE ? ENTRY_MARKS : ENTRY_ACCESSED;
}
