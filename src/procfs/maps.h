/* What is mapped where in an address space, and the text of /proc/PID/maps. */
#pragma once

#include "formats/elf/elf.h"

enum st_mapping_flags {
    ST_MAPPING_READ = 1 << 0,
    ST_MAPPING_WRITE = 1 << 1,
    ST_MAPPING_EXECUTE = 1 << 2,
    ST_MAPPING_DELETED = 1 << 3, /* the path no longer leads to this file */

    /* The range is a whole loaded module with all its segments, as minidumps list them. */
    ST_MAPPING_WHOLE_MODULE = 1 << 4,
};

/* What is not known is zero. */
struct st_mapping {
    uint64_t start; /* runtime addresses */
    uint64_t end;
    uint64_t file_offset;
    uint64_t device; /* as in struct stat */
    uint64_t inode;
    uint32_t flags;
    struct st_slice path; /* not owned; empty or in brackets where there is no file */
    struct st_build_id build_id;
    uint32_t code_checksum; /* as in struct symtrail_normalized */
};

typedef ST_VEC(struct st_mapping) st_mappings;

/* Sets the path, turning the kernel's " (deleted)" into the flag. */
void st_mapping_set_path(struct st_mapping *mapping, struct st_slice path);

/* Parses one line. The path points into it. */
bool st_parse_mapping(struct st_slice line, struct st_mapping *out);

/* Appends the mappings of a whole file's text. */
bool st_parse_mappings(struct st_slice text, st_mappings *out, struct st_error *err);

/* Whether a file backs the mapping, or it is the vDSO: whether a module can be there. */
bool st_mapping_has_file(const struct st_mapping *mapping);

ST_INLINE bool st_mapping_is_vdso(const struct st_mapping *mapping)
{
    return st_slice_equal(mapping->path, st_slice_of("[vdso]"));
}
