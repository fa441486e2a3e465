#include "formats/dwarf/aranges.h"

#include <inttypes.h>

#include "formats/dwarf/form.h"

/* `in` holds the set from after its length on. */
static bool read_set(struct st_cursor in, unsigned offset_size, uint64_t info_size,
                     const struct st_module_code *code, struct st_listing *out,
                     struct st_error *err)
{
    uint16_t version = st_read_u16(&in);
    uint64_t unit = st_read_sized(&in, offset_size);
    unsigned address_size = st_read_u8(&in);
    unsigned segment_size = st_read_u8(&in);
    if (in.failed || version != 2 || unit >= info_size || segment_size != 0 ||
        (address_size != 2 && address_size != 4 && address_size != 8)) {
        return st_fail(err, "damaged");
    }

    size_t pair_size = 2 * (size_t)address_size;
    size_t header_size = st_initial_length_size(offset_size) + 4 + offset_size;
    st_skip(&in, st_align_up(header_size, pair_size) - header_size);

    /* Discarded code can look like the closing pair of zeros, so only the length ends the set. */
    while (st_cursor_left(&in) >= pair_size) {
        uint64_t start = st_read_sized(&in, address_size);
        uint64_t length = st_read_sized(&in, address_size);
        if (!st_listing_claim(out, code, unit, start, start + length)) {
            return st_fail_memory(err);
        }
    }
    return st_vec_push(&out->keys, unit) || st_fail_memory(err);
}

bool st_aranges_read(struct st_dwarf *dwarf, const struct st_module_code *code,
                     const struct st_warner *warner, struct st_listing *out)
{
    struct st_lazy_section *section = dwarf->sections[ST_DEBUG_ARANGES];
    struct st_cursor in = st_lazy_section_block(section, 0, section->size);
    uint64_t info_size = dwarf->sections[ST_DEBUG_INFO]->size;
    uint64_t first_damaged = in.failed ? 0 : UINT64_MAX;

    while (st_cursor_left(&in) > 0) {
        uint64_t offset = section->size - st_cursor_left(&in);
        uint8_t offset_size;
        uint64_t length = st_read_initial_length(&in, &offset_size);
        struct st_cursor set = st_read_block(&in, length);
        struct st_error err;
        if (length > 0 &&
            !read_set(set, offset_size, info_size, code, out, &err)) { /* 0 is padding */
            if (err.code == ENOMEM) {
                return false;
            }
            first_damaged = st_min(first_damaged, offset);
        }
    }

    if (first_damaged != UINT64_MAX) {
        st_warn(warner, "%s: %s+0x%" PRIx64 ": damaged; reading the units' own ranges instead",
                dwarf->path, section->name, first_damaged);
    }
    return true;
}
