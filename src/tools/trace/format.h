/*
 * What a format of traces implements. A new one is a file, and a row in the table of reader.c.
 *
 * The reader does what all formats share: it numbers the instructions, leaves out those not asked
 * for, checks new blocks against the program, and puts the input's name before each error.
 */
#pragma once

#include "tools/trace/input_stream.h"
#include "tools/trace/reader.h"

/* The reader's own, lent to the format from open to close. */
struct st_trace_source {
    struct st_input_stream *input; /* at its first byte */
    struct st_trace_options options;
    struct st_code code; /* the format adds to it */

    /* The format fills all but name, format and count. An xlen of 0 is left to the reader. If it
     * opens the trace in the middle, it sets count. */
    struct st_trace_facts facts;
};

struct st_trace_format {
    const char *name;

    /* Whether a trace that starts with these bytes has this format. */
    bool (*recognize)(struct st_slice head);

    /* Returns the format's state, or NULL. */
    void *(*open)(struct st_trace_source *source, struct st_error *err);

    /* Fills a zeroed batch, but for `code` and `first_index`. Never called after END or FAILED. */
    enum st_trace_status (*next)(void *state, struct st_batch *batch, struct st_error *err);

    void (*close)(void *state);

    /* Optional: warns of what it has read so far. Called once, at the end or before `close`. */
    void (*warn)(void *state);

    /* Optional: a looser `recognize`, asked only if no format passes that. */
    bool (*resembles)(struct st_slice head);
};
