/* Private to the views: the labels that the terminal and the page share. None is escaped. */
#pragma once

#include "io/json.h"
#include "tools/async/output/rows.h"

const char *st_async_kind_name(const struct st_async_node *node);
const char *st_async_state_name(const struct st_async_node *node);

/* "process 12 (app), at exit after 1.5 s: 3 roots, 10,002 futures" */
void st_async_put_heading(struct st_buffer *out, const struct st_async_tree *tree);

/* The census has this many lines, of which any may be empty. */
#define ST_CENSUS_LINES 3

/* "tasks: 21 idle, 2 woken", "waiting for: 9 socket, 2 lock", "filter: 2 of 23 roots match" */
void st_async_put_census(struct st_buffer *out, const struct st_async_outline *outline,
                         unsigned line);

/* "task 4, woken, thread 12 (worker)", or nothing. */
void st_async_put_place(struct st_buffer *out, const struct st_async_row *row);
const char *st_async_task_state_name(const struct st_async_node *node);

/* "src/main.rs:12". `folder` is the current one, which is left out; it may be empty. */
void st_async_put_location(struct st_buffer *out, const char *file, uint32_t line,
                           struct st_slice folder);

/* "CID 4, 3 polls, 1.2 ms", or nothing if the row was not traced. */
void st_async_put_figures(struct st_buffer *out, const struct st_async_row *row);

/* "blocked the executor in 2 polls, for up to 120 ms", or nothing. */
void st_async_put_blocking(struct st_buffer *out, const struct st_async_row *row);

/* waits.c */

const char *st_wait_kind_name(unsigned kind);

/* "waits for a timer, 3.0 s left", or nothing. */
void st_async_put_waits(struct st_buffer *out, const struct st_async_row *row);

/* "TcpStream fd 9, peer 127.0.0.1:4000" */
void st_async_put_socket(struct st_buffer *out, const struct st_wait *wait);

/* The key `waits_for`. */
void st_async_put_wait_json(struct st_json *json, const struct st_wait *first);
void st_async_put_locals_json(struct st_json *json, const struct st_async_node *node);

/* Whether two get the same words, but for the time that is left. Either may be NULL. */
bool st_async_waits_read_alike(const struct st_wait *a, const struct st_wait *b);
