/* Making the parts of an output on several threads, and writing them in order. */
#pragma once

#include "base/buffer.h"

/* One part, while it is being made. */
struct st_output_part {
    size_t index;
    struct st_buffer text; /* it starts empty */
    struct st_ordered_output *output;
};

struct st_parts {
    size_t count;
    unsigned jobs;
    size_t most_held; /* how many may be begun and not yet written; at least 1 */

    /* Fills part->text. Threads call it side by side. */
    bool (*make)(void *context, struct st_output_part *part, struct st_error *err);

    /* Writes and empties `text`, after which `done` parts are whole. One thread calls at a time. */
    bool (*write)(void *context, struct st_buffer *text, size_t done, struct st_error *err);
    void *context;
};

/* Returns when all parts have been written, or with the first failure of `make` or `write`. */
bool st_write_parts(const struct st_parts *parts, struct st_error *err);

/* For a part that grows large: waits for those before it, and writes `text`. False after a failure.
 */
bool st_output_part_write_early(const struct st_output_part *part, struct st_buffer *text);
