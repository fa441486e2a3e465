/*
 * Scattered 64-bit addresses, laid end to end as dense 32-bit offsets.
 *
 * A module's code sections form one layout, and the parts of them that a unit owns form another.
 * All tables are keyed by such offsets, which halves them and makes their directories dense.
 */
#pragma once

#include "base/vec.h"

/* A layout holds at most this many bytes, which leaves the top values to sentinels. */
#define ST_LAYOUT_LIMIT (UINT32_MAX - 1)

struct st_region {
    uint64_t elf_addr;
    uint32_t size;
    uint32_t offset;
};

typedef ST_VEC(struct st_region) st_regions;

struct st_layout {
    struct st_region largest; /* nearly every address is in it */
    const struct st_region *regions;
    uint32_t count;
    uint32_t size;
};

/* Adds a region in any order; st_layout_make assigns its offset. False when memory is out. */
bool st_regions_add(st_regions *regions, uint64_t elf_addr, uint64_t size);

/*
 * Sorts the regions, trims overlaps, and makes a layout that points at them.
 * Returns false if it had to leave out bytes past ST_LAYOUT_LIMIT.
 */
bool st_layout_make(struct st_layout *layout, struct st_region *regions, size_t count);

/* A run of addresses over which st_layout_clamp is simple: one region, or one gap. */
struct st_span {
    uint64_t elf_addr;
    uint64_t last; /* the distance to its last address */
    uint32_t offset;
    uint32_t mask; /* all ones in a region, zero in a gap */
};

struct st_span st_layout_span(const struct st_layout *layout, uint64_t elf_addr);
const struct st_region *st_layout_region_of_offset(const struct st_layout *layout, uint32_t offset);

ST_INLINE bool st_layout_find(const struct st_layout *layout, uint64_t elf_addr, uint32_t *offset)
{
    uint64_t distance = elf_addr - layout->largest.elf_addr;
    if (ST_LIKELY(distance < layout->largest.size)) {
        *offset = layout->largest.offset + (uint32_t)distance;
        return true;
    }

    struct st_span span = st_layout_span(layout, elf_addr);
    distance = elf_addr - span.elf_addr;
    *offset = span.offset + ((uint32_t)distance & span.mask);
    return span.mask && distance < span.last;
}

/*
 * The number of the layout's bytes that lie below elf_addr. It never falls as the address grows,
 * so it turns a range of addresses into the range of those that the layout holds.
 * `recent` saves the search for nearby addresses; start it with st_layout_span.
 */
ST_INLINE uint32_t st_layout_clamp(const struct st_layout *layout, struct st_span *recent,
                                   uint64_t elf_addr)
{
    if (ST_UNLIKELY(elf_addr - recent->elf_addr > recent->last)) {
        *recent = st_layout_span(layout, elf_addr);
    }
    return recent->offset + ((uint32_t)(elf_addr - recent->elf_addr) & recent->mask);
}

/* The address of an offset that is below the layout's size. */
ST_INLINE uint64_t st_layout_address(const struct st_layout *layout, uint32_t offset)
{
    const struct st_region *region = st_layout_region_of_offset(layout, offset);
    return region->elf_addr + (offset - region->offset);
}
