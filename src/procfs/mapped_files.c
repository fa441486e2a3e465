/* Getting at the file behind a mapping: see st_procfs_open_mapped. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/path.h"
#include "base/scan.h"
#include "procfs/procfs.h"

#define MAX_OWN_MAPS (256 * ST_MIB)

struct mapped_file_search {
    const struct st_mapping *mapping;
    bool map;
    struct st_path shown;  /* what the file is called */
    struct st_buffer path; /* the candidate */
    struct st_file *file;
    struct st_error *err;
};

/* What our own maps say of an address. The path is not set. */
static bool own_mapping_at(uintptr_t address, struct st_mapping *out)
{
    struct st_error ignored;
    ST_AUTO_FREE st_bytes text = {0};
    bool found = false;
    if (st_read_whole("/proc/self/maps", MAX_OWN_MAPS, &text, &ignored)) {
        struct st_slice rest = {(const char *)text.items, text.count};
        while (!found && st_parse_mapping(st_scan_until(&rest, '\n'), out)) {
            found = address - out->start < out->end - out->start;
        }
    }
    out->path = (struct st_slice){0};
    return found;
}

/* On overlayfs and btrfs, stat and the maps give one file different numbers. Ask the maps then. */
static bool is_mapped_file(const struct st_file *file, const struct st_mapping *mapping)
{
    if (file->opened_as.st_dev == mapping->device && file->opened_as.st_ino == mapping->inode) {
        return true;
    }
    struct st_mapping own;
    struct st_error ignored;
    int fd = st_file_dup(file, &ignored);
    if (fd < 0) {
        return false;
    }
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (page == MAP_FAILED) {
        return false;
    }
    bool found = own_mapping_at((uintptr_t)page, &own);
    munmap(page, 1);
    return found && own.device == mapping->device && own.inode == mapping->inode;
}

/* Tries the candidate and clears it. A `telling` one's failure is worth reporting. */
static bool try_path(struct mapped_file_search *search, bool is_telling)
{
    struct st_error err;
    struct stat status;
    const char *shown = search->mapping->path.text;
    const char *path = st_buffer_string(&search->path);
    if (!path) {
        st_fail_memory(&err);
    } else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        st_fail(&err, "%s: not a regular file", shown); /* opening a device may set it off */
    } else {
        search->file = st_file_open_as(path, search->shown.text, search->map, &err);
    }
    st_buffer_clear(&search->path);

    if (search->file && !is_mapped_file(search->file, search->mapping)) {
        st_file_close(search->file);
        search->file = NULL;
        st_fail_as(&err, ESTALE, "%s: this is no longer the file that is mapped", shown);
    }
    if (!search->file && (is_telling || err.code == ENOMEM) && search->err->code != ENOMEM) {
        *search->err = err;
    }
    return search->file != NULL;
}

static void put_entry(struct mapped_file_search *search, const struct st_procfs *process,
                      const char *name)
{
    char path[ST_PROCFS_PATH_SIZE];
    st_put(&search->path, st_procfs_path(process, name, path));
}

/* The kernel writes a newline in a path as \012. */
static void put_mapped_path(struct mapped_file_search *search)
{
    for (struct st_slice rest = search->mapping->path; rest.length > 0;) {
        if (st_scan_literal(&rest, "\\012")) {
            st_put_char(&search->path, '\n');
        } else {
            st_put_char(&search->path, rest.text[0]);
            st_scan_drop(&rest, 1);
        }
    }
}

/* A deleted file or a memfd may still be open in the process. */
static bool try_descriptors(struct mapped_file_search *search, const struct st_procfs *process)
{
    put_entry(search, process, "fd");
    const char *path = st_buffer_string(&search->path);
    DIR *folder = path ? opendir(path) : NULL;
    st_buffer_clear(&search->path);
    for (struct dirent *entry; folder && !search->file && (entry = readdir(folder));) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
            status.st_ino == search->mapping->inode) {
            put_entry(search, process, "fd/");
            st_put(&search->path, entry->d_name);
            try_path(search, false);
        }
    }
    if (folder) {
        closedir(folder);
    }
    return search->file != NULL;
}

static bool search_everywhere(struct mapped_file_search *search, const struct st_procfs *process)
{
    const struct st_mapping *mapping = search->mapping;
    put_entry(search, process, "map_files/");
    st_put_format(&search->path, "%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    if (try_path(search, false)) {
        return true;
    }
    put_entry(search, process, "root");
    put_mapped_path(search);
    if (try_path(search, true)) {
        return true;
    }
    put_mapped_path(search); /* the process has exited, or is in a chroot that we can see into */
    if (try_path(search, false)) {
        return true;
    }
    put_entry(search, process, "exe");
    return try_path(search, false) || try_descriptors(search, process);
}

/* Where ptrace is restricted, our own vDSO serves for a process of our own kind. */
static bool copy_own_vdso(const struct st_mapping *mapping, st_bytes *bytes)
{
    struct st_mapping own;
    uintptr_t start = getauxval(AT_SYSINFO_EHDR);
    bool is_alike = start > UINT32_MAX && mapping->start > UINT32_MAX &&
                    own_mapping_at(start, &own) && own.end - start == bytes->count;
    if (is_alike) {
        memcpy(bytes->items, (const void *)start, bytes->count);
    }
    return is_alike;
}

static struct st_file *copy_vdso(const struct st_procfs *process, const struct st_mapping *mapping,
                                 struct st_error *err)
{
    st_bytes bytes = {0};
    if (!st_vec_resize(&bytes, mapping->end - mapping->start)) {
        st_fail_memory(err);
        return NULL;
    }
    int fd = openat(process->folder, "mem", O_RDONLY | O_CLOEXEC);
    bool ok = fd >= 0 &&
              pread(fd, bytes.items, bytes.count, (off_t)mapping->start) == (ssize_t)bytes.count;
    if (fd >= 0) {
        close(fd);
    }
    if (!ok && !copy_own_vdso(mapping, &bytes)) {
        st_vec_free(&bytes);
        st_fail_as(err, EACCES, "[vdso]: cannot read the memory of process %d", process->pid);
        return NULL;
    }
    return st_file_adopt(mapping->path.text, &bytes, err);
}

static bool has_other_mounts(const struct st_procfs *process)
{
    struct stat ours;
    struct stat theirs;
    char path[ST_PROCFS_PATH_SIZE];
    return stat("/proc/self/ns/mnt", &ours) == 0 &&
           stat(st_procfs_path(process, "ns/mnt", path), &theirs) == 0 &&
           ours.st_ino != theirs.st_ino;
}

struct st_file *st_procfs_open_mapped(struct st_procfs *process, const struct st_mapping *mapping,
                                      bool map, struct st_error *err)
{
    if (st_mapping_is_vdso(mapping)) {
        return copy_vdso(process, mapping, err);
    }

    struct mapped_file_search search = {.mapping = mapping, .map = map, .err = err};
    char root[ST_PROCFS_PATH_SIZE];
    st_path_format(&search.shown, "%s%s",
                   has_other_mounts(process) ? st_procfs_path(process, "root", root) : "",
                   mapping->path.text);
    err->code = 0;
    if (!search_everywhere(&search, process) && (err->code == ENOENT || err->code == ESTALE)) {
        st_fail_as(err, err->code,
                   "%s: %s since process %d mapped it; reading the mapped file needs "
                   "CAP_CHECKPOINT_RESTORE or root",
                   mapping->path.text, err->code == ENOENT ? "deleted" : "replaced", process->pid);
    }
    st_buffer_free(&search.path);
    return search.file;
}
