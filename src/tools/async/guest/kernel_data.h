/* All that one snapshot finds in a kernel's data besides its futures: threads and processes. */
#pragma once

#include "tools/async/guest/kernel_tasks.h"
#include "tools/async/guest/kernel_threads.h"

/* A zeroed one is empty. */
struct st_kernel_data {
    struct st_process_search *search;
    struct st_kernel_scan scan;
    st_kernel_threads threads;
    size_t cut_thread_count;
};

void st_kernel_data_free(struct st_kernel_data *data);

/* The kernel must have been found. Its threads get places in the tree's arena. */
void st_read_kernel_data(struct st_guest *guest, struct st_rust_target kernel,
                         const st_harts *harts, struct st_async_tree *tree,
                         struct st_kernel_data *data);

/*
 * Adds to the tasks of the kernel's futures one for each user thread that a kernel thread or a
 * table has. A future that only knows such a process loses its task.
 */
void st_add_owned_tasks(struct st_guest *guest, struct st_kernel_data *data,
                        const struct st_async_tree *tree, st_kernel_tasks *tasks);

/* Whether no thread and no process can have been missed. */
bool st_kernel_data_is_whole(const struct st_kernel_data *data);

/* Adds findings on what may be missing. */
void st_note_missing_tasks(const struct st_kernel_data *data, struct st_async_tree *tree);
