#include "io/overwrite.h"

#include <fcntl.h>
#include <stdatomic.h>

#define MOST_WATCHED 16

/* The latest outputs. A command in GDB runs many times, so new ones take the place of old ones. */
static struct watched_output {
    struct stat status;
    atomic_bool was_read;
} watched[MOST_WATCHED];
static size_t watch_count;

static struct watched_output *find_watched(const struct stat *file)
{
    for (size_t i = 0; i < st_min(watch_count, (size_t)MOST_WATCHED); i++) {
        if (st_is_same_file(file, &watched[i].status)) {
            return &watched[i];
        }
    }
    return NULL;
}

void st_watch_for_overwrite(const struct stat *output)
{
    struct watched_output *slot = find_watched(output);
    slot = slot ? slot : &watched[watch_count++ % MOST_WATCHED];
    slot->status = *output;
    slot->was_read = false;
}

void st_note_input(const struct stat *input)
{
    struct watched_output *slot = find_watched(input);
    if (slot) {
        slot->was_read = true;
    }
}

bool st_was_input(const struct stat *output)
{
    const struct watched_output *slot = find_watched(output);
    return slot && slot->was_read;
}

int st_open_input(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd >= 0 && watch_count > 0 && fstat(fd, &status) == 0) {
        st_note_input(&status);
    }
    return fd;
}
