/*
 * Private to unwind/: a kind of table from which a module's rules come. To add one, define a
 * `struct st_rule_source` and give it a row in table.c.
 */
#pragma once

#include "module/module.h"
#include "unwind/row.h"

enum st_row_status {
    ST_ROW_FOUND,
    ST_ROW_NONE,
    ST_ROW_DAMAGED,
};

/* Passes an allocation on. A failed one counts in st_memory_failures, for the walk's caller. */
ST_INLINE void *st_allocated(void *memory)
{
    if (ST_UNLIKELY(!memory)) {
        st_note_memory_failure();
    }
    return memory;
}

/* A table has entries, each for a run of code. Any thread may call these functions. */
struct st_rule_source {
    /* Opens a module's table, in its arena. *count is 0 if there is none. */
    const void *(*open)(struct st_module *module, uint32_t *count);

    /* Finds the last entry that starts at or below an address. */
    bool (*find)(const void *table, uint64_t elf_addr, uint32_t *number);

    /* Fills *row with that entry's rules, for a run of code that has this address. */
    enum st_row_status (*compile)(const void *table, uint32_t number, uint64_t elf_addr,
                                  struct st_row *row);

    bool is_for_symbol_files; /* the modules that are not ELF, and no others */
};

extern const struct st_rule_source st_eh_frame_source;
extern const struct st_rule_source st_debug_frame_source;
extern const struct st_rule_source st_exidx_source;
extern const struct st_rule_source st_breakpad_source;

/* The content of a section of `elf`, or NULL if that is absent or empty, or after a warning. */
struct st_lazy_section *st_rule_section(struct st_module *module, struct st_elf *elf,
                                        const struct st_elf_section *section);

/* The bytes that are loaded from an address to the end of its segment, or NULL. */
struct st_lazy_section *st_rule_segment(struct st_elf *elf, uint64_t elf_addr);
