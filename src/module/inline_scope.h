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
    const struct st_cu_table *cu_table; /* NULL where only symbols are resolved */
    bool out_of_memory;
    bool saw_damage;
};

const struct st_inline_scope *st_resolve_scope(struct st_resolver *resolver, uint32_t scope);
const struct st_text *st_resolve_path(struct st_resolver *resolver, uint32_t file);

struct st_named_symbol {
    const struct st_symbol *symbol; /* NULL if there is none */
    const char *name;               /* as a result holds it */
};

/* The symbol at an offset. Among aliases it is the one most like `scope`'s outermost function. */
struct st_named_symbol st_resolve_symbol(struct st_resolver *resolver, enum st_space space,
                                         uint32_t offset, uint32_t scope);

/* The first local alias of a code symbol, or else itself. GNU's tools take the first in the file.
 */
struct st_named_symbol st_resolve_local_alias(struct st_resolver *resolver,
                                              const struct st_symbol *symbol);

/* The source file that the symbol table gives for a symbol. */
const struct st_text *st_resolve_symbol_source(struct st_resolver *resolver, enum st_space space,
                                               const struct st_symbol *symbol);
