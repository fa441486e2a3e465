/*
 * The name that LLVM gives to code that has several: the last one in the symbol table.
 *
 * A result has the alias that is most like the function in the debug data. That one stays where a
 * linker may have folded different functions, since LLVM's could then be another function's name.
 */
#pragma once

#include "symbolize/module.h"

/* All of it is private. */
struct st_aliases {
    struct st_module *module;
    pthread_mutex_t lock;
    atomic_bool is_listed;
    atomic_uint probes;
    struct st_map by_start;
};

/* The module must outlive them. */
void st_aliases_init(struct st_aliases *aliases, struct st_module *module);
void st_aliases_free(struct st_aliases *aliases);

/* That name for a result that has a symbol, as a text of base/text.h. Any thread may call it. */
const char *st_aliases_last(struct st_aliases *aliases, const struct symtrail_result *result);
