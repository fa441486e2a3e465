/* Walking page tables: Sv32, Sv39, Sv48 and Sv57 (privileged specification, chapter 12). */
#pragma once

#include "arch/system.h"

#define ST_RV_PAGE_SHIFT 12
#define ST_RV_PAGE ((uint64_t)1 << ST_RV_PAGE_SHIFT)

/* Bits of an entry. */
enum {
    ST_RV_PAGE_VALID = 1 << 0,
    ST_RV_PAGE_READ = 1 << 1,
    ST_RV_PAGE_WRITE = 1 << 2,
    ST_RV_PAGE_EXECUTE = 1 << 3,
    ST_RV_PAGE_USER = 1 << 4,
};

/* False if the mode is none of those above. */
bool st_rv_tables_of(uint64_t satp, unsigned xlen, struct st_page_tables *tables);

/* False if the address is not mapped, or an entry cannot be read. */
bool st_rv_translate(struct st_page_tables tables, uint64_t runtime_addr, st_physical_reader *read,
                     void *context, struct st_translation *translation);

/* See st_system_arch.list_user_code. On RV64 it leaves out the upper half, which kernels take. */
bool st_rv_list_user_code(struct st_page_tables tables, struct st_code_listing *listing);
