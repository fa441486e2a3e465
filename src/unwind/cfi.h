/*
 * The entries of call frame information: .debug_frame (DWARF 5, section 6.4) and .eh_frame (Linux
 * Standard Base, "Exception Frames"). A CIE holds what several functions share, an FDE the rest.
 */
#pragma once

#include "io/lazy_section.h"

/* Offsets in a section are kept in 31 bits. */
#define ST_MAX_CFI_SIZE ((uint64_t)INT32_MAX)

/* DW_EH_PE_*: the low half of an encoding is a format, the high half what is added to it. */
enum {
    ST_PE_ABSOLUTE = 0x00,
    ST_PE_ULEB = 0x01,
    ST_PE_U16 = 0x02,
    ST_PE_U32 = 0x03,
    ST_PE_U64 = 0x04,
    ST_PE_SLEB = 0x09,
    ST_PE_S16 = 0x0a,
    ST_PE_S32 = 0x0b,
    ST_PE_S64 = 0x0c,
    ST_PE_FORMAT = 0x0f,
    ST_PE_PC_RELATIVE = 0x10,
    ST_PE_DATA_RELATIVE = 0x30,
};

struct st_cfi_section {
    struct st_lazy_section *content;
    uint64_t elf_addr;
    bool is_32; /* the file's class */
    bool is_debug_frame;
};

struct st_cie {
    uint64_t offset;
    uint64_t code_factor;
    uint64_t data_factor; /* signed, but it only ever multiplies */
    uint64_t return_column;
    uint8_t address_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    struct st_cursor program; /* `at` is NULL until a CIE has been read */
};

struct st_fde {
    uint64_t elf_addr;
    uint64_t size;
    struct st_cursor program;
    struct st_cie cie;
};

enum st_entry_kind {
    ST_ENTRY_FDE,
    ST_ENTRY_OTHER,   /* a CIE, or padding */
    ST_ENTRY_DAMAGED, /* the next one may be whole */
    ST_ENTRY_END,
};

/*
 * Reads the entry at *offset, and moves that to the next. Zero *fde before the first call; after
 * that, it saves reading the same CIE again.
 */
enum st_entry_kind st_cfi_read_entry(const struct st_cfi_section *section, uint64_t *offset,
                                     struct st_fde *fde);

/* Reads an address from a cursor of the section. The cursor fails if the encoding is unknown. */
uint64_t st_cfi_read_address(const struct st_cfi_section *section, struct st_cursor *in,
                             uint8_t encoding);
