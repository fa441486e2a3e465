#include "tools/profile/tasks.h"

#include "base/path.h"
#include "procfs/host.h"
#include "procfs/procfs.h"

#define NEIGHBOURS_LAST_NS (10 * ST_NS_PER_MS)
#define REREAD_NS (100 * ST_NS_PER_MS)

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
    st_vec_free(&tasks->neighbours);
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
    if (!task || (task->generator && !st_generator_end(task->generator))) {
        return NULL;
    }
    task->awaits_exec = task->is_in_exec = task->is_stale = task->is_gone = false;
    task->is_watched = true;
    task->generator = task->inherited = NULL;
    task->code.count = 0;
    return task;
}

bool st_tasks_await_exec(struct st_tasks *tasks, uint32_t pid)
{
    struct st_task *task = fresh_task(tasks, pid);
    if (task) {
        task->awaits_exec = true;
        tasks->exec_ns = task->born_ns = st_event_clock_ns();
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

/* A process's mount namespace and root folder, as numbers. False if it is gone. */
static bool read_view(uint32_t pid, uint64_t view[3])
{
    struct st_path path;
    struct stat mounts;
    struct stat root;
    if (!st_path_format(&path, "/proc/%u/ns/mnt", pid) || stat(path.text, &mounts) != 0 ||
        !st_path_format(&path, "/proc/%u/root", pid) || stat(path.text, &root) != 0) {
        return false;
    }
    view[0] = mounts.st_ino;
    view[1] = root.st_dev;
    view[2] = root.st_ino;
    return true;
}

static const st_u32s *list_neighbours(void *context)
{
    struct st_tasks *tasks = context;
    if (st_event_clock_ns() - tasks->neighbours_ns < NEIGHBOURS_LAST_NS) {
        return &tasks->neighbours;
    }

    struct st_dict seen = {0};
    bool ok = st_proc_is_ours();
    tasks->neighbours.count = 0;
    ST_VEC_EACH (task, &tasks->all) {
        uint64_t view[3];
        struct st_key key = ST_KEY(st_key_of(view));
        if (ok && (*task)->code.count > 0 && !(*task)->is_gone && read_view((*task)->tid, view) &&
            !st_dict_get(&seen, key)) {
            ok = st_dict_put(&seen, key, true) && st_vec_push(&tasks->neighbours, (*task)->tid);
        }
    }
    st_dict_free(&seen);
    tasks->neighbours_ns = st_event_clock_ns();
    return &tasks->neighbours;
}

struct st_generator *st_tasks_generator(struct st_tasks *tasks, struct st_task *process)
{
    if (!process->generator) {
        process->generator = st_generators_add(tasks->generators, process->tid, process->born_ns,
                                               process->inherited);
    }
    return process->generator;
}

/* The kernel reports no unmapping. None is needed: code runs only where it was mapped last. */
static bool map_code(struct st_tasks *tasks, struct st_task *process,
                     const struct st_mapping *mapping, uint64_t time_ns)
{
    struct st_mapping_event event = {mapping, process->tid, time_ns, list_neighbours, tasks};
    struct st_segment *segment = st_segments_add(tasks->segments, &event);
    if (!segment || !st_vec_reserve(&process->code, 2)) {
        return false;
    }

    /* Only a living process can show us where its perf map is. Every one may have [vsyscall]. */
    if (segment->is_generated && (int64_t)mapping->start >= 0 &&
        !st_tasks_generator(tasks, process)) {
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

/*
 * Takes the mapping at one address, or with 0 all of them. If /proc cannot tell, the code stays
 * unknown: what we had could give wrong names.
 */
static bool read_code(struct st_tasks *tasks, struct st_task *task, st_bytes *text, uint64_t only)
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
        bool is_wanted = !only || (mapping->start <= only && only < mapping->end);
        if (ok && is_wanted && mapping->flags & ST_MAPPING_EXECUTE) {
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
    bool ok = !is_process || read_code(tasks, task, &text, 0);
    st_vec_free(&text);
    return ok;
}

struct st_task *st_tasks_get(struct st_tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct st_task *task = find_or_add(tasks, tid);
    return task && (!task->is_stale || read_task(tasks, task, pid == tid)) ? task : NULL;
}

bool st_tasks_look_for(struct st_tasks *tasks, struct st_task *process, uint64_t runtime_addr,
                       uint64_t time_ns)
{
    if (time_ns < process->read_ns + REREAD_NS || !st_proc_is_ours()) {
        return true;
    }
    st_bytes text = {0};
    process->read_ns = st_event_clock_ns();
    bool ok = read_code(tasks, process, &text, runtime_addr);
    st_vec_free(&text);
    return ok;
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
    child->born_ns = change->time_ns;
    child->is_starting = false;
    child->inherited = process->generator ? process->generator : process->inherited;

    size_t count = change->pid == change->tid ? process->code.count : 0;
    if (count > 0 && st_vec_resize(&child->code, count)) {
        memcpy(child->code.items, process->code.items, count * sizeof *child->code.items);
    }
    return child->code.count == count;
}

/* A perf map from before the exec is a wrapper's work, unless the old program had generated code.
 */
static bool apply_exec(struct st_tasks *tasks, const struct st_change *change)
{
    const struct st_task *old = st_map_get_pointer(&tasks->by_tid, change->pid);
    uint64_t born_ns = old && !old->generator ? old->born_ns : change->time_ns;
    struct st_task *task = fresh_task(tasks, change->pid);
    if (task) {
        task->is_in_exec = task->is_starting = true;
        task->born_ns = born_ns;
        tasks->exec_ns = change->time_ns;
        set_name(task, change->name);
    }
    return task != NULL;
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
        return apply_exec(tasks, change);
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
        task->is_in_exec = false;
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
        task->is_gone = st_task_is_gone(task->tid);
        tasks->all.items[kept++] = task;
        ok = ok && st_map_put(&tasks->by_tid, task->tid, (uintptr_t)task);
    }
    tasks->all.count = kept;
    return ok;
}
