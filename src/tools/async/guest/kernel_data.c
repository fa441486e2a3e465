#include "tools/async/guest/kernel_data.h"

#include <inttypes.h>

#include "tools/async/guest/process_table.h"

#define MOST_HOPS 2 /* from an object with a trap frame to its tables */

void st_kernel_data_free(struct st_kernel_data *data)
{
    st_process_search_free(data->search);
    st_kernel_scan_free(&data->scan);
    st_vec_free(&data->threads);
}

void st_read_kernel_data(struct st_guest *guest, struct st_rust_target kernel,
                         const st_harts *harts, struct st_async_tree *tree,
                         struct st_kernel_data *data)
{
    data->search = st_process_search_new(guest, kernel, harts);
    st_scan_kernel_data(guest, st_process_search_reader(data->search), harts, &data->scan);
    data->cut_thread_count =
        st_find_kernel_threads(guest, data->search, harts, &data->scan, &data->threads);
    ST_VEC_EACH (thread, &data->threads) {
        thread->place =
            thread->hart
                ? st_async_tree_format(tree, "hart %td", thread->hart - harts->items)
                : st_async_tree_format(tree, "kernel thread at 0x%" PRIx64, thread->owner.addr);
    }
}

/* Without a trap frame, all threads of a process look alike. */
static bool may_be_same(const struct st_user_thread *a, const struct st_user_thread *b)
{
    bool have_frames = a->frame.addr && b->frame.addr;
    return a->tables.root == b->tables.root &&
           (!have_frames ||
            memcmp(a->registers.values, b->registers.values, sizeof a->registers.values) == 0);
}

/* `is_thread` says that a saved context has led to it, which beats a future that knows it. */
static bool add_owned(struct st_guest *guest, const struct st_async_tree *tree,
                      struct st_kernel_task added, bool is_thread, st_kernel_tasks *tasks)
{
    size_t kept = 0;
    bool is_known = false;
    ST_VEC_EACH (task, tasks) {
        bool is_same = may_be_same(&task->user, &added.user);
        bool is_weaker = task->node == ST_NO_NODE
                             ? !task->user.frame.addr && added.user.frame.addr && !task->hart
                             : (is_thread || !task->user.frame.addr) &&
                                   !st_kernel_task_is_sure(guest, tree, task);
        if (!is_same || !is_weaker) {
            is_known |= is_same && !(added.hart && task->node == ST_NO_NODE);
            tasks->items[kept++] = *task;
        }
    }

    tasks->count = kept;
    added.node = added.root = ST_NO_NODE;
    if (!is_known) {
        st_vec_add(tasks, added);
    }
    return !is_known;
}

static void add_threads(struct st_guest *guest, const struct st_kernel_data *data,
                        const struct st_async_tree *tree, st_kernel_tasks *tasks)
{
    bool has_contexts = data->scan.contexts.count > 0;
    ST_VEC_EACH (thread, &data->threads) {
        struct st_kernel_task task = {
            .user = thread->user,
            .kernel_place = thread->is_stale ? NULL : thread->place,
            .hart = thread->user_hart,
        };
        if (thread->user.tables.levels && add_owned(guest, tree, task, has_contexts, tasks)) {
            guest->has_process_table |= has_contexts;
        }
    }
}

void st_add_owned_tasks(struct st_guest *guest, struct st_kernel_data *data,
                        const struct st_async_tree *tree, st_kernel_tasks *tasks)
{
    ST_AUTO_FREE st_user_threads found = {0};
    ST_VEC_EACH (process, &data->scan.processes) {
        struct st_user_thread thread;
        if (st_find_user_thread(data->search, &(st_rust_values){process, 1, 1}, MOST_HOPS,
                                &thread) &&
            thread.frame.addr) {
            st_vec_add(&found, thread);
        }
    }
    ST_VEC_EACH (image, &guest->kernel.images) {
        if (!image->program->index && st_guest_elf_is_kernel(image->program)) {
            st_search_process_table(guest, data->search, *image, &found);
        }
    }

    add_threads(guest, data, tree, tasks);
    ST_VEC_EACH (thread, &found) {
        guest->has_process_table |=
            add_owned(guest, tree, (struct st_kernel_task){.user = *thread}, false, tasks);
    }
}

bool st_kernel_data_is_whole(const struct st_kernel_data *data)
{
    return data->search && !data->scan.is_cut && data->cut_thread_count == 0;
}

void st_note_missing_tasks(const struct st_kernel_data *data, struct st_async_tree *tree)
{
    size_t wakers = data->scan.lost_waker_count;
    size_t threads = data->cut_thread_count;
    if (wakers) {
        st_async_tree_add_finding(
            tree, "Tasks of the kernel may be missing: %zu %s to no task that we can read.", wakers,
            wakers == 1 ? "waker points" : "wakers point");
    }
    if (threads) {
        st_async_tree_add_finding(
            tree, "Futures may be missing: %zu blocked %s of the kernel could not be unwound.",
            threads, threads == 1 ? "thread" : "threads");
    }
    if (data->scan.is_cut) {
        st_async_tree_add_finding(
            tree, "Tasks and processes may be missing: the kernel's data is too large to follow.");
    }
}
