/* The symbols of one file as it states them, before labels get their reach and aliases a winner. */
#pragma once

#include "base/error.h"
#include "base/scan.h"
#include "base/vec.h"

enum st_listed_kind {
    ST_LISTED_CODE,
    ST_LISTED_DATA,
    ST_LISTED_BOUND,    /* it owns no bytes, and ends the label before it: _etext */
    ST_LISTED_CONSTANT, /* it can only be found by name */
    ST_LISTED_UNTOLD,   /* code or data; only while a list is being read */
};

struct st_listed_symbol {
    uint64_t start;
    uint64_t size;
    uint64_t limit;   /* how far it may reach if it has no size */
    const char *name; /* a text of base/text.h, mangled */
    uint8_t kind;
    uint8_t rank; /* among aliases, the highest names the code */
    bool is_label;
};

typedef ST_VEC(struct st_listed_symbol) st_listed_symbols;

struct st_arena;
struct st_elf;

/* Mapping symbols ($x, $d, $xrv32i...) and the assembler's local labels name nothing. */
ST_INLINE bool st_listed_is_marker(struct st_slice name)
{
    return name.length == 0 || st_slice_starts(name, "$x") || st_slice_starts(name, "$d") ||
           st_slice_starts(name, ".L");
}

/* The names by which linker scripts mark the end of the code. */
ST_INLINE bool st_listed_is_bound(struct st_slice name)
{
    while (st_slice_starts(name, "_")) {
        st_scan_drop(&name, 1);
    }
    return st_slice_equal(name, st_slice_of("etext")) ||
           st_slice_equal(name, st_slice_of("text_end"));
}

ST_INLINE uint8_t st_listed_rank(bool is_typed, bool is_local, bool is_weak)
{
    return (uint8_t)(3 * is_typed + (is_local ? 0 : 1 + !is_weak));
}

/* Both append to `out`, with names in the arena. `separate` is the debug file, or NULL. */
bool st_listed_from_elf(struct st_elf *elf, struct st_elf *separate, struct st_arena *arena,
                        st_listed_symbols *out, struct st_error *err);

/* It sets *xlen if the width of the addresses tells. */
bool st_listed_from_list(const char *path, const struct st_warner *warner, struct st_arena *arena,
                         st_listed_symbols *out, unsigned *xlen, struct st_error *err);
