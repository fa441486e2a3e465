/* What a trace file notes of an ELF file that ran, so that another build shows. */
#pragma once

#include "base/buffer.h"
#include "module/build_check.h"

/* Bare-metal toolchains add no build id. These stand in for it, and outlast strip. */
enum st_checksum_kind {
    ST_CHECKSUM_CODE,
    ST_CHECKSUM_GLOBALS,
    ST_CHECKSUM_LOCALS,
    ST_CHECKSUM_LINES,
    ST_CHECKSUM_KINDS,
};

struct st_trace_checksum {
    struct st_build_id id;
    uint32_t checksums[ST_CHECKSUM_KINDS]; /* 0 for what the file lacks, and beside a build id */
};

/* As in docs/trace/file-format.md. The first writes nothing for a file that cannot be read. */
void st_put_trace_checksum(struct st_buffer *out, const char *path);
bool st_trace_checksum_parse(struct st_trace_checksum *fingerprint, struct st_slice text);

/* Gives the check what the fingerprint says of this file: it confirms, refutes, or neither. */
void st_check_trace_checksum(struct st_build_check *check, struct st_elf *elf,
                             const struct st_trace_checksum *fingerprint);
