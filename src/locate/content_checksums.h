/*
 * Checksums of what a module's tables are made from. A build id may be chosen by hand, as when it
 * is a commit's hash, so only these show that an index is of the file at hand.
 */
#pragma once

#include "module/module.h"

/* A stripped copy lacks some of these parts, and a separate debug file others. */
enum st_content_part {
    ST_CONTENT_CODE,
    ST_CONTENT_EXPORTS,
    ST_CONTENT_SYMBOLS,
    ST_CONTENT_DWARF,
    ST_CONTENT_PARTS,
};

struct st_content_checksums {
    uint64_t checksums[ST_CONTENT_PARTS]; /* 0 for a part that the files lacked */
    uint64_t stamps[ST_CONTENT_PARTS];    /* of its file's inode and ctime, to save reading; or 0 */
};

/* The files that it is taken of. `debug` has the DWARF or the symbols, and may be the program. */
struct st_checksummed_files {
    struct st_elf *program;
    struct st_elf *debug;
};

/* Those of an ELF module. They are NULL for any other. */
struct st_checksummed_files st_module_checksummed_files(const struct st_module *module);

struct st_content_checksums st_content_checksums_take(struct st_checksummed_files files);

/* Whether the files agree with it in each part that both have. */
bool st_content_checksums_match(const struct st_content_checksums *known,
                                struct st_checksummed_files files);

/* The checksum of the code alone, which all copies of a program share. 0 if the file has none. */
uint32_t st_code_checksum(const struct st_file *file);
