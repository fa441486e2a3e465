/* The constants of our trace file; see docs/trace/file-format.md. None may ever change. */
#pragma once

#include <isa-l/crc.h>

#include "base/macros.h"

#define ST_FILE_MAGIC "\x89symtrc\n"
#define ST_FILE_MAGIC_SIZE 8
#define ST_FILE_VERSION 2
#define ST_FILE_HEADER_SIZE 16 /* the magic, u16 version, u8 xlen, a zero, and their checksum */
#define ST_FILE_CHECKED_SIZE 12
#define ST_CHUNK_HEADER_SIZE 8 /* u32 size and u32 checksum of what follows */

#define ST_MAX_CHUNK (64 * ST_MIB) /* as stored, and when unpacked */
#define ST_MAX_FILE_BLOCK 4096     /* instructions in a block */
#define ST_MAX_FILE_DETAILS 65536  /* accesses, or writes, of one run of a block */

enum st_stream_id {
    ST_STREAM_NOTES,
    ST_STREAM_CODE,
    ST_STREAM_TURNS,
    ST_STREAM_PATH,
    ST_STREAM_SURPRISES,
    ST_STREAM_ACCESS_SHAPES,
    ST_STREAM_ADDRESSES,
    ST_STREAM_ACCESS_VALUES,
    ST_STREAM_WRITE_SHAPES,
    ST_STREAM_WRITE_VALUES,
    ST_STREAM_CYCLES,
    ST_STREAM_COUNT,
};

enum st_note_kind {
    ST_NOTE_FACTS,
    ST_NOTE_LOAD,
    ST_NOTE_VERDICT,
    ST_NOTE_END,
    ST_NOTE_FINGERPRINT,
    ST_NOTE_NEXT_CHUNK,
    ST_NOTE_ENTRY,
};

enum st_file_fact {
    ST_FILE_HAS_ACCESSES = 1 << 0,
    ST_FILE_HAS_WRITES = 1 << 1,
    ST_FILE_HAS_TRAPS = 1 << 2,
    ST_FILE_HAS_CYCLES = 1 << 3,
};

/* The flags of a turn. */
enum {
    ST_TURN_TRAPS = 1 << 0,
    ST_TURN_IS_INTERRUPT = 1 << 1,
    ST_TURN_HAS_CAUSE = 1 << 2,
    ST_TURN_HAS_CYCLES = 1 << 3,
};

/* The kind of an access is its size and these. The kind of a write is its register. */
enum {
    ST_KIND_STORE = 1 << 8,
    ST_KIND_DEVICE = 1 << 9,
    ST_KIND_VALUE = 1 << 10,
    ST_ACCESS_KINDS = 1 << 11,
    ST_WRITE_KINDS = 64 + 4096,
};

/* CRC-32C of at most ST_MAX_CHUNK bytes. */
ST_INLINE uint32_t st_file_checksum(const void *bytes, size_t size)
{
    return ~crc32_iscsi((uint8_t *)bytes, (int)size, UINT32_MAX);
}
