/*
 * A read-only file, a part of one, or bytes in memory that stand in for one.
 *
 * Reading a mapped file that someone truncates raises SIGBUS. So a file is mapped only on
 * request, which installs the handler of io/sigbus.h; otherwise it is read with pread.
 *
 * A process may use more files than it may have descriptors. A file that is opened while half of
 * those are taken keeps none, and is opened again for each read. If its path then leads to no file
 * or to another, it counts as changed.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/vec.h"

struct st_file {
    char *path;           /* for messages */
    uint64_t size;        /* of the part in use */
    const uint8_t *bytes; /* that part, if it is mapped or in memory; ST_SLACK follows it */

    int fd;            /* -1 for bytes in memory, and with a reopen_path */
    char *reopen_path; /* absolute; NULL unless the file keeps no descriptor */
    uint64_t start;    /* where the part begins in the file */
    struct stat opened_as;
    void *storage; /* the mapping or the allocation */
    size_t mapped_size;
};

/* Opens a regular file. Errors name the path. */
struct st_file *st_file_open(const char *path, bool map, struct st_error *err);

/* Like st_file_open, but messages call the file `shown_as`. */
struct st_file *st_file_open_as(const char *path, const char *shown_as, bool map,
                                struct st_error *err);

/* Opens a file only to see what it is, which does not make it an input (io/overwrite.h). */
struct st_file *st_file_peek(const char *path, struct st_error *err);

/* Takes over `bytes`, also on failure. */
struct st_file *st_file_adopt(const char *shown_as, st_bytes *bytes, struct st_error *err);

void st_file_close(struct st_file *file);

ST_INLINE void st_file_close_pointed_to(struct st_file **file)
{
    st_file_close(*file);
}

/* On a local pointer to a file, which may be NULL: it is closed however its block is left. */
#define ST_AUTO_CLOSE_FILE ST_CLEANUP(st_file_close_pointed_to)

ST_INLINE bool st_file_is_in_memory(const struct st_file *file)
{
    return file->fd < 0 && !file->reopen_path;
}

/* A new descriptor, for the caller to close, of a file that is not in memory. -1 on failure. */
int st_file_dup(const struct st_file *file, struct st_error *err);

/* Narrows the file to a part of itself, which the caller has checked to be there. */
void st_file_narrow(struct st_file *file, uint64_t offset, uint64_t size);

/* Copies exactly `size` bytes. Any thread may call it. */
bool st_file_read(const struct st_file *file, uint64_t offset, void *to, size_t size,
                  struct st_error *err);

/* Whether it was written to since it was opened. Deleting one that has a descriptor is no change.
 */
bool st_file_changed(const struct st_file *file);

/* The same, for a caller that can open it again: also after a write whose time was set back. */
bool st_file_may_have_changed(const struct st_file *file);

/* Whether these are of one file, which nothing has touched in between. */
bool st_is_same_version(const struct stat *a, const struct stat *b);

/* Whether a path leads to this file, and nothing has touched it since it was opened. */
bool st_file_is_at(const struct st_file *file, const char *path);

/* Appends all that `path` holds, up to `limit` bytes. It also reads pipes and /proc files. */
bool st_read_whole(const char *path, size_t limit, st_bytes *out, struct st_error *err);

/* Raises the process's limit on descriptors as far as it may. Only a command should. */
void st_allow_many_files(void);

/* Undoes that in a child, between fork and exec: a program that uses select counts on its limit. */
void st_restore_file_limit(void);
