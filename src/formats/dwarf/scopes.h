/* The search of a unit's DIEs for functions and inlined calls (DWARF 5, 3.3). */
#pragma once

#include "formats/dwarf/line_header.h"
#include "formats/dwarf/ranges.h"
#include "table/reader.h"

/* Deeper inlining than this is taken for damage. */
#define ST_MAX_SCOPE_DEPTH 4096

/* A DIE whose children are being read. */
struct st_open_scope {
    size_t depth;    /* of its children */
    uint32_t number; /* in the builder; 0 if it has no live code */
    uint8_t context;
    bool is_empty; /* it has no code of its own */
};

/* Working memory that one thread uses for unit after unit. A zeroed one is ready. */
struct st_scope_search {
    ST_VEC(struct st_open_scope) open;
    st_address_ranges ranges;
};

struct st_scope_job {
    const struct st_unit *unit;
    const struct st_cu_job *job;
    const struct st_module_code *code;
    struct st_line_header *files;

    /*
     * Nearly all DIEs describe types, and jumping over them is most of our speed. A compiler
     * may put code inside one, though, so a caller that finds lines without a scope searches again.
     */
    bool thorough;
};

/*
 * Replaces the builder's scopes and ranges. Each scope's ST_SCOPE_FUNCTION is left as the
 * st_die_ref of the DIE that names it, for formats/dwarf/names.h.
 */
bool st_scopes_search(struct st_scope_search *search, const struct st_scope_job *job,
                      struct st_error *err);
void st_scope_search_free(struct st_scope_search *search);
