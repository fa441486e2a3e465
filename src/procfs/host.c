#include "procfs/host.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/scan.h"
#include "io/file.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc /* the kernel's PROC_PID_INIT_INO */

bool st_proc_is_ours(void)
{
    char link[16] = {0};
    return readlink("/proc/self", link, sizeof link - 1) > 0 && strtol(link, NULL, 10) == getpid();
}

uint32_t st_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? (uint32_t)status.st_ino : 0;
}

bool st_sees_whole_machine(void)
{
    return st_pid_namespace() == INITIAL_PID_NAMESPACE;
}

bool st_list_tasks(uint32_t pid, st_u32s *ids, struct st_error *err)
{
    struct st_path path;
    st_path_format(&path, pid ? "/proc/%u/task" : "/proc", pid);
    DIR *folder = opendir(path.text);
    if (!folder) {
        return st_fail_errno(err, "%s", path.text);
    }

    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        struct st_slice name = st_slice_of(entry->d_name);
        uint64_t id;
        ok = !st_scan_decimal(&name, &id) || st_vec_push(ids, (uint32_t)id);
    }
    closedir(folder);
    return ok || st_fail_memory(err);
}

long st_kernel_setting(const char *name, long fallback)
{
    struct st_path path;
    struct st_error err;
    ST_AUTO_FREE st_bytes text = {0};
    st_path_format(&path, "/proc/sys/kernel/%s", name);
    bool ok = st_read_whole(path.text, ST_KIB, &text, &err) && st_vec_push(&text, 0);
    return ok ? strtol((const char *)text.items, NULL, 10) : fallback;
}

static uint64_t monotonic_offset_ns; /* modulo 2^64: it may be negative */

/* The line reads "monotonic SECONDS NANOSECONDS". */
static void read_monotonic_offset(void)
{
    static const char label[] = "monotonic";
    struct st_error ignored;
    ST_AUTO_FREE st_bytes text = {0};
    bool ok = st_read_whole("/proc/self/timens_offsets", ST_KIB, &text, &ignored) &&
              st_vec_push(&text, 0);
    char *at = ok ? strstr((char *)text.items, label) : NULL;
    if (at) {
        monotonic_offset_ns = (uint64_t)strtoll(at + strlen(label), &at, 10) * ST_NS_PER_SECOND;
        monotonic_offset_ns += strtoull(at, NULL, 10);
    }
}

uint64_t st_event_clock_ns(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_monotonic_offset);
    return st_clock_ns(CLOCK_MONOTONIC) - monotonic_offset_ns;
}

uint64_t st_real_time_of_event(uint64_t event_ns)
{
    return st_clock_ns(CLOCK_REALTIME) - st_event_clock_ns() + event_ns;
}

bool st_task_is_gone(uint32_t id)
{
    return kill((pid_t)id, 0) != 0 && errno == ESRCH;
}
