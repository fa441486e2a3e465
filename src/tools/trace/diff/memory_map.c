#include "tools/trace/diff/memory_map.h"

#include "base/must.h"

/* By custom, main memory begins here. Below it lie small memories, between the devices. */
#define MAIN_MEMORY 0x80000000U
#define MAIN_REGION (512 * ST_MIB)
#define SMALL_REGION (16 * ST_MIB)

static uint64_t region_of(uint64_t address)
{
    return address - address % (address >= MAIN_MEMORY ? MAIN_REGION : SMALL_REGION);
}

void st_memory_map_add_ram(struct st_memory_map *map, uint64_t address)
{
    if (!st_memory_map_is_ram(map, address)) {
        st_must(st_map_put(&map->lowest, region_of(address), address / ST_RAM_GRAIN + 1));
    }
}

bool st_memory_map_is_ram(const struct st_memory_map *map, uint64_t address)
{
    return st_map_get(&map->lowest, region_of(address)) - 1 <= address / ST_RAM_GRAIN;
}

bool st_memory_map_is_device(const struct st_memory_map *map, uint64_t address)
{
    return st_is_declared_device(map->options, address) ||
           (map->options->tohost && address - map->options->tohost < ST_HTIF_WORD) ||
           (map->fromhost && address - map->fromhost < ST_HTIF_WORD);
}
