/* Normalized addresses as a source, whose own addresses are the numbers of records, from 0. */
#pragma once

#include "formats/elf/elf.h"
#include "symbolize/source.h"

/* A struct symtrail_normalized as it is read back. A string that is not there has no text. */
struct st_normalized_record {
    uint64_t address; /* in the process; the file offset if that is not told */
    struct st_build_id id;
    struct st_slice module;
    struct st_slice symbol;
    uint64_t file_offset;
    uint64_t elf_addr;
    uint64_t offset;
    uint32_t reason;
    uint32_t code_checksum;
    bool has_elf_addr;
};

struct symtrail_source *st_normalized_source_open(struct symtrail *symbolizer,
                                                  struct st_error *err);

/* These two must not overlap a lookup. */

/* Copies a record, which gets the next number. False when memory is out. */
bool st_normalized_source_add(struct symtrail_source *source,
                              const struct st_normalized_record *record);

/* Drops the records and their results. Files stay open for the next ones. */
void st_normalized_source_clear(struct symtrail_source *source);

/* The `address` of a record. */
uint64_t st_normalized_source_address(const struct symtrail_source *source, size_t number);
