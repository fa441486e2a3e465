#include "tools/profile/jit_history.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/must.h"
#include "base/path.h"
#include "procfs/host.h"

/* Of a process that has already exited, we can only suppose that it saw the machine as we do. */
static int open_folder(struct st_procfs *process, uint32_t pid, uint64_t born_ns)
{
    struct st_error ignored;
    char path[ST_PROCFS_PATH_SIZE];
    int folder = -1;
    if (st_proc_is_ours()) {
        if (st_procfs_open(process, (pid_t)pid, &ignored)) {
            folder = open(st_procfs_path(process, "root/tmp", path), O_PATH | O_CLOEXEC);
        }
        st_procfs_close(process);
    }
    if (folder >= 0 || born_ns == 0) {
        return folder;
    }
    process->inner_pid = process->inner_pid ? process->inner_pid : (pid_t)pid;
    process->uid = process->uid ? process->uid : geteuid();
    process->started = (time_t)(st_real_time_of_event(born_ns) / ST_NS_PER_SECOND);
    return open("/tmp", O_PATH | O_CLOEXEC);
}

void st_jit_history_init(struct st_jit_history *history, uint32_t pid, uint64_t born_ns,
                         int watcher, const struct st_warner *warner)
{
    struct st_procfs process = {0};
    *history = (struct st_jit_history){
        .born_ns = born_ns,
        .watcher = watcher,
        .watch = -1,
        .folder = open_folder(&process, pid, born_ns),
    };
    st_must(st_perf_map_init(&history->map, &process, warner));
}

/* The recording's clock may be any, so the lines count as written after all its samples. */
void st_jit_history_init_past(struct st_jit_history *history, uint32_t pid,
                              const struct st_warner *warner)
{
    struct st_procfs process = {.inner_pid = (pid_t)pid, .uid = geteuid()};
    *history = (struct st_jit_history){
        .watcher = -1, .watch = -1, .folder = open("/tmp", O_PATH | O_CLOEXEC)};
    st_must(st_perf_map_init(&history->map, &process, warner));
    st_jit_history_refresh(history);
    st_jit_history_close(history);
    ST_VEC_EACH (line, &history->lines) {
        line->earliest_ns = 0;
        line->latest_ns = UINT64_MAX;
    }
}

static void close_file(struct st_jit_history *history)
{
    if (history->watch >= 0) {
        inotify_rm_watch(history->watcher, history->watch);
    }
    st_file_close(history->file);
    history->watch = -1;
    history->file = NULL;
}

void st_jit_history_close(struct st_jit_history *history)
{
    close_file(history);
    if (history->folder >= 0) {
        close(history->folder);
    }
    history->folder = -1;
}

void st_jit_history_free(struct st_jit_history *history)
{
    st_jit_history_close(history);
    st_perf_map_free(&history->map);
    st_jit_lines_free(&history->lines);
}

struct time_interval {
    uint64_t earliest_ns;
    uint64_t latest_ns;
};

/*
 * A file's time is that of the kernel's coarse clock. That moves in whole ticks, and only at a
 * tick, so it may be two behind. The time counts only if it fits what we saw.
 */
static struct time_interval time_of_last_write(const struct st_jit_history *history)
{
    struct timespec tick;
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    struct timespec stamp = history->file->opened_as.st_mtim;
    struct time_interval seen = {history->checked_ns, st_event_clock_ns()};
    uint64_t stamp_ns = st_nanoseconds(stamp) - st_real_time_of_event(0);
    struct time_interval both = {st_max(seen.earliest_ns, stamp_ns),
                                 st_min(seen.latest_ns, stamp_ns + 2 * st_nanoseconds(tick))};
    return stamp.tv_nsec != 0 && both.earliest_ns <= both.latest_ns ? both : seen;
}

static void read_new_lines(struct st_jit_history *history)
{
    struct st_file *file = history->file;
    if (!file || st_perf_map_is_read(&history->map, file)) {
        return;
    }

    bool has_grown;
    ST_AUTO_FREE st_named_ranges ranges = {0};
    struct time_interval last_write = time_of_last_write(history);
    st_must(st_perf_map_read(&history->map, file, &ranges, &has_grown));
    ranges.count = last_write.latest_ns < history->born_ns ? 0 : ranges.count;
    ST_VEC_EACH (range, &ranges) {
        bool ends_file = range == st_vec_last(&ranges) && history->map.place.consumed == file->size;
        uint64_t earliest_ns = ends_file ? last_write.earliest_ns : history->checked_ns;
        st_jit_lines_add(&history->lines,
                         (struct st_jit_line){*range, earliest_ns, last_write.latest_ns});
    }
}

static void follow_file(struct st_jit_history *history)
{
    struct stat status;
    struct st_file *file = history->file;
    if (!file || fstat(file->fd, &status) != 0 || st_is_same_version(&status, &file->opened_as)) {
        return;
    }
    file->opened_as = status;
    file->size = (uint64_t)status.st_size;
    read_new_lines(history);
}

/* Takes up the file that has the name now, if that is another than the one that we hold. */
static void follow_name(struct st_jit_history *history)
{
    struct stat status;
    const char *name = strrchr(history->map.path->chars, '/') + 1;
    const struct st_file *held = history->file;
    if (fstatat(history->folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        (held && held->fd >= 0 && held->opened_as.st_ino == status.st_ino)) {
        return;
    }

    struct st_path path;
    st_path_format(&path, "/proc/self/fd/%d/%s", history->folder, name);
    close_file(history);
    st_must(st_perf_map_open(&history->map, path.text, &status, &history->file));
    if (history->file && history->file->fd < 0) {
        history->file->fd = st_file_dup(history->file, &(struct st_error){0});
    }
    if (history->file) {
        history->watch = inotify_add_watch(history->watcher, path.text, IN_MODIFY | IN_DONT_FOLLOW);
    }
    read_new_lines(history);
}

void st_jit_history_refresh(struct st_jit_history *history)
{
    uint64_t now = st_event_clock_ns();
    if (history->folder >= 0) {
        follow_file(history);
        follow_name(history);
    }
    history->checked_ns = now;
}
