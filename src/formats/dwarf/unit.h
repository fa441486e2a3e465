/* A unit of .debug_info: its header (DWARF 5, 7.5.1), its root DIE, and its attributes' values.
 */
#pragma once

#include "formats/dwarf/abbrev.h"
#include "formats/dwarf/dwarf.h"
#include "table/builder.h"

#define ST_LONGEST_UNIT_HEADER 40

struct st_unit {
    struct st_dwarf *dwarf;
    uint64_t offset; /* in .debug_info */
    uint64_t size;
    struct st_encoding encoding;
    uint8_t type;
    uint8_t root_at; /* the size of the header */
    uint64_t abbrev_offset;
    uint64_t split_id;
    struct st_form_sizes sizes;

    struct st_cursor bytes; /* from the unit's first byte on; the owner keeps them readable */
    struct st_abbrevs abbrevs;

    /* From the root DIE. */
    uint16_t tag;
    uint16_t language;
    bool has_children;
    size_t children_at;
    struct st_value low_pc;
    struct st_value high_pc;
    struct st_value ranges;
    struct st_value line_offset;
    struct st_value directory;
    struct st_value split_name;
    uint64_t base_address;
    uint64_t str_offsets_base;
    uint64_t addr_base;
    uint64_t rnglists_base;
    uint64_t split_ranges_base; /* DW_AT_GNU_ranges_base, which only the split unit uses */

    /* For a split unit: its skeleton, and where its own lists start. */
    const struct st_unit *skeleton;
    uint64_t rnglists_start;
    uint64_t locations_start;
};

/* Fills the unit from the header at `offset`, whose bytes `in` holds. */
bool st_unit_read_header(struct st_unit *unit, struct st_dwarf *dwarf, uint64_t offset,
                         struct st_cursor in, struct st_error *err);

/* Reads the header, and loads up to `most` of the unit's bytes into the read buffer. */
bool st_unit_load(struct st_unit *unit, struct st_dwarf *dwarf, uint64_t offset, uint64_t most,
                  struct st_read_buffer *buffer, struct st_error *err);

/* The abbreviation code of the root DIE. */
uint64_t st_unit_root_code(const struct st_unit *unit);

/* Compiles unit->abbrevs into the store, up to `last_code` unless that is 0. */
bool st_unit_compile_abbrevs(struct st_unit *unit, struct st_abbrev_store *store,
                             uint64_t last_code, struct st_error *err);

/* Reads the root DIE. The bytes and the abbreviations must be there. */
bool st_unit_read_root(struct st_unit *unit, struct st_error *err);

/* A cursor at a DIE, by its offset from the unit's start. */
ST_INLINE struct st_cursor st_unit_cursor(const struct st_unit *unit, uint64_t at)
{
    struct st_cursor in = unit->bytes;
    st_skip(&in, at);
    return in;
}

/* Fills err with why the DIE at this place could not be read. */
void st_unit_explain_die(const struct st_unit *unit, const uint8_t *die_start,
                         struct st_error *err) ST_COLD;

bool st_unit_indexed_address(const struct st_unit *unit, uint64_t index, uint64_t *address);

/* False if the value is not of class address, or cannot be read. */
bool st_unit_address(const struct st_unit *unit, const struct st_value *value, uint64_t *address);

/* A value of class string. Its text is NULL if it is absent or cannot be read. */
struct st_slice st_unit_string(const struct st_unit *unit, const struct st_value *value);

/* A hint for the processor's cache, before that. */
void st_unit_prefetch_string(const struct st_unit *unit, const struct st_value *value);

/* The string as a reference, without touching the string where a table can refer to it. */
st_string_ref st_unit_string_ref(const struct st_unit *unit, const struct st_value *value,
                                 struct st_builder *builder);

ST_INLINE bool st_units_share_abbrevs(const struct st_unit *a, const struct st_unit *b)
{
    return a->dwarf == b->dwarf && a->abbrev_offset == b->abbrev_offset &&
           memcmp(&a->encoding, &b->encoding, sizeof a->encoding) == 0;
}
