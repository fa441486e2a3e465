/* Private to the views: the labels that the terminal and the page share. None is escaped. */
#pragma once

#include "tools/async/output/rows.h"

const char *st_async_kind_name(const struct st_async_node *node);
const char *st_async_state_name(const struct st_async_node *node);

/* "process 12 (app), at exit after 1.5 s: 3 roots, 10,002 futures" */
void st_async_put_heading(struct st_buffer *out, const struct st_async_tree *tree);

/* "src/main.rs:12". `folder` is the current one, which is left out; it may be empty. */
void st_async_put_location(struct st_buffer *out, const char *file, uint32_t line,
                           struct st_slice folder);

/* "CID 4, 3 polls, 1.2 ms", or nothing if the row was not traced. */
void st_async_put_figures(struct st_buffer *out, const struct st_async_row *row);

/* "blocked the executor in 2 polls, for up to 120 ms", or nothing. */
void st_async_put_blocking(struct st_buffer *out, const struct st_async_row *row);

/* "12 µs", with three digits at most. */
void st_async_put_duration(struct st_buffer *out, uint64_t ns);
