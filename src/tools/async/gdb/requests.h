/*
 * The script's requests, other than the user's commands.
 *
 *     target ...          what GDB is debugging now; see engine.c
 *     ended               it has ended
 *     hit THREAD          the thread is at one of our breakpoints; all placements, if there are new
 *     watch IS_ON         whether to catch programs as they are loaded; all placements
 *     image THREAD        the image that its pc is in, if any
 *     images THREAD       those in its address space
 *     await THREAD LINE   nothing, or the address of the future that may suspend on that line and
 *                         that of its state; then a role, an address, a register and an offset for
 *                         each probe of its function
 *
 * An image or a placement is two words: a program's path, and its load bias.
 */
#pragma once

#include "tools/async/gdb/engine.h"

struct st_gdb_reply {
    ST_VEC(const char *) words;
    struct st_arena arena;
};

void st_gdb_reply_number(struct st_gdb_reply *reply, uint64_t number);

/* Carries one out, and appends to the reply. */
bool st_gdb_serve(struct st_gdb_engine *engine, const struct st_gdb_message *request,
                  struct st_gdb_reply *reply, struct st_error *err);
