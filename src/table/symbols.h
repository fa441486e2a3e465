/* A table of symbols from any format, and which of them names each byte. */
#pragma once

#include "base/scan.h"
#include "io/lazy_section.h"
#include "table/address_index.h"

#define ST_SYMBOL_NAME_SOURCES 4

/* A module has one table, and one layout, for each. */
enum st_space {
    ST_SPACE_CODE,
    ST_SPACE_DATA,
    ST_SPACES,
};

enum st_symbol_flags {
    ST_SYMBOL_UNSIZED = 1 << 0, /* `end` is only the end of its section */
    ST_SYMBOL_WHOLE = 1 << 1,   /* no other symbol takes any of its bytes; set by the table */
    ST_SYMBOL_DATA = 1 << 2,    /* its type says so, whatever its section is; an index omits it */
};

struct st_symbol {
    uint32_t start; /* offsets in the table's layout */
    uint32_t end;
    uint32_t name; /* offsets in the table's names[source] */
    uint32_t file; /* of its source file's name; 0 for none */
    uint8_t source;
    uint8_t rank; /* among aliases, the highest is the default name; then the first added */
    uint16_t flags;
};

typedef ST_VEC(struct st_symbol) st_symbols;

/* The rank of a local function or variable. All labels rank below it. */
#define ST_RANK_TYPED 3

ST_INLINE uint8_t st_symbol_rank(bool is_typed, bool is_local, bool is_weak)
{
    return (uint8_t)(ST_RANK_TYPED * is_typed + (is_local ? 0 : 1 + !is_weak));
}

/* Mapping symbols ($x, $d, $xrv32i...) and the assembler's local labels name nothing. */
ST_INLINE bool st_symbol_name_is_marker(struct st_slice name)
{
    return name.length == 0 || st_slice_starts(name, ".L") ||
           (name.length >= 2 && name.text[0] == '$' && strchr("adtx", name.text[1]));
}

struct st_symbol_table {
    struct st_address_index address_index;
    const uint32_t *numbers; /* per segment: a symbol's index plus one, or 0 */
    const struct st_symbol *symbols;
    uint32_t count;
    struct st_lazy_section *names[ST_SYMBOL_NAME_SOURCES];
};

/*
 * Makes all but table->names. The innermost sized symbol names a byte. An unsized one reaches the
 * next symbol, and is ignored inside a sized one. False when memory is out.
 */
bool st_symbol_table_build(struct st_symbol_table *table, const st_symbols *symbols, uint32_t limit,
                           struct st_arena *arena);

/* The symbol that names the byte at `offset`, which is below the limit; or NULL. */
ST_INLINE const struct st_symbol *st_symbol_table_find(const struct st_symbol_table *table,
                                                       uint32_t offset)
{
    uint32_t number = table->numbers[st_address_index_find(&table->address_index, offset)];
    return number ? &table->symbols[number - 1] : NULL;
}

/* The next best name for the same bytes, or NULL. */
ST_INLINE const struct st_symbol *st_symbol_next_alias(const struct st_symbol_table *table,
                                                       const struct st_symbol *symbol)
{
    bool found = symbol > table->symbols && symbol[-1].start == symbol->start &&
                 symbol[-1].end == symbol->end;
    return found ? symbol - 1 : NULL;
}

ST_INLINE struct st_slice st_symbol_name(const struct st_symbol_table *table,
                                         const struct st_symbol *symbol)
{
    return st_lazy_section_string(table->names[symbol->source], symbol->name);
}
