/*
 * The symbol that LLVM names code after: of those in the program's own table, the last.
 *
 * A result has the alias that is most like the function in the debug data. That one stays where a
 * linker may have folded different functions, since LLVM's could then be another function's name.
 * LLVM reads no symbols from a separate debug file, so in a stripped program only the exports
 * count.
 */
#pragma once

#include "formats/elf/symbols.h"
#include "module/module.h"

/* All of it is private. */
struct st_aliases {
    struct st_module *module;
    bool has_only_exports; /* in the program itself, while its results have more */
    pthread_mutex_t lock;
    atomic_bool is_listed;
    atomic_uint probes;
    struct st_elf_symbols symbols;
    struct st_map by_start; /* to indexes in `symbols` */
    st_text_slot *names;    /* per symbol; NULL until it is first asked for */
};

/* The module must outlive them. */
void st_aliases_init(struct st_aliases *aliases, struct st_module *module);
void st_aliases_free(struct st_aliases *aliases);

/*
 * That name for a result that has a symbol; or NULL where LLVM has no
 * symbol and takes the debug data's name. Any thread may call it.
 */
const struct st_text *st_last_alias(struct st_aliases *aliases,
                                    const struct symtrail_result *result);
