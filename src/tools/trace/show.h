/* `trace show`: all the instructions of a trace, or the last ones and the call stack. */
#pragma once

#include "tools/trace/lib/listing.h"
#include "tools/trace/reader.h"

struct st_show_options {
    struct st_trace_program *program;
    enum st_listing_style style;
    size_t last;        /* up to ST_MAX_RING; 0 for all */
    uint64_t end_index; /* the reader's */
    int fd;
    const char *output_name;
};

bool st_trace_show(struct st_trace_reader *reader, const struct st_show_options *options,
                   struct st_error *err);
