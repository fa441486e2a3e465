/* What `trace cache`, `trace branch` and `trace mem` share: the pass over a trace, and reports. */
#pragma once

#include "io/data_table.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/reader.h"

/* The first three are those of st_data_table_style. */
enum st_analysis_format {
    ST_ANALYSIS_TEXT,
    ST_ANALYSIS_JSON,
    ST_ANALYSIS_CSV,
    ST_ANALYSIS_SVG,
};

struct st_analysis {
    struct st_trace_reader *reader;
    struct st_trace_program *program;
    const struct st_warner *warner;
    unsigned jobs; /* at least 1 */
    enum st_analysis_format format;
    const char *table; /* the only one to write; NULL for all, or in CSV for the first */
    size_t top;        /* the most rows of a ranking */

    uint64_t instructions; /* st_analysis_read counts them */

    /* The rest is private. */
    size_t table_count;
    uint32_t first_hart;
    bool has_several_harts;
};

typedef bool st_batch_taker(void *context, const struct st_batch *batch, struct st_error *err);

/* Fails, saying what to do, if the trace lacks the instructions' bits or the accesses. */
bool st_analysis_require(const struct st_analysis *analysis, bool bits, bool accesses,
                         struct st_error *err);

/* Hands each batch to `take`. */
bool st_analysis_read(struct st_analysis *analysis, st_batch_taker *take, void *context,
                      struct st_error *err);

/* For a model of one core: warns, once, if the batches are of several harts. */
void st_analysis_check_hart(struct st_analysis *analysis, const struct st_batch *batch);

/* Starts a table, in the analysis's format. False if it is not wanted. */
bool st_analysis_table(struct st_analysis *analysis, struct st_data_table *table, const char *name,
                       const struct st_column *columns, size_t column_count);

/* Where an instruction is in the source. */
#define ST_SOURCE_COLUMNS                                                                          \
    {"function", "Function"}, {"file", NULL}, {"line", NULL}, {"reason", NULL},                    \
    {                                                                                              \
        NULL, "Source"                                                                             \
    }

/* Fills a column for the pc of that step of the code, and then those. */
void st_analysis_add_source(const struct st_analysis *analysis, struct st_data_table *table,
                            uint32_t step);

struct symtrail_result st_analysis_look_up(const struct st_analysis *analysis, uint32_t step);

/* In text, the line above the tables. */
void st_analysis_put_heading(const struct st_analysis *analysis, struct st_buffer *out);

/* Something to rank by its count. Ties go by address. */
struct st_ranked {
    uint64_t count;
    uint64_t address;
    uint32_t id;
};

typedef ST_VEC(struct st_ranked) st_ranking;

/* Sorts, highest first, and keeps the top. */
void st_analysis_rank(const struct st_analysis *analysis, st_ranking *ranking);

/* Calls work(context, i) for each i below `count`, on the analysis's threads. */
void st_analysis_share(const struct st_analysis *analysis, size_t count,
                       void (*work)(void *, size_t), void *context);
