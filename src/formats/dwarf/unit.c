#include "formats/dwarf/unit.h"

#include <inttypes.h>

#define FIRST_READ (4 * ST_KIB)

static void read_header_fields(struct st_unit *unit, struct st_cursor *in)
{
    struct st_encoding *encoding = &unit->encoding;
    if (encoding->version < 5) {
        unit->type = DW_UT_compile;
        unit->abbrev_offset = st_read_sized(in, encoding->offset_size);
        encoding->address_size = st_read_u8(in);
        return;
    }

    unit->type = st_read_u8(in);
    encoding->address_size = st_read_u8(in);
    unit->abbrev_offset = st_read_sized(in, encoding->offset_size);
    if (unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile) {
        unit->split_id = st_read_u64(in);
    } else if (unit->type == DW_UT_type || unit->type == DW_UT_split_type) {
        st_skip(in, 8U + encoding->offset_size); /* the type's signature and offset */
    }
}

bool st_unit_read_header(struct st_unit *unit, struct st_dwarf *dwarf, uint64_t offset,
                         struct st_cursor in, struct st_error *err)
{
    const struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    const uint8_t *start = in.at;
    *unit = (struct st_unit){.dwarf = dwarf, .offset = offset};

    uint64_t length = st_read_initial_length(&in, &unit->encoding.offset_size);
    uint16_t version = st_read_u16(&in);
    unit->size = length + st_initial_length_size(unit->encoding.offset_size);
    unit->encoding.version = (uint8_t)version;
    read_header_fields(unit, &in);
    unit->root_at = (uint8_t)(in.at - start);

    if (in.failed || length > info->size || !st_fits(offset, unit->size, info->size) ||
        unit->size < unit->root_at) {
        return st_lazy_section_fail(info, "unit", offset, err);
    }
    if (version < 2 || version > 5) {
        return st_fail(err, "%s+0x%" PRIx64 ": unknown DWARF version %u", info->name, offset,
                       version);
    }
    if (unit->encoding.address_size < 1 || unit->encoding.address_size > 8) {
        return st_fail(err, "%s+0x%" PRIx64 ": addresses of %u bytes", info->name, offset,
                       unit->encoding.address_size);
    }
    st_form_sizes_init(&unit->sizes, unit->encoding);
    return true;
}

bool st_unit_load(struct st_unit *unit, struct st_dwarf *dwarf, uint64_t offset, uint64_t most,
                  struct st_read_buffer *buffer, struct st_error *err)
{
    struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    if (offset >= info->size) {
        return st_lazy_section_fail(info, "unit", offset, err);
    }

    /* Ask for no byte past a small unit: that could make a stream go back for the next one. */
    struct st_cursor header;
    uint8_t offset_size = 4;
    uint64_t left = info->size - offset;
    if (!st_read_buffer_view(buffer, info, offset, st_min(4, left), offset + FIRST_READ, &header,
                             err)) {
        return false;
    }
    uint64_t length = st_read_initial_length(&header, &offset_size);
    uint64_t size = st_min(offset_size == 4 ? 4 + length : left, left);

    return st_read_buffer_view(buffer, info, offset, st_min(size, ST_LONGEST_UNIT_HEADER), 0,
                               &header, err) &&
           st_unit_read_header(unit, dwarf, offset, header, err) &&
           st_read_buffer_view(buffer, info, offset, st_min(unit->size, most), 0, &unit->bytes,
                               err);
}

uint64_t st_unit_root_code(const struct st_unit *unit)
{
    struct st_cursor in = st_unit_cursor(unit, unit->root_at);
    return st_read_uleb(&in);
}

bool st_unit_compile_abbrevs(struct st_unit *unit, struct st_abbrev_store *store,
                             uint64_t last_code, struct st_error *err)
{
    return st_abbrevs_compile(&unit->abbrevs, store, unit->dwarf->sections[ST_DEBUG_ABBREV],
                              unit->abbrev_offset, &unit->sizes, last_code, err);
}

static void take_root_attribute(struct st_unit *unit, uint64_t name, struct st_value value)
{
    switch (name) {
    case DW_AT_language:
        unit->language = (uint16_t)value.number;
        break;
    case DW_AT_low_pc:
        unit->low_pc = value;
        break;
    case DW_AT_high_pc:
        unit->high_pc = value;
        break;
    case DW_AT_ranges:
        unit->ranges = value;
        break;
    case DW_AT_stmt_list:
        unit->line_offset = value;
        break;
    case DW_AT_comp_dir:
        unit->directory = value;
        break;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        unit->split_name = value;
        break;
    case DW_AT_GNU_dwo_id:
        unit->split_id = value.number;
        break;
    case DW_AT_str_offsets_base:
        unit->str_offsets_base = value.number;
        break;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        unit->addr_base = value.number;
        break;
    case DW_AT_rnglists_base:
        unit->rnglists_base = value.number;
        break;
    case DW_AT_GNU_ranges_base:
        unit->split_ranges_base = value.number;
        break;
    default:
        break;
    }
}

bool st_unit_read_root(struct st_unit *unit, struct st_error *err)
{
    struct st_cursor in = st_unit_cursor(unit, unit->root_at);
    const uint8_t *die_start = in.at;
    const struct st_abbrev *abbrev = st_abbrevs_find(&unit->abbrevs, st_read_uleb(&in));
    if (abbrev) {
        struct st_attributes attributes = st_attributes_of(abbrev, &in, &unit->sizes);
        uint64_t name;
        struct st_value value;
        while (st_attributes_next(&attributes, &name, &value)) {
            take_root_attribute(unit, name, value);
        }
    }
    if (!abbrev || in.failed) {
        st_unit_explain_die(unit, die_start, err);
        return false;
    }

    unit->tag = abbrev->tag;
    unit->has_children = abbrev->has_children;
    unit->children_at = (size_t)(in.at - unit->bytes.at);
    st_unit_address(unit, &unit->low_pc, &unit->base_address);
    return true;
}

void st_unit_explain_die(const struct st_unit *unit, const uint8_t *die_start, struct st_error *err)
{
    uint64_t at = (uint64_t)(die_start - unit->bytes.at);
    struct st_cursor in = st_unit_cursor(unit, at);
    uint64_t code = st_read_uleb(&in);
    if (!in.failed && !st_abbrevs_find(&unit->abbrevs, code)) {
        st_error_set(err, EINVAL, "unknown abbreviation %" PRIu64, code);
    } else {
        st_error_set(err, EINVAL, "the entry has an unknown form or leads out of its unit");
    }
    st_error_prefix(err, "%s+0x%" PRIx64, unit->dwarf->sections[ST_DEBUG_INFO]->name,
                    unit->offset + at);
}

/* Reads element `index` of an array of numbers that starts at `base`. */
static bool read_element(struct st_lazy_section *section, uint64_t base, uint64_t index,
                         unsigned size, uint64_t *element)
{
    if (base > section->size || index > section->size) {
        return false;
    }
    struct st_cursor in = st_lazy_section_cursor(section, base + index * size, size);
    *element = st_read_sized(&in, size);
    return !in.failed;
}

bool st_unit_indexed_address(const struct st_unit *unit, uint64_t index, uint64_t *address)
{
    const struct st_unit *linked = unit->skeleton ? unit->skeleton : unit;
    return read_element(linked->dwarf->sections[ST_DEBUG_ADDR], linked->addr_base, index,
                        linked->encoding.address_size, address);
}

bool st_unit_address(const struct st_unit *unit, const struct st_value *value, uint64_t *address)
{
    switch (value->form) {
    case DW_FORM_addr:
        *address = value->number;
        return true;
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
        return st_unit_indexed_address(unit, value->number, address);
    case DW_FORM_LLVM_addrx_offset:
        if (!st_unit_indexed_address(unit, value->number, address)) {
            return false;
        }
        *address += value->extra;
        return true;
    default:
        return false;
    }
}

/* The section and offset of a string. */
struct string_place {
    struct st_dwarf *dwarf; /* NULL if the value is no such string */
    enum st_dwarf_section section;
    uint64_t offset;
};

static struct string_place locate_string(const struct st_unit *unit, const struct st_value *value)
{
    struct string_place place = {unit->dwarf, ST_DEBUG_STR, value->number};
    switch (value->form) {
    case DW_FORM_strp:
        break;
    case DW_FORM_line_strp:
        place.section = ST_DEBUG_LINE_STR;
        break;
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        place.dwarf = unit->dwarf->supplement;
        break;
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        if (!read_element(unit->dwarf->sections[ST_DEBUG_STR_OFFSETS], unit->str_offsets_base,
                          value->number, unit->encoding.offset_size, &place.offset)) {
            place.dwarf = NULL;
        }
        break;
    default:
        place.dwarf = NULL;
    }
    return place;
}

struct st_slice st_unit_string(const struct st_unit *unit, const struct st_value *value)
{
    if (value->form == DW_FORM_string) {
        return (struct st_slice){(const char *)value->bytes, value->extra};
    }
    struct string_place place = locate_string(unit, value);
    return place.dwarf ? st_lazy_section_string(place.dwarf->sections[place.section], place.offset)
                       : (struct st_slice){0};
}

void st_unit_prefetch_string(const struct st_unit *unit, const struct st_value *value)
{
    struct string_place place = locate_string(unit, value);
    if (place.dwarf) {
        st_lazy_section_prefetch(place.dwarf->sections[place.section], place.offset);
    }
}

st_string_ref st_unit_string_ref(const struct st_unit *unit, const struct st_value *value,
                                 struct st_builder *builder)
{
    struct string_place place = locate_string(unit, value);
    if (place.dwarf && place.dwarf->kind == ST_DWARF_MAIN) {
        bool is_path = place.section == ST_DEBUG_LINE_STR;
        return st_string_at(is_path ? ST_STRINGS_PATHS : ST_STRINGS_MAIN, place.offset);
    }
    if (place.dwarf && place.dwarf->kind == ST_DWARF_SUPPLEMENT && place.section == ST_DEBUG_STR) {
        return st_string_at(ST_STRINGS_SUPPLEMENT, place.offset);
    }

    if (!place.dwarf && (value->form == DW_FORM_strp_sup || value->form == DW_FORM_GNU_strp_alt)) {
        builder->lack = ST_LACKS_SUPPLEMENT;
    }
    return st_builder_string(builder, st_unit_string(unit, value));
}
