#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/overwrite.h"

#define READ_STEP (64 * ST_KIB)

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
        !st_guard_add(mapping, rounded)) {
        munmap(mapping, rounded + page);
        return;
    }
    file->storage = mapping;
    file->mapped_size = rounded + page;
    file->bytes = mapping;
}

static bool open_regular(struct st_file *file, const char *path, struct st_error *err)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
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
        st_guard_remove(file->storage);
        munmap(file->storage, file->mapped_size);
    } else {
        free(file->storage);
    }
    if (file->fd >= 0) {
        close(file->fd);
    }
    free(file->path);
    free(file);
}

void st_file_narrow(struct st_file *file, uint64_t offset, uint64_t size)
{
    file->start += offset;
    file->size = size;
    if (file->bytes) {
        file->bytes += offset;
    }
}

bool st_file_read(const struct st_file *file, uint64_t offset, void *to, size_t size,
                  struct st_error *err)
{
    if (!st_fits(offset, size, file->size)) {
        return st_fail(err, "truncated: %zu bytes at %#" PRIx64 " lie past the end, at %#" PRIx64,
                       size, offset, file->size);
    }
    if (file->fd < 0 && size > 0) {
        memcpy(to, file->bytes + offset, size);
        return true;
    }

    for (size_t done = 0; done < size;) {
        off_t position = (off_t)(file->start + offset + done);
        ssize_t got = pread(file->fd, (uint8_t *)to + done, size - done, position);
        if (got == 0) {
            return st_fail_as(err, ESTALE, "truncated while in use");
        }
        if (got < 0 && errno != EINTR) {
            return st_fail_errno(err, "cannot read at %#" PRIx64, offset + done);
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool st_file_changed(const struct st_file *file)
{
    struct stat now;
    if (file->fd < 0 || fstat(file->fd, &now) != 0) {
        return false;
    }
    const struct stat *then = &file->opened_as;
    return now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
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
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
