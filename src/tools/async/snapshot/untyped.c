/* The tasks of a program that was built without types: each is a root with nothing below it. */
#include "rust/runtimes/untyped.h"

#include "base/sort.h"
#include "tools/async/snapshot/state.h"

static int compare_tasks(const void *left, const void *right)
{
    const struct st_untyped_task *a = left;
    const struct st_untyped_task *b = right;
    return st_compare(a->id, b->id) ?: st_compare(a->header, b->header);
}

static void note_missing_data(struct st_snapshot *self, const struct st_rust_index *index)
{
    if (index->has_untyped_tasks) {
        st_async_tree_add_finding(self->tree,
                                  "%s has no types in its debug data, so its tasks have only their "
                                  "names. Set `debug = true` in Cargo.toml to see what they await.",
                                  index->module->path);
    }
    if (index->missing_unit_count > 0) {
        st_async_tree_add_finding(
            self->tree, "Futures may be missing, since %zu .dwo file%s of %s could not be found.",
            index->missing_unit_count, st_plural(index->missing_unit_count), index->module->path);
    }
}

void st_add_untyped_tasks(struct st_snapshot *self, const st_u64s *scan_hits)
{
    bool has_any = false;
    for (size_t i = 0; i < self->input->rust.module_count; i++) {
        has_any |= st_has_untyped_tasks(self->input->rust.modules[i].index);
        note_missing_data(self, self->input->rust.modules[i].index);
    }

    ST_AUTO_FREE ST_VEC(struct st_untyped_task) tasks = {0};
    for (size_t i = 0; has_any && i < scan_hits->count; i++) {
        struct st_untyped_task task;
        if (!st_stack_around(self, scan_hits->items[i]) &&
            st_read_untyped_task(&self->reader, scan_hits->items[i], &task)) {
            st_vec_add(&tasks, task);
        }
    }

    st_vec_sort(&tasks, compare_tasks);
    ST_VEC_EACH (task, &tasks) {
        struct st_async_node node = {
            .name = task->name,
            .state = task->is_running ? ST_STATE_RUNNING : ST_STATE_PENDING,
            .task_state = task->is_running ? ST_TASK_STATE_RUNNING
                          : task->is_woken ? ST_TASK_STATE_WOKEN
                                           : ST_TASK_STATE_IDLE,
            .task_id = task->id,
            .is_library = task->is_library,
            .polls = ST_POLLS_UNKNOWN,
        };
        st_vec_add(&self->tree->nodes, node);
    }
}
