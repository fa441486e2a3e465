/*
 * A module's unwind rules, compiled on first use and kept in its arena.
 *
 * Rows are compiled one at a time, so memory follows the code that was seen. A small cache keyed by
 * address stands before the search. Rows never change and know their own range, so an entry of the
 * cache is one pointer, and threads share it without a lock. Any thread may call these functions.
 */
#pragma once

#include "unwind/source.h"

#define ST_ROW_CACHE_BITS 12
#define ST_MAX_RULE_SOURCES 4

struct st_unwind_table {
    _Atomic(const struct st_opened_source *) sources[ST_MAX_RULE_SOURCES];
    bool has_code;               /* a file that holds only debug data has none */
    const struct st_pclntab *go; /* or NULL */
    _Atomic(const struct st_row *) cache[1 << ST_ROW_CACHE_BITS];

    /* Lists of the rows that are for one address: Go's, and those derived from code. */
    _Atomic(const struct st_row *) computed[1 << ST_ROW_CACHE_BITS];
};

ST_INLINE size_t st_row_hash(uint64_t elf_addr)
{
    return (uint32_t)elf_addr * 0x9e3779b1U >> (32 - ST_ROW_CACHE_BITS);
}

enum st_row_status st_module_search_row(struct st_module *module, uint64_t elf_addr,
                                        const struct st_row **row);

/* Sets *row to the rules at an address, from Go's table or from a rule source; or to NULL. */
ST_INLINE enum st_row_status st_module_row(struct st_module *module, uint64_t elf_addr,
                                           const struct st_row **row)
{
    struct st_unwind_table *table =
        atomic_load_explicit(&module->unwind_table, memory_order_acquire);
    if (ST_LIKELY(table)) {
        *row = atomic_load_explicit(&table->cache[st_row_hash(elf_addr)], memory_order_acquire);
        if (ST_LIKELY(*row && st_row_covers(*row, elf_addr))) {
            return ST_ROW_FOUND;
        }
    }
    return st_module_search_row(module, elf_addr, row);
}

/* Whether the module's file has its code. */
bool st_module_has_code(struct st_module *module);

/* Below, a `pc` has its mode bit. */

/* Whether the code at `pc` is seen to have the frame that its function has at a call. */
bool st_module_has_frame_of_call(struct st_module *module, uint64_t pc);

/* The rules that the code in the module's file gives for a place that has no others, or NULL. */
const struct st_row *st_module_derived_row(struct st_module *module, uint64_t pc,
                                           uint64_t lookup_pc);

/* Copies bytes that the module's file gives the program: its code, or its constant data. */
bool st_module_read_loaded(struct st_module *module, uint64_t elf_addr, void *to, size_t size);
