/* Private to the session: one snapshot of the kernel and of every user address space. */
#pragma once

#include "tools/async/guest/spaces.h"

/*
 * Fills an empty tree. If the target fails, the tree has what the instances remember. False when
 * memory is out.
 */
bool st_guest_snapshot(struct st_guest *guest, bool wants_locals, struct st_async_tree *tree,
                       struct st_error *err);

/* Sets the space's `owner` if a future surely drives the hart, which is in it. False when memory is
 * out. */
bool st_span_find_owner(struct st_guest *guest, struct st_guest_space *space,
                        const struct st_hart *hart);
