#include "tools/profile/subjects.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/map.h"
#include "base/must.h"
#include "base/path.h"
#include "base/scan.h"
#include "base/sort.h"
#include "io/file.h"
#include "procfs/host.h"

#define LONGEST_LIST (64 * ST_MIB)

static int open_if_cgroup(const char *path)
{
    struct statfs system;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && (fstatfs(fd, &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC)) {
        close(fd);
        return -1;
    }
    return fd;
}

static int open_under_mount(const char *name)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    int fd = -1;
    for (const struct mntent *mount; fd < 0 && mounts && (mount = getmntent(mounts));) {
        struct st_path path;
        if (strcmp(mount->mnt_type, "cgroup2") == 0 &&
            st_path_format(&path, "%s/%s", mount->mnt_dir, name)) {
            fd = open_if_cgroup(path.text);
        }
    }
    if (mounts) {
        endmntent(mounts);
    }
    return fd;
}

/* A cgroup's id is the inode of its folder. */
static bool open_cgroup(struct st_subjects *subjects, const char *name, struct st_error *err)
{
    struct stat status;
    int fd = open_if_cgroup(name);
    fd = fd >= 0 || !*name ? fd : open_under_mount(name);
    if (fd < 0) {
        return st_fail_as(err, ENOENT,
                          "%s: no such cgroup of version 2; give its folder, or the path that "
                          "follows 0:: in /proc/PID/cgroup",
                          name);
    }
    if (fstat(fd, &status) != 0) {
        close(fd);
        return st_fail_errno(err, "%s", name);
    }
    subjects->cgroup_fd = fd;
    subjects->cgroup_id = status.st_ino;
    return true;
}

static struct st_inferior *add_inferior(struct st_subjects *subjects)
{
    st_vec_add(&subjects->inferiors, (struct st_inferior){0});
    return st_vec_last(&subjects->inferiors);
}

bool st_subjects_open(struct st_subjects *subjects, const struct st_subject_choice *choice,
                      struct st_error *err)
{
    *subjects = (struct st_subjects){.choice = choice};
    if (choice->command) {
        return st_inferior_fork(add_inferior(subjects), choice->command,
                                choice->diverts_output ? ST_INFERIOR_DIVERTED : 0, err);
    }
    if (choice->tid) {
        return st_inferior_find(add_inferior(subjects), choice->tid, err);
    }

    struct st_inferior all;
    bool ok = st_inferior_find(&all, 0, err);
    ST_VEC_EACH (pid, &choice->pids) {
        ok = ok && st_inferior_find(add_inferior(subjects), *pid, err);
    }
    return ok && (!choice->cgroup || open_cgroup(subjects, choice->cgroup, err));
}

int st_subjects_close(struct st_subjects *subjects)
{
    int status = -1;
    ST_VEC_EACH (inferior, &subjects->inferiors) {
        status = st_inferior_close(inferior);
    }
    st_vec_free(&subjects->inferiors);
    if (subjects->cgroup_id) {
        close(subjects->cgroup_fd);
    }
    return status;
}

/* The file reads "PID (NAME) STATE PARENT ...", and the name may have anything in it. */
static uint32_t parent_of(uint32_t pid, st_bytes *text)
{
    struct st_path path;
    struct st_error ignored;
    st_path_format(&path, "/proc/%u/stat", pid);
    text->count = 0;
    const uint8_t *name_end = st_read_whole(path.text, ST_MIB, text, &ignored) && text->count > 0
                                  ? memrchr(text->items, ')', text->count)
                                  : NULL;
    if (!name_end) {
        return 0;
    }

    uint64_t parent = 0;
    struct st_slice rest = {(const char *)name_end + 1,
                            (size_t)(text->items + text->count - name_end - 1)};
    st_scan_word(&rest);
    st_scan_blanks(&rest);
    st_scan_decimal(&rest, &parent);
    return (uint32_t)parent;
}

static void add_once(st_u32s *pids, struct st_map *listed, uint32_t pid)
{
    if (!st_map_get(listed, pid)) {
        st_must(st_map_put(listed, pid, true));
        st_vec_add(pids, pid);
    }
}

struct parenthood {
    uint64_t parent;
    uint32_t child;
};

/* We may be among them, if the subject is the shell that has started us. */
static bool add_descendants(st_u32s *pids, struct st_map *listed, struct st_error *err)
{
    ST_AUTO_FREE st_u32s all = {0};
    ST_AUTO_FREE st_bytes text = {0};
    ST_AUTO_FREE ST_VEC(struct parenthood) pairs = {0};
    if (!st_list_tasks(0, &all, err)) {
        return false;
    }
    ST_VEC_EACH (pid, &all) {
        if (*pid != (uint32_t)getpid()) {
            st_vec_add(&pairs, (struct parenthood){parent_of(*pid, &text), *pid});
        }
    }

    st_vec_sort_by(&pairs, parent);
    for (size_t next = 0; next < pids->count; next++) {
        uint32_t parent = pids->items[next];
        size_t at = ST_PARTITION_POINT(i, pairs.count, pairs.items[i].parent < parent);
        for (; at < pairs.count && pairs.items[at].parent == parent; at++) {
            add_once(pids, listed, pairs.items[at].child);
        }
    }
    return true;
}

/* A cgroup may go at any time. The depth is that of the tree. NOLINTNEXTLINE(misc-no-recursion) */
static void add_members(int parent, const char *name, st_u32s *pids, struct st_map *listed)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : st_must(fdopendir(fd));
    if (!folder) {
        return;
    }

    struct st_path path;
    struct st_error ignored;
    ST_AUTO_FREE st_bytes text = {0};
    st_path_format(&path, "/proc/self/fd/%d/cgroup.procs", fd);
    st_read_whole(path.text, LONGEST_LIST, &text, &ignored);
    struct st_slice list = {(const char *)text.items, text.count};
    for (uint64_t pid; st_scan_decimal(&list, &pid); st_scan_literal(&list, "\n")) {
        if (pid != 0) { /* it is outside our PID namespace */
            add_once(pids, listed, (uint32_t)pid);
        }
    }

    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_type == DT_DIR && st_is_folder_member(entry)) {
            add_members(fd, entry->d_name, pids, listed);
        }
    }
    closedir(folder);
}

bool st_subjects_list(const struct st_subjects *subjects, st_u32s *pids, struct st_error *err)
{
    ST_CLEANUP(st_map_free) struct st_map listed = {0};
    pids->count = 0;
    if (subjects->cgroup_id) {
        add_members(subjects->cgroup_fd, ".", pids, &listed);
        return true;
    }
    if (subjects->inferiors.count == 0) {
        return st_list_tasks(0, pids, err);
    }
    ST_VEC_EACH (inferior, &subjects->inferiors) {
        add_once(pids, &listed, inferior->pid);
    }
    return subjects->choice->pids.count == 0 || add_descendants(pids, &listed, err);
}
