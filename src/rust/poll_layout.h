/* What a poll function's types say of how it is called. */
#pragma once

#include "rust/functions.h"

/* Steps to the next child of the DIE that the walk began at which has this tag. */
bool st_next_child(struct st_die_walk *walk, uint16_t tag);
bool st_first_child(const struct st_die *parent, uint16_t tag, struct st_die *child);

/* `poll` is the type Poll<T>. */
struct st_poll_layout st_poll_layout_of(const struct st_die *poll);
