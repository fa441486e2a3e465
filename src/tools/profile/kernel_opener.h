/* Opening the running kernel while other work goes on, since it is slow to list its symbols. */
#pragma once

#include "symbolize/symbolizer.h"

/* A zeroed one has not begun. */
struct st_kernel_opener {
    const char
        *saved_list; /* of the symbols of the kernel with this id; NULL for the running one */
    struct st_build_id saved_id;

    /* The rest is private. */
    struct symtrail *symbolizer;
    struct symtrail_source *kernel;
    struct st_error err;
    pthread_t thread;
    bool has_thread;
    bool has_begun;
};

/* Begins on another thread, if it has not yet and the symbolizer may use one. */
void st_kernel_opener_begin(struct st_kernel_opener *opener, struct symtrail *symbolizer);

/* Opens the kernel, or waits for that. The opener keeps the source. NULL on failure. */
struct symtrail_source *st_kernel_opener_get(struct st_kernel_opener *opener,
                                             struct symtrail *symbolizer, struct st_error *err);

void st_kernel_opener_free(struct st_kernel_opener *opener);
