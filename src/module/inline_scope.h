/*
 * Resolving a table's numbers into the strings and frames of results, once each.
 *
 * A resolved scope holds its caller's frame, which links to the frame of the
 * caller's caller. So a lookup hands out a whole inline chain without walking it. Two threads may
 * resolve one thing at once; both results are equal, and either is kept.
 */
#pragma once

#include "module/module.h"

/* Its strings are as a result holds them, so that a lookup only copies them. */
struct st_inline_scope {
    const char *function;
    const char *symbol; /* it names the symbol_span bytes from symbol_start, a code offset */
    uint32_t symbol_start;
    uint32_t symbol_span : 30;
    uint32_t is_damaged : 1; /* a string of it or of a caller could not be read */
    uint32_t is_inlined : 1;
    struct symtrail_frame call; /* where it was inlined */
};

/* In an st_text_slot, NULL means "not yet resolved", and this means "there is none". */
#define ST_KNOWN_MISSING ((const struct st_text *)1)

ST_INLINE bool st_is_resolved(const struct st_text *cached)
{
    return (uintptr_t)cached > (uintptr_t)ST_KNOWN_MISSING;
}

/* What one lookup resolves with. Each function below returns NULL for "unknown" and on failure. */
struct st_resolver {
    struct st_module *module;
    const struct st_cu_table *cu_table;      /* NULL where only symbols are resolved */
    const struct st_module_symbols *few;     /* optional, from st_module_symbols_at: asked first */
    const struct st_module_symbols *symbols; /* private: where the last symbol was found */
    bool out_of_memory;
    bool saw_damage;
};

const struct st_inline_scope *st_resolve_scope(struct st_resolver *resolver, uint32_t scope);

/* The code offset at which the scope's outermost function is entered. */
uint32_t st_scope_function_entry(const struct st_table *table, uint32_t scope);

/* Starts loading the strings that resolving the scope will read. */
void st_prefetch_scope(const struct st_resolver *resolver, uint32_t scope);

const struct st_text *st_resolve_path(struct st_resolver *resolver, uint32_t file);

struct st_named_symbol {
    const struct st_symbol *symbol; /* NULL if there is none */
    const char *name;               /* as a result holds it */
};

/* The symbol at an offset. Among aliases it is the one most like `scope`'s outermost function. */
struct st_named_symbol st_resolve_symbol(struct st_resolver *resolver, enum st_space space,
                                         uint32_t offset, uint32_t scope);

/* These two take a symbol that the resolver has just found. */

/* Its first local alias, or else itself. GNU's tools take the first in the file. */
struct st_named_symbol st_resolve_local_alias(struct st_resolver *resolver,
                                              const struct st_symbol *symbol);

/* The source file that the symbol table gives for a symbol. */
const struct st_text *st_resolve_symbol_source(struct st_resolver *resolver,
                                               const struct st_symbol *symbol);
