#include "tools/profile/tasks.h"

#include "base/must.h"
#include "base/path.h"
#include "procfs/host.h"
#include "procfs/procfs.h"

#define NEIGHBOURS_LAST_NS (10 * ST_NS_PER_MS)
#define REREAD_NS (100 * ST_NS_PER_MS)

static void free_task(struct st_task *task)
{
    st_vmas_free(&task->code);
    st_vec_free(&task->record.frames);
    st_walk_memo_free(&task->memo);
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

struct st_task *st_tasks_peek(struct st_tasks *tasks, uint32_t tid)
{
    struct st_task *task = st_map_get_pointer(&tasks->by_tid, tid);
    if (!task) {
        task = st_xnew(struct st_task);
        *task = (struct st_task){.tid = tid, .is_stale = true};
        st_vec_add(&tasks->all, task);
        st_must(st_map_put(&tasks->by_tid, tid, (uintptr_t)task));
    }
    return task;
}

/* A task that starts anew, perhaps under the number of one that has ended. */
static struct st_task *fresh_task(struct st_tasks *tasks, uint32_t tid)
{
    struct st_task *task = st_tasks_peek(tasks, tid);
    if (task->generator) {
        st_generator_end(task->generator);
    }
    task->awaits_exec = task->is_in_exec = task->is_stale = task->is_gone = false;
    task->is_watched = true;
    task->generator = task->inherited = NULL;
    task->code.count = 0;
    task->code_version = ++tasks->code_version;
    tasks->names_version++;
    return task;
}

void st_tasks_await_exec(struct st_tasks *tasks, uint32_t pid)
{
    struct st_task *task = fresh_task(tasks, pid);
    task->awaits_exec = true;
    tasks->exec_ns = task->born_ns = st_event_clock_ns();
}

static bool can_ask_proc(const struct st_tasks *tasks)
{
    return !tasks->is_replay && st_proc_is_ours();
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

    ST_CLEANUP(st_dict_free) struct st_dict seen = {0};
    bool has_proc = can_ask_proc(tasks);
    tasks->neighbours.count = 0;
    ST_VEC_EACH (task, &tasks->all) {
        uint64_t view[3];
        struct st_key key = ST_KEY(st_key_of(view));
        if (has_proc && (*task)->code.count > 0 && !(*task)->is_gone &&
            read_view((*task)->tid, view) && !st_dict_get(&seen, key)) {
            st_must(st_dict_put(&seen, key, true));
            st_vec_add(&tasks->neighbours, (*task)->tid);
        }
    }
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

static void add_jit_dump(struct st_tasks *tasks, struct st_task *process,
                         const struct st_mapping_event *event)
{
    struct st_error err;
    struct st_path path;
    int fd = st_segments_open_data(tasks->segments, event, &err);
    st_path_format(&path, "%.*s", (int)event->mapping->path.length, event->mapping->path.text);
    if (fd >= 0) {
        st_generator_add_dump(tasks->generators, st_tasks_generator(tasks, process), fd, path.text);
    } else {
        st_warn(tasks->generators->warner, "a jitdump file is not used: %s", err.message);
    }
}

/* The kernel reports no unmapping. None is needed: code runs only where it was mapped last. */
static void map_code(struct st_tasks *tasks, struct st_task *process,
                     const struct st_mapping *mapping, uint64_t time_ns)
{
    struct st_mapping_event event = {mapping, process->tid, time_ns, list_neighbours, tasks};
    if (st_is_jit_dump_path(mapping->path)) {
        add_jit_dump(tasks, process, &event);
        return;
    }

    struct st_segment *segment = st_segments_add(tasks->segments, &event);
    struct st_vma vma = segment->vma;
    vma.start = mapping->start;
    vma.end = mapping->end;
    st_must(st_vmas_map(&process->code, &vma));
    process->code_version = ++tasks->code_version;
    process->is_in_exec = false;
    tasks->has_heap_code |= st_slice_is(mapping->path, "[heap]");

    /* Only a living process can show us where its perf map is. Every one may have [vsyscall]. */
    if (segment->is_generated && (int64_t)mapping->start >= 0) {
        st_tasks_generator(tasks, process);
    }
}

static void set_name(struct st_tasks *tasks, struct st_task *task, struct st_slice name)
{
    tasks->names_version++;
    size_t length = st_min(name.length, sizeof task->name - 1);
    memcpy(task->name, name.text, length);
    task->name[length] = '\0';
}

/*
 * Takes the mapping at one address, or with 0 all of them. If /proc cannot tell, the code stays
 * unknown: what we had could give wrong names.
 */
static void read_code(struct st_tasks *tasks, struct st_task *task, uint64_t only)
{
    struct st_error err = {0};
    struct st_procfs process;
    ST_AUTO_FREE st_bytes text = {0};
    ST_AUTO_FREE st_mappings mappings = {0};
    bool ran_exec;
    if (st_procfs_open(&process, (pid_t)task->tid, &err) &&
        st_procfs_read_maps(&process, &text, &ran_exec, &err)) {
        st_parse_mappings((struct st_slice){(char *)text.items, text.count}, &mappings, &err);
    }
    st_procfs_close(&process);

    st_must(err.code != ENOMEM);
    ST_VEC_EACH (mapping, &mappings) {
        bool is_wanted = !only || (mapping->start <= only && only < mapping->end);
        if (is_wanted && mapping->flags & ST_MAPPING_EXECUTE) {
            map_code(tasks, task, mapping, st_event_clock_ns());
        }
    }
}

static void read_task(struct st_tasks *tasks, struct st_task *task, bool is_process)
{
    task->is_stale = false;
    task->code.count = tasks->is_replay ? task->code.count : 0;
    task->code_version = ++tasks->code_version;
    if (!can_ask_proc(tasks)) {
        return;
    }

    struct st_error ignored;
    struct st_path path;
    ST_AUTO_FREE st_bytes text = {0};
    st_path_format(&path, "/proc/%u/comm", task->tid);
    if (st_read_whole(path.text, ST_KIB, &text, &ignored) && text.count > 0) {
        set_name(tasks, task, (struct st_slice){(const char *)text.items, text.count - 1});
    }
    if (is_process) {
        read_code(tasks, task, 0);
    }
}

struct st_task *st_tasks_get(struct st_tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct st_task *task = st_tasks_peek(tasks, tid);
    if (task->is_stale) {
        read_task(tasks, task, pid == tid);
    }
    return task;
}

void st_tasks_look_for(struct st_tasks *tasks, struct st_task *process, uint64_t runtime_addr,
                       uint64_t time_ns)
{
    if (time_ns >= process->read_ns + REREAD_NS && can_ask_proc(tasks)) {
        process->read_ns = st_event_clock_ns();
        read_code(tasks, process, runtime_addr);
    }
}

static void apply_fork(struct st_tasks *tasks, const struct st_change *change)
{
    const struct st_task *parent = st_tasks_get(tasks, change->parent_pid, change->parent_tid);
    const struct st_task *process = st_tasks_get(tasks, change->parent_pid, change->parent_pid);
    struct st_task *child = fresh_task(tasks, change->tid);
    memmove(child->name, parent->name, sizeof child->name);
    child->born_ns = change->time_ns;
    child->is_starting = false;
    child->inherited = process->generator ? process->generator : process->inherited;
    if (change->pid == change->tid) {
        st_must(st_vmas_copy(&child->code, &process->code));
    }
}

/* A perf map from before the exec is a wrapper's work, unless the old program had generated code.
 */
static void apply_exec(struct st_tasks *tasks, const struct st_change *change)
{
    const struct st_task *old = st_map_get_pointer(&tasks->by_tid, change->pid);
    uint64_t born_ns = old && !old->generator ? old->born_ns : change->time_ns;
    struct st_task *task = fresh_task(tasks, change->pid);
    task->is_in_exec = task->is_starting = true;
    task->born_ns = born_ns;
    tasks->exec_ns = change->time_ns;
    set_name(tasks, task, change->name);
}

void st_tasks_doubt(struct st_tasks *tasks, uint32_t pid)
{
    struct st_task *process = st_map_get_pointer(&tasks->by_tid, pid);
    if (process) {
        process->is_stale = true;
    }
}

static void apply_exit(struct st_tasks *tasks, uint32_t tid)
{
    struct st_task *task = st_map_get_pointer(&tasks->by_tid, tid);
    if (task && task->is_in_exec) {
        task->is_in_exec = false;
        task->is_stale = true;
        st_vec_add(&tasks->unwatched, tid);
    }
}

void st_tasks_apply(struct st_tasks *tasks, const struct st_change *change)
{
    struct st_task *task;
    switch (change->kind) {
    case ST_CHANGE_MAP:
        task = st_tasks_get(tasks, change->pid, change->pid);
        map_code(tasks, task, &change->mapping, change->time_ns);
        break;
    case ST_CHANGE_FORK:
        apply_fork(tasks, change);
        break;
    case ST_CHANGE_EXIT:
        apply_exit(tasks, change->tid);
        break;
    case ST_CHANGE_EXEC:
        apply_exec(tasks, change);
        break;
    case ST_CHANGE_NAME:
        task = st_tasks_get(tasks, change->pid, change->tid);
        task->is_in_exec = false;
        set_name(tasks, task, change->name);
        break;
    case ST_CHANGE_LOST:
        ST_VEC_EACH (each, &tasks->all) {
            (*each)->is_stale = true;
            (*each)->awaits_exec = false;
        }
        break;
    case ST_CHANGE_BLOCK:
    case ST_CHANGE_PREEMPT:
    case ST_CHANGE_RESUME:
        break;
    }
}

void st_tasks_sweep(struct st_tasks *tasks)
{
    size_t kept = 0;
    ST_VEC_EACH (each, &tasks->all) {
        struct st_task *task = *each;
        if (task->is_gone) {
            st_map_remove(&tasks->by_tid, task->tid);
            free_task(task);
            continue;
        }
        task->is_gone = st_task_is_gone(task->tid);
        tasks->all.items[kept++] = task;
    }
    tasks->all.count = kept;
}
