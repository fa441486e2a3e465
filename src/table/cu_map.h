/* Which unit of debug data owns each byte of a module's code. */
#pragma once

#include "base/error.h"
#include "table/address_index.h"
#include "table/layout.h"

/* A module's executable bytes. */
struct st_module_code {
    struct st_layout layout;

    /*
     * Linkers move discarded code to address 0. Where real code is there too, the size of the
     * function symbol at 0, if it has one, tells the two apart.
     */
    uint32_t zero_size;
    bool zero_is_handmade; /* the symbol at 0 is a label or data, so no compiler's function is */

    /*
     * gold moves a discarded section there whole, so that its later functions can land on real
     * ones. For its files, this tells whether a symbol has just these offsets. For others, NULL.
     */
    bool (*has_function)(const struct st_module_code *code, uint32_t start, uint64_t size);
};

/* A unit's word that it describes some code. */
struct st_claim {
    uint64_t key;
    uint32_t start; /* code offsets */
    uint32_t end;
};

/* The units that a reader knows, each by a key such as its offset in the file. */
struct st_listing {
    st_u64s keys; /* in any order; units that claim nothing may be left out */
    uint64_t end_key;
    ST_VEC(struct st_claim) claims;
    bool has_lost_units; /* some are so damaged that their code is not known */
};

/* Adds a claim, unless it starts outside the code. False when memory is out. */
bool st_listing_claim(struct st_listing *listing, const struct st_module_code *code, uint64_t key,
                      uint64_t elf_addr, uint64_t elf_end);
void st_listing_free(struct st_listing *listing);

struct st_piece {
    uint32_t unit;  /* the CU map's unit_count where no unit owns the bytes */
    uint32_t shift; /* code offset less this, modulo 2^32, is the offset in the unit's layout */
};

struct st_extent {
    uint32_t start; /* code offsets */
    uint32_t end;
};

struct st_cu_map {
    struct st_address_index address_index; /* the pieces' starts, as code offsets */
    const struct st_piece *pieces;
    uint32_t unit_count;
    bool has_lost_units;
    uint32_t zero_end;               /* where the real code at address 0 ends; 0 if there is none */
    const uint64_t *keys;            /* ascending, per unit, and then the end key */
    const uint32_t *first_extent;    /* per unit, and one more */
    const struct st_extent *extents; /* by unit, then by start */
};

/* Where claims overlap, the lowest key wins: that is the copy of inline code that linkers keep. */
bool st_cu_map_build(struct st_cu_map *cu_map, struct st_listing *listing,
                     const struct st_module_code *code, struct st_arena *arena);

/* Makes the layout of what a unit owns. It points into `regions`. False when memory is out. */
bool st_cu_map_unit_layout(const struct st_cu_map *cu_map, uint32_t unit,
                           const struct st_module_code *code, st_regions *regions,
                           struct st_layout *layout);
