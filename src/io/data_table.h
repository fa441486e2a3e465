/* A table of figures, as aligned text, CSV or JSON lines. */
#pragma once

#include "base/buffer.h"

enum st_data_table_style {
    ST_DATA_TABLE_TEXT,
    ST_DATA_TABLE_JSON,
    ST_DATA_TABLE_CSV,
};

struct st_column {
    const char *key;   /* in CSV and JSON; NULL leaves the column out of those */
    const char *title; /* in text; likewise */
};

struct st_cell {
    size_t end; /* in the table's content */
    bool is_number;
};

/* Set the first members, and zero the rest. Running out of memory shows when it is written. */
struct st_data_table {
    enum st_data_table_style style;
    const char *name; /* JSON's "table" */
    const struct st_column *columns;
    size_t column_count;

    /* The rest is private. */
    struct st_buffer content;
    ST_VEC(struct st_cell) cells;
};

/* Each of these fills the next cell, row by row. NULL, or a share of nothing, leaves it empty. */
void st_data_table_text(struct st_data_table *table, const char *text);
void st_data_table_count(struct st_data_table *table, uint64_t count);
void st_data_table_count_if(struct st_data_table *table, uint64_t count, bool applies);
void st_data_table_signed(struct st_data_table *table, int64_t number);
void st_data_table_size(struct st_data_table *table, uint64_t bytes);
void st_data_table_address(struct st_data_table *table, uint64_t address);
void st_data_table_percent(struct st_data_table *table, uint64_t part, uint64_t whole);
void st_data_table_per_thousand(struct st_data_table *table, uint64_t part, uint64_t whole);

/* Fills the next cell with the buffer's text, if it has any, and frees the buffer. */
void st_data_table_take_text(struct st_data_table *table, struct st_buffer *text);

/* Appends the table and frees it. Only text has the heading, and omits a table without rows. */
void st_data_table_finish(struct st_data_table *table, const char *heading, struct st_buffer *out);

/* A name from untrusted input as one field. */
void st_put_csv_text(struct st_buffer *out, const char *text);

/* "512 B", "32 KiB" */
void st_put_size(struct st_buffer *out, uint64_t bytes);
