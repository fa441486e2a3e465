/*
 * What a reader collects of one unit, and the step that merges it into a table.
 *
 * A builder is working memory: one thread uses it for unit after unit. A zeroed one is ready for
 * st_builder_begin. Offsets are those of the unit's layout.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "table/flatten.h"
#include "table/table.h"

struct st_builder_row {
    uint32_t start;
    uint32_t file;
    uint32_t line;
    uint32_t column;
    uint32_t discriminator;
};

/* A run of rows with ascending starts. Of its last row only the start counts: the run's end. */
struct st_builder_sequence {
    size_t first_row;
    size_t last_row;
    uint32_t opening_file; /* the first position given, which tells folded functions apart */
    uint32_t opening_line;
};

struct st_builder_scope {
    uint64_t values[ST_SCOPE_COLUMNS];
};

struct st_builder_function {
    uint64_t values[ST_FUNCTION_COLUMNS];
};

struct st_builder_file {
    uint64_t values[ST_FILE_COLUMNS];
};

struct st_builder {
    ST_VEC(struct st_builder_row) rows;
    ST_VEC(struct st_builder_sequence) sequences; /* where they overlap, the first wins */
    ST_VEC(struct st_builder_scope) scopes;       /* parents before their children */
    st_ranges ranges;                             /* each value is a scope; the last wins */
    ST_VEC(struct st_builder_function) functions;
    ST_VEC(struct st_builder_file) files;
    ST_VEC(char) strings;
    st_u32s points; /* see table/sparse.h; none for a whole table */
    enum st_table_lack lack;
    bool out_of_memory; /* sticks until st_builder_finish reports it */

    /* Private to table/. */
    uint32_t size;
    bool has_twins; /* two sequences have the same bytes, as folded functions do */
    struct st_flat scope_segments;
    struct st_flat line_segments;
    st_ranges sequence_ranges;
    st_u32s starts;
    st_bytes records;
};

/* Empties the builder for a unit of `size` bytes of code. */
void st_builder_begin(struct st_builder *builder, uint32_t size);
void st_builder_free(struct st_builder *builder);

/* Copies a string into the table. */
st_string_ref st_builder_string(struct st_builder *builder, struct st_slice string);

/* These return the new record's number, or 0 when memory is out. */
uint32_t st_builder_add_file(struct st_builder *builder, st_string_ref root,
                             st_string_ref directory, st_string_ref name);
uint32_t st_builder_add_function(struct st_builder *builder,
                                 const struct st_builder_function *function);

ST_INLINE bool st_builder_wants(const struct st_builder *builder, uint32_t start, uint32_t end)
{
    return builder->points.count == 0 ? start < end : st_holds_point(&builder->points, start, end);
}

/* Adds bytes to a scope, if any of them are wanted. */
ST_INLINE void st_builder_add_range(struct st_builder *builder, uint32_t start, uint32_t end,
                                    uint32_t scope)
{
    if (st_builder_wants(builder, start, end) &&
        !st_vec_push(&builder->ranges, (struct st_range){start, end, scope})) {
        builder->out_of_memory = true;
    }
}

/* Makes a sequence of the rows from `first_row` on, or drops them if they span no bytes. */
void st_builder_end_sequence(struct st_builder *builder, size_t first_row, uint32_t opening_file,
                             uint32_t opening_line);

/* Works out which scope and which sequence holds each byte. Call it before those below. */
bool st_builder_flatten(struct st_builder *builder, struct st_error *err);

/* The row that holds the byte, or NULL. */
const struct st_builder_row *st_builder_row_at(const struct st_builder *builder, uint32_t offset);

/* Whether the line table has code that no scope covers, other than padding. */
bool st_builder_has_orphan_rows(const struct st_builder *builder);

/* Writes the table into the arena. */
bool st_builder_finish(struct st_builder *builder, struct st_arena *arena, struct st_table *table,
                       struct st_error *err);
