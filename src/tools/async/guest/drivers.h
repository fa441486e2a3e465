/*
 * Private to the session: which of the futures that lead to a user thread drives it.
 *
 * A parent that waits for a process has a pointer to it too, and may be just as near.
 */
#pragma once

#include "tools/async/guest/owners.h"

/*
 * Leaves one claim for each thread, in the order of their nodes. Where nothing tells the driver,
 * that is one of the rivals, and `is_disputed`.
 */
void st_choose_drivers(struct st_async_spaces *spaces, const struct st_async_tree *tree,
                       st_ownerships *claims);

/* Whether more speaks for the claim than that its future knows the process. */
bool st_is_sure_driver(struct st_async_spaces *spaces, const struct st_async_tree *tree,
                       const struct st_ownership *claim);

/* Whether the poll of a kernel's future, or what that calls directly, returns to user mode. */
bool st_enters_user_mode(struct st_async_spaces *spaces, const char *type);
