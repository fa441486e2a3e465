/*
 * A read-only file, a part of one, or bytes in memory that stand in for one.
 *
 * Reading a mapped file that someone truncates raises SIGBUS. So a file is mapped only on
 * request, which installs the guard of base/guard.h; otherwise it is read with pread.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/vec.h"

struct st_file {
    char *path;           /* for messages */
    uint64_t size;        /* of the part in use */
    const uint8_t *bytes; /* that part, if it is mapped or in memory; ST_SLACK follows it */

    int fd;         /* -1 for bytes in memory */
    uint64_t start; /* where the part begins in the file */
    struct stat opened_as;
    void *storage; /* the mapping or the allocation */
    size_t mapped_size;
};

/* Opens a regular file. Errors name the path. */
struct st_file *st_file_open(const char *path, bool map, struct st_error *err);

/* Like st_file_open, but messages call the file `shown_as`. */
struct st_file *st_file_open_as(const char *path, const char *shown_as, bool map,
                                struct st_error *err);

/* Opens a file only to see what it is, which does not make it an input (base/overwrite.h). */
struct st_file *st_file_peek(const char *path, struct st_error *err);

/* Takes over `bytes`, also on failure. */
struct st_file *st_file_adopt(const char *shown_as, st_bytes *bytes, struct st_error *err);

void st_file_close(struct st_file *file);

/* Narrows the file to a part of itself, which the caller has checked to be there. */
void st_file_narrow(struct st_file *file, uint64_t offset, uint64_t size);

/* Copies exactly `size` bytes. Any thread may call it. */
bool st_file_read(const struct st_file *file, uint64_t offset, void *to, size_t size,
                  struct st_error *err);

/* Whether the content was written to since the file was opened. Deleting it is no change. */
bool st_file_changed(const struct st_file *file);

/* Appends all that `path` holds, up to `limit` bytes. It also reads pipes and /proc files. */
bool st_read_whole(const char *path, size_t limit, st_bytes *out, struct st_error *err);

/* Raises the process's limit on descriptors as far as it may. Only a command should. */
void st_allow_many_files(void);
