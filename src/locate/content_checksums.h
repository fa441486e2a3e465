/*
 * Checksums of what a module's tables are made from. A build id may be chosen by hand, as when it
 * is a commit's hash, so only these show that an index is of the file at hand.
 */
#pragma once

#include "formats/index/reader.h"

/* The files that they are taken of. `debug` has the DWARF or the symbols, and may be the program.
 */
struct st_checksummed_files {
    struct st_elf *program;
    struct st_elf *debug;
};

struct st_content_checksums st_content_checksums_take(struct st_checksummed_files files);

/* Whether the files agree with them in each part that both have. */
bool st_content_checksums_match(const struct st_content_checksums *known,
                                struct st_checksummed_files files);

/* The checksum of the code alone, which all copies of a program share. 0 if the file has none. */
uint32_t st_code_checksum(const struct st_file *file);
