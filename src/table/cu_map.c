#include "table/cu_map.h"

#include "base/sort.h"
#include "table/flatten.h"

bool st_listing_claim(struct st_listing *listing, const struct st_module_code *code, uint64_t key,
                      uint64_t elf_addr, uint64_t elf_end)
{
    struct st_claim claim = {.key = key};
    if (elf_end <= elf_addr || !st_layout_find(&code->layout, elf_addr, &claim.start)) {
        return true;
    }
    st_layout_find(&code->layout, elf_end, &claim.end); /* outside the code, it clamps */
    return st_vec_push(&listing->claims, claim);
}

void st_listing_free(struct st_listing *listing)
{
    st_vec_free(&listing->keys);
    st_vec_free(&listing->claims);
}

/*
 * Of the claims on address 0, at most one is real. It is the one with the size of the function
 * there, or else the longest that leaves all other claims alone.
 */
static uint32_t settle_address_zero(struct st_listing *listing, const struct st_module_code *code)
{
    if (code->layout.count == 0 || code->layout.regions[0].elf_addr != 0) {
        return 0;
    }

    uint32_t room = UINT32_MAX;
    ST_VEC_EACH (claim, &listing->claims) {
        room = claim->start > 0 && claim->start < room ? claim->start : room;
    }

    struct st_claim best = {0};
    size_t kept = 0;
    ST_VEC_EACH (claim, &listing->claims) {
        bool settled = best.end > 0 && best.end == code->zero_size;
        bool is_longer =
            claim->end > best.end && claim->end <= room && claim->end > code->zero_size;
        if (claim->start > 0) {
            listing->claims.items[kept++] = *claim;
        } else if (!settled && (claim->end == code->zero_size || is_longer)) {
            best = *claim;
        }
    }
    if (best.end > 0) {
        listing->claims.items[kept++] = best;
    }
    listing->claims.count = kept;
    return best.end;
}

/* Gives each claim the value unit_count - unit, since the greatest value wins. */
static bool rank_claims(const struct st_listing *listing, st_ranges *ranges)
{
    const st_u64s *keys = &listing->keys;
    if (!st_vec_resize(ranges, listing->claims.count)) {
        return false;
    }

    size_t unit = 0;
    for (size_t i = 0; i < listing->claims.count; i++) {
        const struct st_claim *claim = &listing->claims.items[i];
        if (keys->items[unit] != claim->key) {
            unit = st_count_at_most(keys->items, keys->count, claim->key) - 1;
        }
        ranges->items[i] =
            (struct st_range){claim->start, claim->end, (uint32_t)(keys->count - unit)};
    }
    return true;
}

/* Fills the pieces and groups their extents by unit. `sizes` is zeroed room for each unit's size.
 */
static bool assign_pieces(struct st_cu_map *cu_map, const struct st_flat *flat, uint32_t code_size,
                          uint32_t *sizes, struct st_arena *arena)
{
    size_t count = flat->starts.count;
    struct st_piece *pieces = st_arena_new(arena, struct st_piece, count);
    struct st_extent *extents = st_arena_new(arena, struct st_extent, count);
    uint32_t *first = st_arena_new(arena, uint32_t, cu_map->unit_count + 3);
    if (!pieces || !extents || !first) {
        return false;
    }

    /* A counting sort; first[unit + 1] moves from the unit's first place to the next unit's. */
    for (size_t i = 0; i < count; i++) {
        pieces[i].unit = cu_map->unit_count - flat->values.items[i];
        first[pieces[i].unit + 2]++;
    }
    for (size_t unit = 0; unit <= cu_map->unit_count; unit++) {
        first[unit + 2] += first[unit + 1];
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t unit = pieces[i].unit;
        uint32_t start = flat->starts.items[i];
        uint32_t end = (uint32_t)st_min(flat->starts.items[i + 1], code_size);
        extents[first[unit + 1]++] = (struct st_extent){start, end};
        pieces[i].shift = start - sizes[unit];
        sizes[unit] += end - start;
    }

    cu_map->pieces = pieces;
    cu_map->extents = extents;
    cu_map->first_extent = first;
    return true;
}

bool st_cu_map_build(struct st_cu_map *cu_map, struct st_listing *listing,
                     const struct st_module_code *code, struct st_arena *arena)
{
    st_u64s *keys = &listing->keys;
    st_sort_unique(keys);
    *cu_map = (struct st_cu_map){
        .unit_count = (uint32_t)keys->count,
        .has_lost_units = listing->has_lost_units,
        .zero_end = settle_address_zero(listing, code),
    };

    ST_AUTO_FREE st_ranges ranges = {0};
    ST_CLEANUP(st_flat_free) struct st_flat flat = {0};
    uint32_t size = code->layout.size;
    ST_AUTO_FREE uint32_t *sizes = calloc(keys->count + 1, sizeof *sizes);
    bool ok =
        sizes && rank_claims(listing, &ranges) && st_flatten(&flat, &ranges, size) &&
        assign_pieces(cu_map, &flat, size, sizes, arena) &&
        st_address_index_build(&cu_map->address_index, flat.starts.items, flat.starts.count,
                               /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
                               size, arena) &&
        st_vec_push(keys, listing->end_key);
    if (ok) {
        cu_map->keys = st_arena_copy(arena, keys->items, keys->count * sizeof *keys->items);
    }
    return ok && cu_map->keys;
}

bool st_cu_map_unit_layout(const struct st_cu_map *cu_map, uint32_t unit,
                           const struct st_module_code *code, st_regions *regions,
                           struct st_layout *layout)
{
    regions->count = 0;
    for (uint32_t i = cu_map->first_extent[unit]; i < cu_map->first_extent[unit + 1]; i++) {
        /* Bytes that are next to each other in the code may be in different sections. */
        struct st_extent rest = cu_map->extents[i];
        while (rest.start < rest.end) {
            const struct st_region *section = st_layout_region_of_offset(&code->layout, rest.start);
            uint32_t size =
                (uint32_t)st_min(rest.end, section->offset + section->size) - rest.start;
            if (!st_regions_add(regions, section->elf_addr + (rest.start - section->offset),
                                size)) {
                return false;
            }
            rest.start += size;
        }
    }
    st_layout_make(layout, regions->items, regions->count);
    return true;
}
