/* Bytes that can be read only once, front to back. */
#pragma once

#include "base/error.h"

struct st_byte_source {
    /* Waits for 1 to `size` bytes and sets *produced, which is 0 only at the end. */
    bool (*read)(void *context, void *to, size_t size, size_t *produced, struct st_error *err);
    void *context;
};

/* The same for a descriptor, even one that does not block. */
bool st_read_some(int fd, void *to, size_t size, size_t *produced, struct st_error *err);

/* Waits until that would not wait, or for the time: -1 is for ever. Returns whether it would not.
 */
bool st_wait_for_input(int fd, int timeout_ms);

/*
 * Makes each pipe, socket and terminal end once `fd` is readable, after what it then holds. Only a
 * command calls it, before any thread starts.
 */
void st_end_streams_on(int fd);
