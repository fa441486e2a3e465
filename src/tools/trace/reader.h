/* Reading a trace of any format, told by its content, in constant memory. One thread at a time. */
#pragma once

#include "base/error.h"
#include "tools/trace/lib/batch.h"
#include "tools/trace/lib/facts.h"

struct st_trace_program; /* tools/trace/lib/program/program.h */
struct st_trace_reader;

struct st_trace_options {
    bool wants_accesses; /* each of these costs time */
    bool wants_writes;
    bool wants_timings;
    bool wants_all_state; /* among the writes; see batch.h */
    unsigned xlen;        /* 32 or 64; 0 to take it from the trace or the program */
    const char *format;   /* NULL to tell it from the content */
    const char *pattern;  /* of the log's lines, in place of a format; see logs/pattern.h */

    /* These leave instructions out; the rest keep their indices. */
    bool has_hart;
    uint32_t hart;
    uint64_t first_index;
    uint64_t end_index; /* the first that is not wanted, where reading stops; 0 for none */

    /* Optional. It gives the bits that a log lacks, and each new block is checked against it. */
    struct st_trace_program *program;
    bool may_misfetch; /* it is of a core under test; see tools/trace/lib/program/validator.h */
    const struct st_warner *warner;
};

/* The name of each format in turn, then NULL. */
const char *st_trace_format_name(size_t number);

/* `path` may be "-", a pipe, or compressed. It and the options' pointers outlive the reader. */
struct st_trace_reader *st_trace_open(const char *path, const struct st_trace_options *options,
                                      struct st_error *err);
void st_trace_close(struct st_trace_reader *reader);

enum st_trace_status {
    ST_TRACE_BATCH,
    ST_TRACE_END, /* warnings on the trace as a whole have been given */
    ST_TRACE_FAILED,
};

enum st_trace_status st_trace_next(struct st_trace_reader *reader, struct st_batch *batch,
                                   struct st_error *err);

/* Takes wants_accesses back, for good. Some later batches may still have accesses. */
void st_trace_drop_accesses(struct st_trace_reader *reader);

const struct st_trace_facts *st_trace_facts(const struct st_trace_reader *reader);

/* It lasts until the reader is closed. */
const struct st_code *st_trace_code(const struct st_trace_reader *reader);
