/* Finding a module's symbols by name. */
#pragma once

#include "module/module.h"

struct st_found_symbol {
    uint64_t elf_addr;
    uint64_t size; /* 0 if the symbol has none */
    enum st_space space;
};

/*
 * Calls `visit` with each symbol of this name, code before data, until it returns false. A name
 * matches with or without its version. If none does, demangled names are tried, with or without
 * their parameters. Any thread may call it. False when memory is out.
 */
bool st_module_each_named(struct st_module *module, struct st_slice name,
                          bool (*visit)(const struct st_found_symbol *symbol, void *context),
                          void *context);

/* The same for code alone, where a name also matches with LLVM's ".llvm.N" after it. */
bool st_module_each_function_named(struct st_module *module, struct st_slice name,
                                   bool (*visit)(const struct st_found_symbol *symbol,
                                                 void *context),
                                   void *context);

/*
 * The ELF address that a linker would give this very name: a global symbol's before a local one's,
 * and that of the default version. False if there is none, or if several are equally good.
 */
bool st_module_link_name(struct st_module *module, enum st_space space, struct st_slice name,
                         uint64_t *elf_addr);

/* The first that st_module_each_named visits. It fails with ENOENT or ENOMEM. */
bool st_module_first_named(struct st_module *module, struct st_slice name,
                           struct st_found_symbol *out, struct st_error *err);
