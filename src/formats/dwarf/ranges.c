#include "formats/dwarf/ranges.h"

#include <inttypes.h>

#define LONGEST_ENTRY 32

struct range_list {
    const struct st_unit *unit;
    struct st_lazy_section *section;
    uint64_t offset;
    uint64_t base;
    st_address_ranges *out;
};

ST_INLINE bool add(st_address_ranges *out, uint64_t start, uint64_t end)
{
    return start >= end || st_vec_push(out, (struct st_address_range){start, end});
}

/* .debug_ranges: pairs of addresses (DWARF 4, 2.17.3). */
static bool read_pairs(struct range_list list, struct st_error *err)
{
    unsigned size = list.unit->encoding.address_size;
    uint64_t largest = UINT64_MAX >> (64 - 8 * size);
    struct st_cursor in = st_lazy_section_cursor(list.section, list.offset, LONGEST_ENTRY);
    for (;;) {
        st_lazy_section_refill(list.section, &in, LONGEST_ENTRY);
        list.out->entries_read++;
        uint64_t start = st_read_sized(&in, size);
        uint64_t end = st_read_sized(&in, size);
        if (in.failed || (start | end) == 0) {
            return !in.failed || st_lazy_section_fail(list.section, "range list", list.offset, err);
        }

        if (start == largest) {
            list.base = end;
        } else if (list.base < largest - 1 && /* lld's marks for discarded code */
                   !add(list.out, list.base + start, list.base + end)) {
            return st_fail_memory(err);
        }
    }
}

ST_INLINE uint64_t read_indexed(const struct st_unit *unit, struct st_cursor *in)
{
    uint64_t address = 0;
    if (!st_unit_indexed_address(unit, st_read_uleb(in), &address)) {
        st_cursor_fail(in);
    }
    return address;
}

/* Reads the addresses of an entry that is not an offset pair. False if its kind is unknown. */
ST_INLINE bool read_absolute(const struct st_unit *unit, struct st_cursor *in, uint8_t kind,
                             struct st_address_range *range)
{
    unsigned size = unit->encoding.address_size;
    range->start = kind < DW_RLE_offset_pair ? read_indexed(unit, in) : st_read_sized(in, size);
    switch (kind) {
    case DW_RLE_base_address:
    case DW_RLE_base_addressx:
        return true;
    case DW_RLE_startx_endx:
        range->end = read_indexed(unit, in);
        return true;
    case DW_RLE_start_end:
        range->end = st_read_sized(in, size);
        return true;
    case DW_RLE_startx_length:
    case DW_RLE_start_length:
        range->end = range->start + st_read_uleb(in);
        return true;
    default:
        return false;
    }
}

/* .debug_rnglists: entries of several kinds (DWARF 5, 2.17.3). */
static bool read_entries(struct range_list list, const struct st_layout *code, struct st_error *err)
{
    bool base_is_live = true;
    struct st_cursor in = st_lazy_section_cursor(list.section, list.offset, LONGEST_ENTRY);
    for (;;) {
        st_lazy_section_refill(list.section, &in, LONGEST_ENTRY);
        list.out->entries_read++;
        uint8_t kind = st_read_u8(&in);
        struct st_address_range range = {0};
        if (kind == DW_RLE_offset_pair) {
            range.start = list.base + st_read_uleb(&in);
            range.end = list.base + st_read_uleb(&in);
            range.end = base_is_live ? range.end : range.start;
        } else if (kind == DW_RLE_end_of_list) {
            return !in.failed || st_lazy_section_fail(list.section, "range list", list.offset, err);
        } else if (!read_absolute(list.unit, &in, kind, &range)) {
            return st_fail(err, "%s+0x%" PRIx64 ": unknown kind of range %u", list.section->name,
                           list.offset, kind);
        }

        if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx) {
            uint32_t unused;
            list.base = range.start;
            base_is_live = st_layout_find(code, list.base, &unused);
        } else if (!add(list.out, range.start, range.end)) {
            return st_fail_memory(err);
        }
    }
}

static bool read_list(const struct st_unit *unit, const struct st_value *value,
                      const struct st_layout *code, st_address_ranges *out, struct st_error *err)
{
    const struct st_unit *linked = unit->skeleton ? unit->skeleton : unit;
    struct range_list list = {
        .unit = unit, .offset = value->number, .base = linked->base_address, .out = out};
    if (unit->encoding.version < 5) {
        list.section = linked->dwarf->sections[ST_DEBUG_RANGES];
        list.offset += unit->skeleton ? linked->split_ranges_base : 0;
        return read_pairs(list, err);
    }

    /* gcc before 11 keeps the lists of a split unit in the linked file. */
    const struct st_unit *owner = unit->dwarf->sections[ST_DEBUG_RNGLISTS]->size ? unit : linked;
    list.section = owner->dwarf->sections[ST_DEBUG_RNGLISTS];
    if (value->form == DW_FORM_rnglistx) {
        unsigned size = unit->encoding.offset_size;
        uint64_t slot = owner->rnglists_base + st_min(value->number, UINT32_MAX) * size;
        struct st_cursor in = st_lazy_section_cursor(list.section, slot, size);
        list.offset = owner->rnglists_base + st_read_sized(&in, size);
        if (in.failed) {
            return st_lazy_section_fail(list.section, "offset of a range list", slot, err);
        }
    } else {
        list.offset += owner->rnglists_start;
    }
    return read_entries(list, code, err);
}

bool st_ranges_read(const struct st_unit *unit, struct st_pc_attributes attributes,
                    const struct st_layout *code, st_address_ranges *out, struct st_error *err)
{
    out->count = 0;
    if (attributes.ranges->form) {
        return read_list(unit, attributes.ranges, code, out, err);
    }
    if (!attributes.low_pc->form || !attributes.high_pc->form) {
        return true;
    }

    uint64_t start = 0;
    uint64_t end = 0;
    if (!st_unit_address(unit, attributes.low_pc, &start)) {
        const struct st_unit *linked = unit->skeleton ? unit->skeleton : unit;
        return st_lazy_section_fail(linked->dwarf->sections[ST_DEBUG_ADDR], "table of addresses",
                                    linked->addr_base, err);
    }
    if (!st_unit_address(unit, attributes.high_pc, &end)) {
        end = start + attributes.high_pc->number; /* since DWARF 4, it may be a length */
    }
    return add(out, start, end) || st_fail_memory(err);
}

uint64_t st_ranges_size(const struct st_unit *unit)
{
    struct st_lazy_section *const *sections = unit->dwarf->sections;
    uint64_t size = sections[ST_DEBUG_RANGES]->size + sections[ST_DEBUG_RNGLISTS]->size;
    if (unit->skeleton) {
        sections = unit->skeleton->dwarf->sections;
        size += sections[ST_DEBUG_RANGES]->size + sections[ST_DEBUG_RNGLISTS]->size;
    }
    return size;
}
