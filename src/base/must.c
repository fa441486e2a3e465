#include "base/must.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Other threads may hold locks, so no exit handlers run. */
void st_die_of_memory(void)
{
    static const char message[] = "symtrail: out of memory\n";
    ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    _exit(EXIT_FAILURE);
}

void *st_xcalloc(size_t count, size_t size)
{
    return st_must(calloc(st_max(count, 1), size));
}

char *st_arena_string(struct st_arena *arena, struct st_slice content)
{
    char *string = st_must(st_arena_alloc(arena, content.length + 1));
    if (content.length > 0) {
        memcpy(string, content.text, content.length);
    }
    return string;
}

const char *st_arena_format(struct st_arena *arena, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    st_must(length >= 0);

    const char *kept = st_arena_string(arena, (struct st_slice){text, (size_t)length});
    free(text);
    return kept;
}
