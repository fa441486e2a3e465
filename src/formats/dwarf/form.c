#include "formats/dwarf/form.h"

void st_form_sizes_init(struct st_form_sizes *sizes, struct st_encoding encoding)
{
    uint8_t *of = sizes->of;
    memset(of, ST_FORM_VARIABLE, sizeof sizes->of);
    of[DW_FORM_flag_present] = of[DW_FORM_implicit_const] = 0;
    of[DW_FORM_data1] = of[DW_FORM_ref1] = of[DW_FORM_strx1] = of[DW_FORM_addrx1] = 1;
    of[DW_FORM_flag] = 1;
    of[DW_FORM_data2] = of[DW_FORM_ref2] = of[DW_FORM_strx2] = of[DW_FORM_addrx2] = 2;
    of[DW_FORM_strx3] = of[DW_FORM_addrx3] = 3;
    of[DW_FORM_data4] = of[DW_FORM_ref4] = of[DW_FORM_strx4] = of[DW_FORM_addrx4] = 4;
    of[DW_FORM_ref_sup4] = 4;
    of[DW_FORM_data8] = of[DW_FORM_ref8] = of[DW_FORM_ref_sig8] = of[DW_FORM_ref_sup8] = 8;
    of[DW_FORM_data16] = 16;
    of[DW_FORM_addr] = encoding.address_size;
    of[DW_FORM_strp] = of[DW_FORM_line_strp] = of[DW_FORM_strp_sup] = encoding.offset_size;
    of[DW_FORM_sec_offset] = sizes->offset_size = encoding.offset_size;
    of[DW_FORM_ref_addr] = encoding.version == 2 ? encoding.address_size : encoding.offset_size;
}

static struct st_value read_bytes(struct st_cursor *in, uint64_t form, uint64_t length)
{
    struct st_cursor block = st_read_block(in, length);
    uint32_t kept = (uint32_t)st_min(st_cursor_left(&block), UINT32_MAX);
    return (struct st_value){.bytes = block.at, .extra = kept, .form = (uint16_t)form};
}

static struct st_value read_variable(struct st_cursor *in, uint64_t form)
{
    struct st_value value = {.form = (uint16_t)form};
    switch (form) {
    case DW_FORM_string: {
        struct st_slice string = st_read_string(in);
        value.bytes = (const uint8_t *)string.text;
        value.extra = (uint32_t)st_min(string.length, UINT32_MAX);
        return value;
    }
    case DW_FORM_exprloc:
    case DW_FORM_block:
        return read_bytes(in, form, st_read_uleb(in));
    case DW_FORM_block1:
        return read_bytes(in, form, st_read_u8(in));
    case DW_FORM_block2:
        return read_bytes(in, form, st_read_u16(in));
    case DW_FORM_block4:
        return read_bytes(in, form, st_read_u32(in));
    case DW_FORM_sdata:
        value.number = (uint64_t)st_read_sleb(in);
        return value;
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        value.number = st_read_uleb(in);
        return value;
    case DW_FORM_LLVM_addrx_offset:
        value.number = st_read_uleb(in);
        value.extra = st_read_u32(in);
        return value;
    default:
        st_cursor_fail(in);
        return (struct st_value){0};
    }
}

struct st_value st_form_read(struct st_cursor *in, const struct st_form_sizes *sizes, uint64_t form)
{
    while (form == DW_FORM_indirect) {
        form = st_read_uleb(in);
    }

    unsigned size = st_form_size(sizes, form);
    if (size == ST_FORM_VARIABLE) {
        return read_variable(in, form);
    }
    if (size > sizeof(uint64_t)) {
        return read_bytes(in, form, size);
    }
    return (struct st_value){.number = size ? st_read_sized(in, size) : 1, .form = (uint16_t)form};
}
