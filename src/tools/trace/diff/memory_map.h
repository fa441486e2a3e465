/*
 * Private to trace/diff: which addresses are RAM, whose content only the hart changes.
 *
 * A log does not say. But code, ELF segments and stacks are in RAM, and platforms keep their
 * devices well away from it.
 */
#pragma once

#include "base/map.h"
#include "tools/trace/diff/compare.h"

#define ST_RAM_GRAIN (64 * ST_KIB)
#define ST_HTIF_WORD 8

struct st_memory_map {
    const struct st_diff_options *options;
    uint64_t fromhost; /* 0 if there is none */

    /* The rest is private. */
    struct st_map lowest; /* by region: the first grain that is RAM, plus 1 */
    uint64_t recent[2];
};

void st_memory_map_add_ram(struct st_memory_map *map, uint64_t address);

/* The same, but quick for what has just been added as that `kind`: 0 for code, 1 for stacks. */
ST_INLINE void st_memory_map_note(struct st_memory_map *map, unsigned kind, uint64_t address)
{
    if (ST_UNLIKELY(map->recent[kind] != address / ST_RAM_GRAIN + 1)) {
        map->recent[kind] = address / ST_RAM_GRAIN + 1;
        st_memory_map_add_ram(map, address);
    }
}

bool st_memory_map_is_ram(const struct st_memory_map *map, uint64_t address);

/* Whether it is in a range of the options, or in tohost or fromhost. */
bool st_memory_map_is_device(const struct st_memory_map *map, uint64_t address);
