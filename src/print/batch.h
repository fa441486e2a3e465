/* Answering a batch of addresses on all cores, with the output in the order of the input. */
#pragma once

#include "base/buffer.h"
#include "symbolize/batch.h"

struct st_batch_printer {
    struct st_lookup_batch batch;

    /* Writes the answer to address `index` of the batch. Threads call it side by side. */
    void (*put)(struct st_buffer *out, void *context, size_t index, uint64_t address,
                const struct symtrail_result *result);
    void *context;

    int fd;
    const char *output_name; /* for messages */
};

/* Returns when all of the output has been written. A query's `address` is its ELF address. */
bool st_print_results(struct st_batch_printer *printer, struct st_error *err);
