/*
 * Private to trace/diff: which addresses are RAM, whose content only the hart changes.
 *
 * A log does not say. But code, ELF segments and stacks are in RAM, and platforms keep their
 * devices well away from it.
 */
#pragma once

#include "base/map.h"
#include "tools/trace/diff/compare.h"
#include "tools/trace/lib/iss/ram.h"

#define ST_RAM_GRAIN (64 * ST_KIB)
#define ST_HTIF_WORD 8

enum st_ram_sign {
    ST_CODE_RAM, /* or a segment */
    ST_STACK_RAM,
};

struct st_memory_map {
    const struct st_diff_options *options;
    uint64_t fromhost; /* 0 if there is none */

    /* The rest is private. */
    struct st_map lowest; /* by region: the first grain that is RAM, plus 1 */
    uint64_t recent[2];
};

void st_memory_map_add_ram(struct st_memory_map *map, enum st_ram_sign kind, uint64_t address);

/* The same, but quick for what has just been added as that `kind`. */
ST_INLINE void st_memory_map_note(struct st_memory_map *map, enum st_ram_sign kind,
                                  uint64_t address)
{
    if (ST_UNLIKELY(map->recent[kind] != address / ST_RAM_GRAIN + 1)) {
        map->recent[kind] = address / ST_RAM_GRAIN + 1;
        st_memory_map_add_ram(map, kind, address);
    }
}

bool st_memory_map_is_ram(const struct st_memory_map *map, uint64_t address);

/* A device has a few registers. A page that the hart writes, and of which it uses much, is RAM. */
bool st_is_filled_like_ram(const struct st_ram_page *page);

/* Whether it is in a range of the options, or in tohost or fromhost. */
bool st_memory_map_is_device(const struct st_memory_map *map, uint64_t address);
