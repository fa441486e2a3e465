#include "formats/dwarf/split.h"

#include <inttypes.h>

#define INDEX_HEADER_SIZE 16

/* Where one unit's part of each section starts. All are 0 in a .dwo file. */
struct dwp_contribution {
    uint64_t info;
    uint64_t abbrev;
    uint64_t str_offsets;
    uint64_t rnglists;
    uint64_t locations;
};

static uint64_t read_at(struct st_lazy_section *index, uint64_t offset, unsigned size)
{
    struct st_cursor in = st_lazy_section_cursor(index, offset, size);
    return st_read_sized(&in, size);
}

/* The row of the unit with this id, from 1, or 0 (DWARF 5, 7.3.5.3). */
static uint64_t find_row(struct st_lazy_section *index, uint64_t slot_count, uint64_t id)
{
    uint64_t mask = slot_count - 1;
    uint64_t step = ((id >> 32) & mask) | 1;
    uint64_t slot = id & mask;
    for (uint64_t tried = 0; tried < slot_count; tried++, slot = (slot + step) & mask) {
        uint64_t row = read_at(index, INDEX_HEADER_SIZE + 8 * slot_count + 4 * slot, 4);
        if (row == 0 || read_at(index, INDEX_HEADER_SIZE + 8 * slot, 8) == id) {
            return row;
        }
    }
    return 0;
}

static bool find_contribution(struct st_lazy_section *index, uint64_t id,
                              struct dwp_contribution *out)
{
    bool is_version_5 = read_at(index, 0, 2) == 5;
    uint64_t column_count = read_at(index, 4, 4);
    uint64_t slot_count = read_at(index, 12, 4);
    uint64_t columns = INDEX_HEADER_SIZE + 12 * slot_count;
    uint64_t row =
        st_fits(columns, 4 * column_count, index->size) ? find_row(index, slot_count, id) : 0;

    for (uint64_t column = 0; row && column < column_count; column++) {
        uint64_t section = read_at(index, columns + 4 * column, 4);
        uint64_t offset = read_at(index, columns + 4 * (row * column_count + column), 4);
        if (section == DW_SECT_INFO) {
            out->info = offset;
        } else if (section == DW_SECT_ABBREV) {
            out->abbrev = offset;
        } else if (section == DW_SECT_LOCLISTS) {
            out->locations = offset;
        } else if (section == DW_SECT_STR_OFFSETS) {
            out->str_offsets = offset;
        } else if (section == DW_SECT_RNGLISTS && is_version_5) {
            out->rnglists = offset;
        }
    }
    return row != 0;
}

/* In version 5, each table has a header: a length, and then 4 bytes, or 8 for lists. */
uint64_t st_split_strings_at(const struct st_unit *unit)
{
    return unit->encoding.version >= 5 ? st_initial_length_size(unit->encoding.offset_size) + 4 : 0;
}

static void set_bases(struct st_unit *unit, const struct st_unit *skeleton,
                      const struct dwp_contribution *part)
{
    unsigned length_size = st_initial_length_size(unit->encoding.offset_size);
    unit->skeleton = skeleton;
    unit->abbrev_offset += part->abbrev;
    unit->str_offsets_base = part->str_offsets + st_split_strings_at(unit);
    unit->locations_start = part->locations;
    unit->rnglists_start = part->rnglists;
    unit->rnglists_base = part->rnglists + length_size + 8;
}

bool st_split_find(struct st_dwarf *split, const struct st_unit *skeleton, struct st_unit *unit,
                   struct st_read_buffer *buffer, struct st_abbrev_store *store,
                   struct st_error *err)
{
    struct dwp_contribution part = {0};
    struct st_lazy_section *index = split->sections[ST_DEBUG_CU_INDEX];
    bool is_package = index->size > 0;
    bool may_have_it = !is_package || find_contribution(index, skeleton->split_id, &part);

    /* A .dwo file may hold type units too, and after link-time optimization, several others. */
    uint64_t offset = part.info;
    for (; may_have_it && offset < split->sections[ST_DEBUG_INFO]->size; offset += unit->size) {
        if (!st_unit_load(unit, split, offset, UINT64_MAX, buffer, err)) {
            return false;
        }
        may_have_it = !is_package;
        if (unit->encoding.version >= 5 && unit->split_id != skeleton->split_id) {
            continue;
        }

        set_bases(unit, skeleton, &part);
        if (!st_unit_compile_abbrevs(unit, store, 0, err) || !st_unit_read_root(unit, err)) {
            return false;
        }
        if (unit->split_id == skeleton->split_id) {
            return true;
        }
    }
    return st_fail_as(err, ENOENT, "it is from another build: no unit has the id %016" PRIx64,
                      skeleton->split_id);
}
