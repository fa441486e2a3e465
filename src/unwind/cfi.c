#include "unwind/cfi.h"

#define LONGEST_LENGTH 12

/* A CIE is read again for many FDEs, so it must be cheap. Real ones have a few dozen bytes. */
#define MAX_CIE_SIZE ST_KIB

/* What both kinds of entry begin with. */
struct cfi_entry {
    struct st_cursor body;
    uint64_t end;
    bool is_cie;
    uint64_t cie_offset;
};

static uint64_t read_number(const struct st_cfi_section *section, struct st_cursor *in,
                            uint8_t encoding)
{
    switch (encoding & ST_PE_FORMAT) {
    case ST_PE_ULEB:
        return st_read_uleb(in);
    case ST_PE_SLEB:
        return (uint64_t)st_read_sleb(in);
    case ST_PE_U16:
        return st_read_u16(in);
    case ST_PE_S16:
        return (uint64_t)(int16_t)st_read_u16(in);
    case ST_PE_U32:
        return st_read_u32(in);
    case ST_PE_S32:
        return (uint64_t)(int32_t)st_read_u32(in);
    case ST_PE_ABSOLUTE:
        return st_read_sized(in, section->is_32 ? 4 : 8);
    case ST_PE_U64:
    case ST_PE_S64:
        return st_read_u64(in);
    default:
        st_cursor_fail(in);
        return 0;
    }
}

uint64_t st_cfi_read_address(const struct st_cfi_section *section, struct st_cursor *in,
                             uint8_t encoding)
{
    uint64_t base = 0;
    if (!in->failed && (encoding & ~ST_PE_FORMAT) == ST_PE_PC_RELATIVE) {
        base = section->elf_addr + st_lazy_section_offset(section->content, in);
    } else if (encoding & ~ST_PE_FORMAT) {
        st_cursor_fail(in);
    }
    uint64_t address = base + read_number(section, in, encoding);
    return section->is_32 ? (uint32_t)address : address;
}

/* False if not even the entry's end can be told. */
static bool read_entry(const struct st_cfi_section *section, uint64_t offset,
                       struct cfi_entry *entry)
{
    struct st_cursor in = st_lazy_section_cursor(section->content, offset, LONGEST_LENGTH);
    uint64_t length = st_read_u32(&in);
    bool is_long = length == UINT32_MAX;
    if (is_long) {
        length = st_read_u64(&in);
    }
    uint64_t start = offset + (is_long ? LONGEST_LENGTH : 4);
    if (in.failed || !st_fits(start, length, section->content->size)) {
        return false;
    }

    entry->body = st_lazy_section_block(section->content, start, length);
    entry->end = start + length;
    if (section->is_debug_frame) {
        entry->cie_offset = st_read_sized(&entry->body, is_long ? 8 : 4);
        entry->is_cie = entry->cie_offset == (is_long ? UINT64_MAX : UINT32_MAX);
    } else {
        entry->cie_offset = start - st_read_u32(&entry->body);
        entry->is_cie = entry->cie_offset == start;
    }
    return true;
}

static bool read_augmentation(const struct st_cfi_section *section, struct st_cursor *in,
                              struct st_slice letters, struct st_cie *cie)
{
    struct st_cursor data = {0};
    cie->has_augmentation_data = st_slice_starts(letters, "z");
    if (cie->has_augmentation_data) {
        data = st_read_block(in, st_read_uleb(in));
    }

    for (size_t i = cie->has_augmentation_data; i < letters.length; i++) {
        char letter = letters.text[i];
        if (letter == 'S') {
            cie->is_signal_frame = true;
        } else if (letter == 'B' || letter == 'G') {
            continue; /* AArch64's second signing key, and its tagged stacks */
        } else if (!cie->has_augmentation_data || !strchr("RLP", letter)) {
            return false;
        } else if (letter == 'R') {
            cie->address_encoding = st_read_u8(&data);
        } else if (letter == 'L') {
            st_skip(&data, 1);
        } else {
            read_number(section, &data, st_read_u8(&data)); /* the personality routine */
        }
    }
    return !data.failed;
}

static bool read_cie(const struct st_cfi_section *section, uint64_t offset, struct st_cie *cie)
{
    struct cfi_entry entry;
    *cie = (struct st_cie){.offset = offset};
    if (!read_entry(section, offset, &entry) || !entry.is_cie ||
        st_cursor_left(&entry.body) > MAX_CIE_SIZE) {
        return false;
    }

    struct st_cursor *in = &entry.body;
    uint8_t version = st_read_u8(in);
    struct st_slice augmentation = st_read_string(in);
    if (version == 4) {
        uint8_t address_size = st_read_u8(in);
        uint8_t segment_size = st_read_u8(in);
        if (address_size != (section->is_32 ? 4 : 8) || segment_size != 0) {
            return false;
        }
    } else if (version != 1 && version != 3) {
        return false;
    }

    cie->code_factor = st_read_uleb(in);
    cie->data_factor = (uint64_t)st_read_sleb(in);
    cie->return_column = version == 1 ? st_read_u8(in) : st_read_uleb(in);
    if (!read_augmentation(section, in, augmentation, cie) || in->failed) {
        return false;
    }
    cie->program = *in;
    return true;
}

enum st_entry_kind st_cfi_read_entry(const struct st_cfi_section *section, uint64_t *offset,
                                     struct st_fde *fde)
{
    struct cfi_entry entry;
    if (!read_entry(section, *offset, &entry)) {
        return ST_ENTRY_END;
    }
    bool is_empty = entry.end - *offset == 4;
    *offset = entry.end;
    if (is_empty) {
        return section->is_debug_frame ? ST_ENTRY_OTHER : ST_ENTRY_END;
    }
    if (entry.is_cie) {
        return ST_ENTRY_OTHER;
    }

    bool has_cie = fde->cie.program.at && fde->cie.offset == entry.cie_offset;
    if (!has_cie && !read_cie(section, entry.cie_offset, &fde->cie)) {
        return ST_ENTRY_DAMAGED;
    }

    struct st_cursor *in = &entry.body;
    fde->elf_addr = st_cfi_read_address(section, in, fde->cie.address_encoding);
    fde->size = read_number(section, in, fde->cie.address_encoding);
    if (fde->cie.has_augmentation_data) {
        st_skip(in, st_read_uleb(in));
    }
    fde->program = *in;
    return in->failed ? ST_ENTRY_DAMAGED : ST_ENTRY_FDE;
}
