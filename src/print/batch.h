/* Answering a batch of addresses on all cores, with the output in the order of the input. */
#pragma once

#include "base/buffer.h"
#include "symbolize/source.h"

struct st_batch_printer {
    struct symtrail_source *source;
    uint32_t flags; /* of symtrail_lookup */

    /* Writes the answer to address `index` of the batch. Threads call it side by side. */
    void (*put)(struct st_buffer *out, const void *style, size_t index, uint64_t address,
                const struct symtrail_result *result);
    const void *style;

    int fd;
    const char *output_name; /* for messages */
};

/* Returns when all of the output has been written. */
bool st_print_batch(const struct st_batch_printer *printer, const uint64_t *addresses, size_t count,
                    struct st_error *err);
