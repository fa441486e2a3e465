/*
 * Which of the kernel's futures that lead to a user thread is the task that runs it.
 *
 * A parent that waits for a process has a pointer to it too, and may be just as near.
 */
#pragma once

#include "tools/async/guest/kernel_tasks.h"

/* Records a hit, from which the ranking learns what the kernel was polling when a space ran. */
void st_guest_note_poll(struct st_guest *guest, struct st_guest_space *space,
                        const struct st_hart *hart, const struct st_probe *probe);

/*
 * Leaves one task for each thread, in the order of their nodes. Where nothing tells which it is,
 * that is one of the candidates, and `is_ambiguous`.
 */
void st_choose_kernel_tasks(struct st_guest *guest, const struct st_async_tree *tree,
                            st_kernel_tasks *tasks);

/* Whether more speaks for the task than that its future knows the process. */
bool st_kernel_task_is_sure(struct st_guest *guest, const struct st_async_tree *tree,
                            const struct st_kernel_task *task);

/* Whether the poll of a kernel's future, or what that calls directly, returns to user mode. */
bool st_enters_user_mode(struct st_guest *guest, const char *type);
