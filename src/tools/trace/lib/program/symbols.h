/*
 * A module's symbols as a trace needs them: at its addresses, with demangled names, and at stable
 * places in memory, so that a pointer identifies a function. The module's tables do the searching.
 */
#pragma once

#include "module/module.h"
#include "tools/trace/lib/program/program.h"

#define ST_TRACE_PAGE 4096

struct st_trace_symbols {
    struct st_module *module;
    uint64_t bias;
    const struct st_symbol_table *tables[ST_SPACES];
    struct st_trace_symbol *symbols[ST_SPACES]; /* in the order of each table's */
    uint64_t code_end;                          /* ELF addresses; 0 if there is no such symbol */
    uint64_t data_end;
    bool is_one_page; /* only that at `page` counts, which is a trace's address */
    uint64_t page;
};

ST_INLINE bool st_trace_symbols_reach(const struct st_trace_symbols *all, uint64_t address)
{
    return !all->is_one_page || address - all->page < ST_TRACE_PAGE;
}

/* All that it makes lives in the module's arena. False when memory is out. */
bool st_trace_symbols_init(struct st_trace_symbols *all, struct st_module *module);

/* `bias` is a trace's address less the ELF address. */
void st_trace_symbols_move(struct st_trace_symbols *all, uint64_t bias);

/* The function or the variable that holds an address, and the symbol of a name; or NULL. */
const struct st_trace_symbol *st_trace_symbols_at(const struct st_trace_symbols *all, bool is_code,
                                                  uint64_t address);
const struct st_trace_symbol *st_trace_symbols_named(const struct st_trace_symbols *all,
                                                     const char *name);

/* Whether it is a name by which linker scripts mark the end of the code, such as _etext. */
bool st_marks_end_of_code(struct st_slice name);

/*
 * A list from nm, readelf or objdump as a module that has only symbols. It sets *xlen if the width
 * of the addresses tells.
 */
struct st_module *st_symbol_list_open(const char *path, const struct st_settings *settings,
                                      unsigned *xlen, struct st_error *err);
