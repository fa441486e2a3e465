/*
 * The lookup tables of one unit: everything that its debug data says of each byte of its code.
 *
 * A table is immutable and holds no pointer into the debug data, only references to strings.
 * Records link by number. Scopes and files count from 1, so that 0 can mean none.
 */
#pragma once

#include "table/address_index.h"
#include "table/packed.h"

/* Where a string is: a source in the low bits, and an offset above them. 0 is no string. */
typedef uint64_t st_string_ref;

enum st_string_source {
    ST_STRINGS_OWN, /* the table's `strings` */
    ST_STRINGS_MAIN,
    ST_STRINGS_PATHS,
    ST_STRINGS_SUPPLEMENT,
    ST_STRING_SOURCES,
};

#define ST_STRING_SOURCE_BITS 2

ST_INLINE st_string_ref st_string_at(enum st_string_source source, uint64_t offset)
{
    bool fits = offset >> (ST_PACKED_MAX_WIDTH - ST_STRING_SOURCE_BITS) == 0;
    return fits ? offset << ST_STRING_SOURCE_BITS | source : 0;
}

/* A row describes the bytes from its start up to the next row's. */
enum st_row_column {
    ST_ROW_SCOPE, /* the innermost */
    ST_ROW_FILE,  /* 0 where the line table has nothing */
    ST_ROW_LINE,
    ST_ROW_COLUMN,
    ST_ROW_DISCRIMINATOR,
    ST_ROW_COLUMNS,
};

/*
 * On request, a row of line 0 takes the position of the last row of its sequence that has a line,
 * with this bit in the column.
 */
#define ST_APPROXIMATE (1U << 31)

/* A scope is a function's own code, or one inlined call. */
enum st_scope_column {
    ST_SCOPE_PARENT, /* a lower number; 0 unless this is an inlined call */
    ST_SCOPE_FUNCTION,
    ST_SCOPE_CALL_FILE,
    ST_SCOPE_CALL_LINE,
    ST_SCOPE_CALL_COLUMN,
    ST_SCOPE_CALL_DISCRIMINATOR,
    ST_SCOPE_ENTRY_PC, /* see st_scope_entry_pc */
    ST_SCOPE_COLUMNS,
};

/* A scope's first address as a code offset of the module, and whether it has just one range. */
ST_INLINE uint64_t st_scope_entry_pc(uint32_t code_offset, bool is_contiguous)
{
    return (uint64_t)code_offset << 1 | is_contiguous;
}

enum st_function_column {
    ST_FUNCTION_NAME,
    ST_FUNCTION_FLAGS,
    ST_FUNCTION_FILE, /* where it is declared */
    ST_FUNCTION_LINE,
    ST_FUNCTION_COLUMNS,
};

enum st_function_flags {
    ST_FUNCTION_IS_PLAIN = 1 << 0, /* the name is not a linkage name, so a symbol may say more */
    ST_FUNCTION_IS_ADA = 1 << 1,   /* the language of its unit */
};

/* A path is these three joined, starting from the last one that is absolute. */
enum st_file_column {
    ST_FILE_ROOT,
    ST_FILE_DIRECTORY,
    ST_FILE_NAME,
    ST_FILE_COLUMNS,
};

/* What a table lacks because something could not be read. */
enum st_table_lack {
    ST_LACKS_NOTHING,
    ST_LACKS_SPLIT_UNIT,
    ST_LACKS_SUPPLEMENT,
    ST_LACKS_EVERYTHING, /* the unit is broken */
};

struct st_table {
    struct st_address_index address_index; /* the rows' starts, as offsets in the unit's layout */
    struct st_packed rows;
    struct st_packed scopes;
    struct st_packed functions;
    struct st_packed files;
    const char *strings;
    uint32_t strings_size;
    enum st_table_lack lack;
};

ST_INLINE uint32_t st_table_scope_at(const struct st_table *table, uint32_t offset)
{
    const uint8_t *row =
        st_packed_record(&table->rows, st_address_index_find(&table->address_index, offset));
    return (uint32_t)st_packed_get(&table->rows, row, ST_ROW_SCOPE);
}
