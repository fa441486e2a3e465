/* A line without what terminals, editors and web pages leave in it. */
#pragma once

#include "base/buffer.h"

/*
 * Drops colour codes, byte order marks, DOS's end-of-file mark and NULs, which also undoes ASCII in
 * UTF-16 or UTF-32. The result is the line itself, or a copy in `room` that slack follows.
 * When memory is out it is empty, and `room` has failed.
 */
struct st_slice st_visible_text(struct st_slice line, struct st_buffer *room);

/* Likewise, and no-break spaces become plain ones. */
struct st_slice st_plain_text(struct st_slice line, struct st_buffer *room);

/* A quick test of any number of lines. If it is true, neither function would change one. */
bool st_is_surely_plain(struct st_slice text);
