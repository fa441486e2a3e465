#include "tools/trace/diff/memory_map.h"

#include "base/bytes.h"
#include "base/must.h"

/* By custom, main memory begins here. Below it lie small memories, between the devices. */
#define MAIN_MEMORY 0x80000000U
#define MAIN_REGION (512 * ST_MIB)
#define SMALL_REGION (16 * ST_MIB)

/* Just below 4 GiB, boot ROMs and closely coupled memories lie right beside devices. */
#define CROWDED_REGION 0xe0000000U

#define FEWEST_RAM_WORDS 64

static uint64_t region_of(uint64_t address)
{
    if (address - CROWDED_REGION < MAIN_REGION) {
        return address - address % ST_RAM_GRAIN;
    }
    return address - address % (address >= MAIN_MEMORY ? MAIN_REGION : SMALL_REGION);
}

void st_memory_map_add_ram(struct st_memory_map *map, enum st_ram_sign kind, uint64_t address)
{
    /* A stack is at the top, above the data. But near 0, devices may lie below all RAM. */
    uint64_t region = region_of(address);
    address = kind == ST_STACK_RAM && region ? region : address;
    if (!st_memory_map_is_ram(map, address)) {
        st_must(st_map_put(&map->lowest, region, address / ST_RAM_GRAIN + 1));
    }
}

bool st_is_filled_like_ram(const struct st_ram_page *page)
{
    if (!page->is_written) {
        return false;
    }
    unsigned count = 0;
    for (size_t at = 0; at < ST_RV_PAGE; at += sizeof(uint64_t)) {
        count += st_load64(page->known + at, false) == UINT64_MAX;
    }
    return count >= FEWEST_RAM_WORDS;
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
