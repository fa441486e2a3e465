/* One snapshot of a guest: its kernel, and under the kernel's tasks each user address space. */
#pragma once

#include "tools/async/guest/spaces.h"

/* Fills an empty tree. If the target fails, the tree has what the instances remember. */
void st_guest_snapshot(struct st_guest *guest, bool wants_locals, struct st_async_tree *tree);

/* The kernel's future that runs the user code on the hart, if that is sure. */
struct st_future_id st_guest_task_of_hart(struct st_guest *guest, const struct st_hart *hart);
