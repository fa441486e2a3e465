/* A line that a terminal or a mail has cut into pieces of one width. */
#pragma once

#include "base/buffer.h"

/* It begins as zeros. */
struct st_cut_line {
    struct st_buffer text;
    size_t count; /* of pieces; set it to 0 to forget them */
    size_t width;
    size_t last_length;
};

/*
 * Adds a line. If it may be a further piece of those before it, this returns them all as one,
 * with slack after it, until the next call; else an empty text.
 */
struct st_slice st_cut_line_add(struct st_cut_line *cut, struct st_slice line);
