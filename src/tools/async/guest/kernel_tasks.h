/*
 * Which future of the kernel is the task that runs each user thread.
 *
 * A future that runs a process must be able to switch to its page tables, so its state leads to
 * them. A parent that waits for a process has a pointer to it too, and may be just as near, so
 * candidates are ranked.
 */
#pragma once

#include "tools/async/guest/process_search.h"

#define ST_NO_NODE SIZE_MAX

struct st_kernel_task {
    size_t node;  /* ST_NO_NODE if no future runs it */
    size_t root;  /* of the node's tree */
    bool is_held; /* the object that has the trap frame has this future too */
    struct st_user_thread user;

    /* In a kernel with threads: the place of the one that serves it, or NULL. */
    const char *kernel_place;

    /* The later steps of a snapshot set these. */
    bool is_ambiguous; /* several futures lead to this thread, and nothing tells which runs it */
    const struct st_hart *hart; /* that the thread is on, or NULL */
    const char *place;          /* of the thread's roots */
};

typedef ST_VEC(struct st_kernel_task) st_kernel_tasks;

/*
 * Lists one task for each thread among the tree's nodes, which are the kernel's, and scans their
 * spaces. Where nothing tells which it is, that is one of the candidates, and `is_ambiguous`.
 */
void st_find_kernel_tasks(struct st_guest *guest, struct st_process_search *search,
                          const struct st_async_tree *tree, st_kernel_tasks *tasks);

/* Records a hit, from which the ranking learns what the kernel was polling when a space ran. */
void st_guest_note_poll(struct st_guest *guest, struct st_guest_space *space,
                        const struct st_hart *hart, const struct st_probe *probe);

/* Whether more speaks for the task than that its future knows the process. */
bool st_kernel_task_is_sure(struct st_guest *guest, const struct st_async_tree *tree,
                            const struct st_kernel_task *task);

/* Whether the poll of a kernel's future, or what that calls directly, returns to user mode. */
bool st_enters_user_mode(struct st_guest *guest, const char *type);
