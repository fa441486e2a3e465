#include "procfs/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/scan.h"

#define MAX_TEXT (1024 * ST_MIB)
#define KERNEL_THREAD 0x00200000 /* PF_KTHREAD */

/* The argument of PROCMAP_QUERY in Linux's <linux/fs.h>, which older headers lack. */
struct maps_query {
    uint64_t size;
    uint64_t query_flags;
    uint64_t address;
    uint64_t start;
    uint64_t end;
    uint64_t flags;
    uint64_t page_size;
    uint64_t file_offset;
    uint64_t inode;
    uint32_t major;
    uint32_t minor;
    uint32_t name_size;
    uint32_t build_id_size;
    uint64_t name;
    uint64_t build_id;
};

#define QUERY _IOWR('f', 17, struct maps_query)
#define QUERY_COVERING_OR_NEXT 0x10

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_START_TIME = 22,
};

const char *st_procfs_path(const struct st_procfs *process, const char *name,
                           char path[ST_PROCFS_PATH_SIZE])
{
    (void)snprintf(path, ST_PROCFS_PATH_SIZE, "/proc/%d/%s", process->task, name);
    return path;
}

static struct st_slice slice_of_bytes(const st_bytes *bytes)
{
    return (struct st_slice){(const char *)bytes->items, bytes->count};
}

/* Reads a file of the process's folder. On failure errno is set. */
static bool read_entry(const struct st_procfs *process, const char *name, st_bytes *text)
{
    struct st_error err;
    char path[96];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d/%s", process->folder, name);
    text->count = 0;
    if (!st_read_whole(path, MAX_TEXT, text, &err)) {
        errno = err.code;
        return false;
    }
    return true;
}

static uint64_t stat_field(struct st_slice text, int number)
{
    /* The second field is a name in parentheses, which may hold anything. */
    const char *name_end = memrchr(text.text, ')', text.length);
    st_scan_drop(&text, name_end ? (size_t)(name_end + 1 - text.text) : text.length);
    for (int field = STAT_STATE; field < number; field++) {
        st_scan_word(&text);
    }
    uint64_t value = 0;
    st_scan_blanks(&text);
    st_scan_decimal(&text, &value);
    return value;
}

/* The last number of a line of /proc/PID/status. */
static uint64_t status_field(struct st_slice text, const char *label, uint64_t value)
{
    while (text.length > 0) {
        struct st_slice line = st_scan_until(&text, '\n');
        for (bool more = st_scan_literal(&line, label); more;) {
            st_scan_blanks(&line);
            more = st_scan_decimal(&line, &value);
        }
    }
    return value;
}

uint64_t st_procfs_inner_tid(const struct st_procfs *process, uint64_t tid)
{
    char name[ST_PROCFS_PATH_SIZE];
    ST_AUTO_FREE st_bytes text = {0};
    snprintf(name, sizeof name, "task/%u/status", (unsigned)tid);
    return process->inner_pid != process->pid && read_entry(process, name, &text)
               ? status_field(slice_of_bytes(&text), "NSpid:", tid)
               : tid;
}

static bool explain(const struct st_procfs *process, struct st_error *err)
{
    if (errno == ENOENT || errno == ESRCH) {
        return st_fail_as(err, ESRCH, "process %d has exited%s", process->pid,
                          process->folder < 0 ? ", or never was" : "");
    }
    if (errno == EACCES || errno == EPERM) {
        return st_fail_as(err, EACCES,
                          "process %d: no permission to read /proc/%d/maps; run as its user, or "
                          "with CAP_SYS_PTRACE",
                          process->pid, process->pid);
    }
    return st_fail_errno(err, "process %d", process->pid);
}

static bool read_identity(struct st_procfs *process, st_bytes *text, struct st_error *err)
{
    if (!read_entry(process, "status", text)) {
        return explain(process, err);
    }
    struct st_slice status = slice_of_bytes(text);
    uint64_t group = status_field(status, "Tgid:", (uint64_t)process->pid);
    process->inner_pid = (pid_t)status_field(status, "NStgid:", group);
    process->uid = (uid_t)status_field(status, "Uid:", 0);

    if (!read_entry(process, "stat", text)) {
        return explain(process, err);
    }
    struct st_slice stat = slice_of_bytes(text);
    struct timespec up;
    clock_gettime(CLOCK_BOOTTIME, &up);
    uint64_t at = stat_field(stat, STAT_START_TIME) / (uint64_t)sysconf(_SC_CLK_TCK);
    process->started = time(NULL) - up.tv_sec + (time_t)at;

    /* After vfork, our maps file would go on showing the parent once the child has run exec. */
    pid_t parent = (pid_t)stat_field(stat, STAT_PARENT);
    process->can_query = syscall(SYS_kcmp, process->pid, parent, KCMP_VM, 0, 0) != 0;
    return !(stat_field(stat, STAT_FLAGS) & KERNEL_THREAD) ||
           st_fail(err, "process %d is a kernel thread, whose addresses are the kernel's",
                   process->pid);
}

bool st_procfs_open(struct st_procfs *process, pid_t pid, struct st_error *err)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d", pid);
    *process = (struct st_procfs){.pid = pid, .task = pid, .maps = -1};
    process->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process->folder < 0) {
        return explain(process, err);
    }
    ST_AUTO_FREE st_bytes text = {0};
    return read_identity(process, &text, err);
}

void st_procfs_close(struct st_procfs *process)
{
    if (process->folder >= 0) {
        close(process->folder);
    }
    if (process->maps >= 0) {
        close(process->maps);
    }
}

/* Opens and reads one thread's maps, which are empty once it has ended. -1 with errno set. */
static int read_task_maps(const struct st_procfs *process, pid_t task, st_bytes *text)
{
    char name[48];
    (void)snprintf(name, sizeof name, "task/%d/maps", task);
    const char *entry = task == process->pid ? "maps" : name;
    int fd = openat(process->folder, entry, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && !(read_entry(process, entry, text) && (errno = ESRCH, text->count > 0))) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

static int read_living_maps(struct st_procfs *process, st_bytes *text)
{
    int fd = read_task_maps(process, process->task, text);
    if (fd >= 0 || errno == ENOMEM) {
        return fd;
    }

    int cause = errno;
    int tasks_fd = openat(process->folder, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *tasks = tasks_fd < 0 ? NULL : fdopendir(tasks_fd);
    for (struct dirent *entry; tasks && fd < 0 && (entry = readdir(tasks));) {
        pid_t task = (pid_t)strtol(entry->d_name, NULL, 10);
        fd = task > 0 ? read_task_maps(process, task, text) : -1;
        process->task = fd >= 0 ? task : process->task;
    }
    if (tasks) {
        closedir(tasks);
    } else if (tasks_fd >= 0) {
        close(tasks_fd);
    }
    errno = cause;
    return fd;
}

bool st_procfs_is_outdated(const struct st_procfs *process)
{
    char byte;
    ssize_t got = process->maps < 0 ? 1 : pread(process->maps, &byte, 1, 0);
    return got == 0 || (got < 0 && process->task == process->pid); /* other threads may just end */
}

bool st_procfs_read_maps(struct st_procfs *process, st_bytes *text, bool *ran_exec,
                         struct st_error *err)
{
    int fd = read_living_maps(process, text);
    if (fd < 0) {
        return explain(process, err);
    }

    char byte;
    ssize_t got = process->maps < 0 ? 1 : pread(process->maps, &byte, 1, 0);
    *ran_exec = got == 0;
    if (process->maps < 0) {
        process->maps = fd;
        return true;
    }
    if (got <= 0) {
        dup3(fd, process->maps, O_CLOEXEC); /* in one step, as other threads may be asking it */
    }
    close(fd);
    return true;
}

bool st_procfs_query(struct st_procfs *process, uint64_t runtime_addr, struct st_mapping *out)
{
    struct maps_query query = {sizeof query, QUERY_COVERING_OR_NEXT, runtime_addr};
    if (!process->can_query) {
        return false;
    }
    if (ioctl(process->maps, QUERY, &query) != 0) {
        if (errno == ENOTTY) {
            process->can_query = false;
        }
        out->start = out->end = UINT64_MAX;
        return errno == ENOENT;
    }
    out->start = query.start;
    out->end = query.end;
    out->file_offset = query.file_offset;
    out->device = makedev(query.major, query.minor);
    out->inode = query.inode;
    return true;
}

bool st_procfs_build_id(struct st_procfs *process, const struct st_mapping *mapping,
                        struct st_build_id *id)
{
    struct maps_query query = {
        .size = sizeof query,
        .address = mapping->start,
        .build_id = (uintptr_t)id->bytes,
        .build_id_size = sizeof id->bytes,
    };
    bool ok = ioctl(process->maps, QUERY, &query) == 0 && query.inode == mapping->inode;
    id->size = ok ? (uint8_t)query.build_id_size : 0;
    return id->size > 0;
}
