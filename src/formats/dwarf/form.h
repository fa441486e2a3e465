/* Attribute values and how they are encoded (DWARF 5, 7.5.5 and 7.5.6). */
#pragma once

#include "base/cursor.h"
#include "formats/dwarf/constants.h"

struct st_encoding {
    uint8_t version;
    uint8_t address_size; /* 1 to 8 */
    uint8_t offset_size;  /* 4 or 8 */
};

struct st_value {
    union {
        uint64_t number;
        const uint8_t *bytes; /* of a string or a block */
    };
    uint32_t extra; /* the length of those bytes; the offset of DW_FORM_LLVM_addrx_offset */
    uint16_t form;  /* 0 for an attribute that is absent */
};

#define ST_FORM_VARIABLE 0xff /* also for a form that we do not know */
#define ST_STANDARD_FORMS (DW_FORM_addrx4 + 1)

/* The size of each standard form in one encoding. */
struct st_form_sizes {
    uint8_t of[ST_STANDARD_FORMS];
    uint8_t offset_size;
};

void st_form_sizes_init(struct st_form_sizes *sizes, struct st_encoding encoding);

/* A size in bytes, or ST_FORM_VARIABLE. */
ST_INLINE unsigned st_form_size(const struct st_form_sizes *sizes, uint64_t form)
{
    if (ST_LIKELY(form < ST_STANDARD_FORMS)) {
        return sizes->of[form];
    }
    bool is_offset = form == DW_FORM_GNU_ref_alt || form == DW_FORM_GNU_strp_alt;
    return is_offset ? sizes->offset_size : ST_FORM_VARIABLE;
}

/* Whether it is one of the standard forms that are one unsigned LEB128 number. */
ST_INLINE bool st_form_is_uleb(uint64_t form)
{
    const uint64_t forms = 1ULL << DW_FORM_udata | 1ULL << DW_FORM_ref_udata |
                           1ULL << DW_FORM_strx | 1ULL << DW_FORM_addrx | 1ULL << DW_FORM_loclistx |
                           1ULL << DW_FORM_rnglistx;
    return form < ST_STANDARD_FORMS && (forms >> form & 1);
}

/* Reads a value of any form but DW_FORM_implicit_const. An unknown form fails the cursor. */
struct st_value st_form_read(struct st_cursor *in, const struct st_form_sizes *sizes,
                             uint64_t form);

/* Reads the length that a unit of any section starts with, and tells the offset size from it. */
ST_INLINE uint64_t st_read_initial_length(struct st_cursor *in, uint8_t *offset_size)
{
    uint64_t length = st_read_u32(in);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return *offset_size == 8 ? st_read_u64(in) : length;
}

/* The size of that length itself. */
ST_INLINE unsigned st_initial_length_size(unsigned offset_size)
{
    return offset_size == 8 ? 12 : 4;
}
