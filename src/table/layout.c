#include "table/layout.h"

#include "base/sort.h"

bool st_regions_add(st_regions *regions, uint64_t elf_addr, uint64_t size)
{
    size = st_min(st_min(size, UINT32_MAX), UINT64_MAX - elf_addr);
    return size == 0 || st_vec_push(regions, (struct st_region){elf_addr, (uint32_t)size, 0});
}

static void sort_regions(struct st_region *regions, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (regions[i - 1].elf_addr > regions[i].elf_addr) {
            st_sort_by_u64(regions, count, sizeof *regions, offsetof(struct st_region, elf_addr));
            return;
        }
    }
}

bool st_layout_make(struct st_layout *layout, struct st_region *regions, size_t count)
{
    sort_regions(regions, count);
    *layout = (struct st_layout){.regions = regions};

    bool whole = true;
    uint64_t covered_to = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = st_max(regions[i].elf_addr, covered_to);
        uint64_t end = regions[i].elf_addr + regions[i].size;
        uint64_t size = end > start ? st_min(end - start, ST_LAYOUT_LIMIT - layout->size) : 0;
        whole &= start + size >= end;
        if (size == 0) {
            continue;
        }

        struct st_region region = {start, (uint32_t)size, layout->size};
        regions[layout->count++] = region;
        layout->size += region.size;
        covered_to = start + size;
        if (region.size > layout->largest.size) {
            layout->largest = region;
        }
    }
    return whole;
}

struct st_span st_layout_span(const struct st_layout *layout, uint64_t elf_addr)
{
    const struct st_region *regions = layout->regions;
    if (layout->count == 0) {
        return (struct st_span){.last = UINT64_MAX};
    }
    if (elf_addr < regions[0].elf_addr) {
        return (struct st_span){.last = regions[0].elf_addr - 1};
    }

    const struct st_region *region = regions;
    for (size_t left = layout->count; left > 1; left -= left / 2) {
        region += region[left / 2].elf_addr <= elf_addr ? left / 2 : 0;
    }

    /* A region's span includes its end, where so many ranges end. */
    uint64_t end = region->elf_addr + region->size;
    if (elf_addr <= end) {
        return (struct st_span){region->elf_addr, region->size, region->offset, UINT32_MAX};
    }
    uint64_t gap_last = region + 1 < regions + layout->count ? region[1].elf_addr - 1 : UINT64_MAX;
    return (struct st_span){end + 1, gap_last - end - 1, region->offset + region->size, 0};
}

const struct st_region *st_layout_region_of_offset(const struct st_layout *layout, uint32_t offset)
{
    const struct st_region *region = layout->regions;
    for (size_t left = layout->count; left > 1; left -= left / 2) {
        region += region[left / 2].offset <= offset ? left / 2 : 0;
    }
    return region;
}
