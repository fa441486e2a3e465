#include "profile/tasks.h"

#include <signal.h>

#include "base/path.h"
#include "live/host.h"

static void free_task(struct st_task *task)
{
    st_vec_free(&task->code);
    free(task);
}

void st_tasks_free(struct st_tasks *tasks)
{
    ST_VEC_EACH (task, &tasks->all) {
        free_task(*task);
    }
    st_vec_free(&tasks->all);
    st_vec_free(&tasks->unwatched);
    st_map_free(&tasks->by_tid);
}

static struct st_task *find_or_add(struct st_tasks *tasks, uint32_t tid)
{
    struct st_task *task = st_map_get_pointer(&tasks->by_tid, tid);
    if (task) {
        return task;
    }
    task = calloc(1, sizeof *task);
    if (!task || !st_vec_push(&tasks->all, task)) {
        free(task);
        return NULL;
    }
    *task = (struct st_task){.tid = tid, .is_stale = true};
    return st_map_put(&tasks->by_tid, tid, (uintptr_t)task) ? task : NULL;
}

/* A task that starts anew, perhaps under the number of one that has ended. */
static struct st_task *fresh_task(struct st_tasks *tasks, uint32_t tid)
{
    struct st_task *task = find_or_add(tasks, tid);
    if (task) {
        task->awaits_exec = task->is_in_exec = task->is_stale = task->is_gone = false;
        task->code.count = 0;
    }
    return task;
}

bool st_tasks_await_exec(struct st_tasks *tasks, uint32_t pid)
{
    struct st_task *task = fresh_task(tasks, pid);
    if (task) {
        task->awaits_exec = true;
    }
    return task != NULL;
}

/* The index of the first mapping that ends above the address. */
static size_t search(const struct st_task *process, uint64_t runtime_addr)
{
    size_t low = 0;
    for (size_t high = process->code.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (process->code.items[middle].end <= runtime_addr) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const struct st_code_mapping *st_task_code_at(const struct st_task *process, uint64_t runtime_addr)
{
    size_t index = search(process, runtime_addr);
    bool is_code = index < process->code.count && process->code.items[index].start <= runtime_addr;
    return is_code ? &process->code.items[index] : NULL;
}

/* The kernel reports no unmapping. None is needed: code runs only where it was mapped last. */
static bool map_code(struct st_tasks *tasks, struct st_task *process,
                     const struct st_mapping *mapping, uint64_t time_ns)
{
    struct st_segment *segment = st_segments_add(tasks->segments, process->tid, mapping, time_ns);
    if (!segment || !st_vec_reserve(&process->code, 2)) {
        return false;
    }
    process->is_in_exec = false;

    /* It replaces those from `first` up to `last`, but for what they have below and above it. */
    struct st_code_mapping *code = process->code.items;
    size_t first = search(process, mapping->start);
    size_t last = first;
    while (last < process->code.count && code[last].start < mapping->end) {
        last++;
    }
    struct st_code_mapping parts[3];
    size_t count = 0;
    if (first < last && code[first].start < mapping->start) {
        parts[count] = code[first];
        parts[count++].end = mapping->start;
    }
    parts[count++] = (struct st_code_mapping){mapping->start, mapping->end,
                                              segment->start - mapping->start, segment};
    if (first < last && code[last - 1].end > mapping->end) {
        parts[count] = code[last - 1];
        parts[count++].start = mapping->end;
    }

    memmove(code + first + count, code + last, (process->code.count - last) * sizeof *code);
    memcpy(code + first, parts, count * sizeof *code);
    process->code.count += count - (last - first);
    return true;
}

static void set_name(struct st_task *task, struct st_slice name)
{
    size_t length = st_min(name.length, sizeof task->name - 1);
    memcpy(task->name, name.text, length);
    task->name[length] = '\0';
}

/* If /proc cannot tell, the code stays unknown: what we had could give wrong names. */
static bool read_code(struct st_tasks *tasks, struct st_task *task, st_bytes *text)
{
    struct st_error err = {0};
    struct st_procfs process;
    st_mappings mappings = {0};
    bool ran_exec;
    if (st_procfs_open(&process, (pid_t)task->tid, &err) &&
        st_procfs_read_maps(&process, text, &ran_exec, &err)) {
        st_parse_mappings((struct st_slice){(char *)text->items, text->count}, &mappings, &err);
    }
    st_procfs_close(&process);

    bool ok = err.code != ENOMEM;
    ST_VEC_EACH (mapping, &mappings) {
        if (ok && mapping->flags & ST_MAPPING_EXECUTE) {
            ok = map_code(tasks, task, mapping, st_event_clock_ns());
        }
    }
    st_vec_free(&mappings);
    return ok;
}

static bool read_task(struct st_tasks *tasks, struct st_task *task, bool is_process)
{
    task->is_stale = false;
    task->code.count = 0;
    if (!st_proc_is_ours()) {
        return true;
    }

    struct st_error ignored;
    struct st_path path;
    st_bytes text = {0};
    st_path_format(&path, "/proc/%u/comm", task->tid);
    if (st_read_whole(path.text, ST_KIB, &text, &ignored) && text.count > 0) {
        set_name(task, (struct st_slice){(const char *)text.items, text.count - 1});
    }
    bool ok = !is_process || read_code(tasks, task, &text);
    st_vec_free(&text);
    return ok;
}

struct st_task *st_tasks_get(struct st_tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct st_task *task = find_or_add(tasks, tid);
    return task && (!task->is_stale || read_task(tasks, task, pid == tid)) ? task : NULL;
}

static bool apply_fork(struct st_tasks *tasks, const struct st_change *change)
{
    const struct st_task *parent = st_tasks_get(tasks, change->parent_pid, change->parent_tid);
    const struct st_task *process = st_tasks_get(tasks, change->parent_pid, change->parent_pid);
    struct st_task *child = parent && process ? fresh_task(tasks, change->tid) : NULL;
    if (!child) {
        return false;
    }
    memmove(child->name, parent->name, sizeof child->name);

    size_t count = change->pid == change->tid ? process->code.count : 0;
    if (count > 0 && st_vec_resize(&child->code, count)) {
        memcpy(child->code.items, process->code.items, count * sizeof *child->code.items);
    }
    return child->code.count == count;
}

void st_tasks_doubt(struct st_tasks *tasks, uint32_t pid)
{
    struct st_task *process = st_map_get_pointer(&tasks->by_tid, pid);
    if (process) {
        process->is_stale = true;
    }
}

static bool apply_exit(struct st_tasks *tasks, uint32_t tid)
{
    struct st_task *task = st_map_get_pointer(&tasks->by_tid, tid);
    if (!task || !task->is_in_exec) {
        return true;
    }
    task->is_in_exec = false;
    task->is_stale = true;
    return st_vec_push(&tasks->unwatched, tid);
}

bool st_tasks_apply(struct st_tasks *tasks, const struct st_change *change)
{
    struct st_task *task = NULL;
    switch (change->kind) {
    case ST_CHANGE_MAP:
        task = st_tasks_get(tasks, change->pid, change->pid);
        return task && map_code(tasks, task, &change->mapping, change->time_ns);
    case ST_CHANGE_FORK:
        return apply_fork(tasks, change);
    case ST_CHANGE_EXIT:
        return apply_exit(tasks, change->tid);
    case ST_CHANGE_EXEC:
        task = fresh_task(tasks, change->pid);
        break;
    case ST_CHANGE_NAME:
        task = st_tasks_get(tasks, change->pid, change->tid);
        break;
    case ST_CHANGE_LOST:
        ST_VEC_EACH (each, &tasks->all) {
            (*each)->is_stale = true;
            (*each)->awaits_exec = false;
        }
        return true;
    }
    if (task) {
        task->is_in_exec = change->kind == ST_CHANGE_EXEC;
        set_name(task, change->name);
    }
    return task != NULL;
}

bool st_tasks_sweep(struct st_tasks *tasks)
{
    bool ok = st_map_reset(&tasks->by_tid, tasks->all.count);
    size_t kept = 0;
    ST_VEC_EACH (each, &tasks->all) {
        struct st_task *task = *each;
        if (task->is_gone) {
            free_task(task);
            continue;
        }
        task->is_gone = kill((pid_t)task->tid, 0) != 0 && errno == ESRCH;
        tasks->all.items[kept++] = task;
        ok = ok && st_map_put(&tasks->by_tid, task->tid, (uintptr_t)task);
    }
    tasks->all.count = kept;
    return ok;
}
