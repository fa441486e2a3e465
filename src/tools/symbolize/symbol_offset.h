/* Places as kernels and debuggers write them: "drv_read+0x16/0x20 [drv]", or "main+0x16". */
#pragma once

#include "symbolize/source.h"

struct st_symbol_offset {
    struct st_slice name;
    uint64_t offset;
    uint64_t size; /* the distance to the next symbol; 0 if it is not given */
};

/* Whether the line is one such place and nothing else, but for a kernel's "?" and module. */
bool st_parse_symbol_offset(struct st_slice line, struct st_symbol_offset *place);

/*
 * Gives the address that the source takes for the place. `module` is that of a file's source, or
 * NULL. It fails unless exactly one symbol has the name and the size.
 */
bool st_find_symbol_offset(struct symtrail_source *source, struct st_module *module,
                           const struct st_symbol_offset *place, uint64_t *address,
                           struct st_error *err);
