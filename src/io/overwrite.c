#include "io/overwrite.h"

#include <fcntl.h>
#include <stdatomic.h>

static struct stat watched; /* its inode is 0 while there is none */
static atomic_bool was_read;

void st_watch_for_overwrite(const struct stat *output)
{
    watched = *output;
    was_read = false;
}

void st_note_input(const struct stat *input)
{
    if (watched.st_ino && st_is_same_file(input, &watched)) {
        was_read = true;
    }
}

bool st_was_input(const struct stat *output)
{
    return was_read && st_is_same_file(output, &watched);
}

int st_open_input(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd >= 0 && watched.st_ino && fstat(fd, &status) == 0) {
        st_note_input(&status);
    }
    return fd;
}
