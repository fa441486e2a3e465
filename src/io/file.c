#include "io/file.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/path.h"
#include "io/overwrite.h"
#include "io/sigbus.h"

#define READ_STEP (64 * ST_KIB)

/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

static struct rlimit inherited_limit; /* zero until it is raised */

static struct st_file *new_file(const char *shown_as, struct st_error *err)
{
    struct st_file *file = calloc(1, sizeof *file);
    char *path = strdup(shown_as);
    if (!file || !path) {
        free(file);
        free(path);
        st_fail_memory(err);
        return NULL;
    }
    file->path = path;
    file->fd = -1;
    return file;
}

/* Maps the file with a page of slack after it. A file that cannot be mapped is read instead. */
static void map_file(struct st_file *file)
{
    if (file->size == 0 || file->size > SIZE_MAX / 4) {
        return;
    }

    /* The kernel aligns a file mapping to suit its page cache, so that goes first. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t rounded = st_align_up(file->size, page);
    uint8_t *mapping = mmap(NULL, rounded + page, PROT_READ, MAP_PRIVATE, file->fd, 0);
    if (mapping == MAP_FAILED) {
        return;
    }

    int slack_flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap(mapping + rounded, page, PROT_READ, slack_flags, -1, 0) == MAP_FAILED ||
        !st_sigbus_protect(mapping, rounded)) {
        munmap(mapping, rounded + page);
        return;
    }
    file->storage = mapping;
    file->mapped_size = rounded + page;
    file->bytes = mapping;
}

static bool open_regular(struct st_file *file, const char *path, struct st_error *err)
{
    file->fd = open(path, OPEN_FLAGS);
    if (file->fd < 0 || fstat(file->fd, &file->opened_as) != 0) {
        return st_fail_errno(err, "%s", file->path);
    }
    if (S_ISDIR(file->opened_as.st_mode)) {
        return st_fail_as(err, EISDIR, "%s: is a directory", file->path);
    }
    if (!S_ISREG(file->opened_as.st_mode)) {
        return st_fail(err, "%s: not a regular file", file->path);
    }
    file->size = (uint64_t)file->opened_as.st_size;
    return true;
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_same_content(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && is_same_time(a->st_mtim, b->st_mtim);
}

/* An inode's number is given out again once it is free, but its ctime cannot be set back. */
bool st_is_same_version(const struct stat *a, const struct stat *b)
{
    return st_is_same_file(a, b) && has_same_content(a, b) && is_same_time(a->st_ctim, b->st_ctim);
}

bool st_file_is_at(const struct st_file *file, const char *path)
{
    struct stat now;
    return stat(path, &now) == 0 && st_is_same_version(&now, &file->opened_as);
}

/* A new descriptor has the lowest free number, so that tells how many are taken. */
static bool are_descriptors_scarce(int newest)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)newest >= limit.rlim_cur / 2;
}

/*
 * The kernel's name for the file outlasts a change of folder, and the process that we found it by.
 * A container's file or a deleted one has no such name here, but is still under /proc/PID.
 */
static const char *lasting_path(const struct st_file *file, const char *path, struct st_path *name)
{
    struct st_path link;
    st_path_format(&link, "/proc/self/fd/%d", file->fd);
    ssize_t length = readlink(link.text, name->text, sizeof name->text - 1);
    name->text[length > 0 ? length : 0] = '\0';
    if (st_file_is_at(file, name->text)) {
        return name->text;
    }
    bool is_own_descriptor =
        st_path_is_under(path, "/proc/self") || st_path_is_under(path, "/dev/fd");
    return *path == '/' && !is_own_descriptor ? path : NULL;
}

static void give_up_descriptor(struct st_file *file, const char *path)
{
    struct st_path name;
    const char *lasting = lasting_path(file, path, &name);
    file->reopen_path = lasting ? strdup(lasting) : NULL;
    if (file->reopen_path) {
        close(file->fd);
        file->fd = -1;
    }
}

static struct st_file *open_file(const char *path, const char *shown_as, struct st_error *err)
{
    struct st_file *file = new_file(shown_as, err);
    if (!file || !open_regular(file, path, err)) {
        st_file_close(file);
        return NULL;
    }
    return file;
}

struct st_file *st_file_peek(const char *path, struct st_error *err)
{
    return open_file(path, path, err);
}

struct st_file *st_file_open_as(const char *path, const char *shown_as, bool map,
                                struct st_error *err)
{
    struct st_file *file = open_file(path, shown_as, err);
    if (!file) {
        return NULL;
    }
    st_note_input(&file->opened_as);
    if (map) {
        map_file(file);
    }
    if (are_descriptors_scarce(file->fd)) {
        give_up_descriptor(file, path);
    }
    return file;
}

struct st_file *st_file_open(const char *path, bool map, struct st_error *err)
{
    return st_file_open_as(path, path, map, err);
}

struct st_file *st_file_adopt(const char *shown_as, st_bytes *bytes, struct st_error *err)
{
    struct st_file *file = new_file(shown_as, err);
    if (!file) {
        st_vec_free(bytes);
        return NULL;
    }
    file->storage = bytes->items;
    file->bytes = bytes->items;
    file->size = bytes->count;
    *bytes = (st_bytes){0};
    return file;
}

void st_file_close(struct st_file *file)
{
    if (!file) {
        return;
    }
    if (file->mapped_size) {
        st_sigbus_unprotect(file->storage);
        munmap(file->storage, file->mapped_size);
    } else {
        free(file->storage);
    }
    if (file->fd >= 0) {
        close(file->fd);
    }
    free(file->reopen_path);
    free(file->path);
    free(file);
}

int st_file_dup(const struct st_file *file, struct st_error *err)
{
    struct stat now;
    int fd = file->reopen_path ? open(file->reopen_path, OPEN_FLAGS)
                               : fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 && errno != ENOENT) {
        st_fail_errno(err, "cannot open it again");
    } else if (fd < 0 || (file->reopen_path &&
                          (fstat(fd, &now) != 0 || !st_is_same_version(&now, &file->opened_as)))) {
        st_fail_as(err, ESTALE, "changed while in use");
    } else {
        return fd;
    }
    if (fd >= 0) {
        close(fd);
    }
    return -1;
}

void st_file_narrow(struct st_file *file, uint64_t offset, uint64_t size)
{
    assert(st_fits(offset, size, file->size));
    file->start += offset;
    file->size = size;
    if (file->bytes) {
        file->bytes += offset;
    }
}

static bool read_at(int fd, uint64_t position, uint8_t *to, size_t size, struct st_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, to + done, size - done, (off_t)(position + done));
        if (got == 0) {
            return st_fail_as(err, ESTALE, "truncated while in use");
        }
        if (got < 0 && errno != EINTR) {
            return st_fail_errno(err, "cannot read at %#" PRIx64, position + done);
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool st_file_read(const struct st_file *file, uint64_t offset, void *to, size_t size,
                  struct st_error *err)
{
    if (!st_fits(offset, size, file->size)) {
        return st_fail(err, "truncated: %zu bytes at %#" PRIx64 " lie past the end, at %#" PRIx64,
                       size, offset, file->size);
    }
    if (file->fd >= 0 || size == 0) {
        return read_at(file->fd, file->start + offset, to, size, err);
    }
    if (file->bytes) {
        memcpy(to, file->bytes + offset, size);
        return true;
    }

    int fd = st_file_dup(file, err);
    if (fd < 0) {
        return false;
    }
    bool ok = read_at(fd, file->start + offset, to, size, err);
    close(fd);
    return ok;
}

bool st_file_changed(const struct st_file *file)
{
    struct stat now;
    if (file->reopen_path) {
        return !st_file_is_at(file, file->reopen_path);
    }
    return file->fd >= 0 && fstat(file->fd, &now) == 0 && !has_same_content(&now, &file->opened_as);
}

/* Deleting a file sets its ctime too, and it may then be impossible to open. */
bool st_file_may_have_changed(const struct st_file *file)
{
    struct stat now;
    if (file->fd < 0 || fstat(file->fd, &now) != 0) {
        return st_file_changed(file);
    }
    return now.st_nlink == file->opened_as.st_nlink ? !st_is_same_version(&now, &file->opened_as)
                                                    : !has_same_content(&now, &file->opened_as);
}

static bool read_to_end(int fd, size_t limit, st_bytes *out, struct st_error *err)
{
    for (;;) {
        if (!st_vec_reserve(out, READ_STEP)) {
            return st_fail_memory(err);
        }
        ssize_t got = read(fd, out->items + out->count, out->capacity - out->count);
        if (got == 0) {
            return true;
        }
        if (got < 0 && errno != EINTR) {
            return st_fail_errno(err, "cannot read");
        }
        out->count += got > 0 ? (size_t)got : 0;
        if (out->count > limit) {
            return st_fail_as(err, EFBIG, "larger than the limit of %zu MiB", limit / ST_MIB);
        }
    }
}

bool st_read_whole(const char *path, size_t limit, st_bytes *out, struct st_error *err)
{
    int fd = st_open_input(path);
    if (fd < 0) {
        return st_fail_errno(err, "%s", path);
    }
    bool ok = read_to_end(fd, limit, out, err) || st_fail_in(err, "%s", path);
    close(fd);
    return ok;
}

void st_allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        inherited_limit = limit;
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void st_restore_file_limit(void)
{
    if (inherited_limit.rlim_max > 0) {
        setrlimit(RLIMIT_NOFILE, &inherited_limit);
    }
}
