/* Bytes that can be read only once, front to back. */
#pragma once

#include "base/error.h"

struct st_supply {
    /* Waits for 1 to `size` bytes and sets *produced, which is 0 only at the end. */
    bool (*read)(void *context, void *to, size_t size, size_t *produced, struct st_error *err);
    void *context;
};

/* The same for a descriptor, even one that does not block. */
bool st_read_some(int fd, void *to, size_t size, size_t *produced, struct st_error *err);

/*
 * Makes each pipe, socket and terminal end once `fd` is readable, after what it then holds. Only a
 * command calls it, before any thread starts.
 */
void st_end_streams_on(int fd);
