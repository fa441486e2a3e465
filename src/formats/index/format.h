/* What the writer and the reader of an index share. See docs/symbolize/index.md. */
#pragma once

#include "table/reader.h"
#include "table/symbols.h"

#define ST_INDEX_MAGIC "SYMTRAIL"
#define ST_INDEX_VERSION 1
#define ST_INDEX_SUFFIX ".stidx"

_Static_assert(ST_ROW_COLUMNS == 5 && ST_SCOPE_COLUMNS == 7 && ST_FUNCTION_COLUMNS == 4 &&
                   ST_FUNCTION_NAME == 0 && ST_FILE_COLUMNS == 3,
               "an index stores these columns, so a change needs a new version");

/* All numbers are little-endian. */
struct st_index_header {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* of all that follows the header */
    uint64_t root;     /* the offset of the last part */
    uint64_t size;     /* of the file */
};

/* How much a module's debug data says, from least to most. */
enum st_grade {
    ST_GRADE_NONE,
    ST_GRADE_PARTIAL, /* parts were missing or damaged, or its format is poorer than DWARF */
    ST_GRADE_WHOLE,
};

enum st_index_flags {
    ST_INDEX_HAS_ALL_SYMBOLS = 1 << 0,
    ST_INDEX_HAS_BAD_DEBUG_DATA = 1 << 1,
    ST_INDEX_HAS_LOST_UNITS = 1 << 2,
    ST_INDEX_IS_ELF = 1 << 3,
    ST_INDEX_IS_64 = 1 << 4,
    ST_INDEX_IS_BIG_ENDIAN = 1 << 5,
    ST_INDEX_HAS_ORIGIN = 1 << 6, /* the root ends with the image base and the checksums */
};

/* A stripped copy lacks some of these parts, and a separate debug file others. */
enum st_content_part {
    ST_CONTENT_CODE,
    ST_CONTENT_EXPORTS,
    ST_CONTENT_SYMBOLS,
    ST_CONTENT_DWARF,
    ST_CONTENT_PARTS,
};

/* Of what the tables were made from. See locate/content_checksums.h. */
struct st_content_checksums {
    uint64_t checksums[ST_CONTENT_PARTS]; /* 0 for a part that the files lacked */
    uint64_t stamps[ST_CONTENT_PARTS];    /* of its file's inode and ctime, to save reading; or 0 */
};

/* One run of code that a unit owns. */
enum st_claim_column {
    ST_CLAIM_UNIT,
    ST_CLAIM_GAP, /* from the end of the claim before */
    ST_CLAIM_SIZE,
    ST_CLAIM_COLUMNS,
};

enum st_symbol_column {
    ST_SYMBOL_COLUMN_STEP, /* from the start of the symbol before */
    ST_SYMBOL_COLUMN_SIZE,
    ST_SYMBOL_COLUMN_NAME,
    ST_SYMBOL_COLUMN_FILE,
    ST_SYMBOL_COLUMN_RANK,
    ST_SYMBOL_COLUMN_FLAGS,
    ST_SYMBOL_COLUMNS,
};

/* Stands for a string that could not be read when the index was made. Its source is empty. */
#define ST_INDEX_LOST_STRING st_string_at(ST_STRINGS_PATHS, 0)

/* A part's checksum starts from its place, so that a part that has moved fails it too. */
ST_INLINE uint32_t st_index_part_seed(uint64_t offset)
{
    return ~(uint32_t)offset;
}
