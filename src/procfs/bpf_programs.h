/* The BPF programs in the running kernel, by the bpf system call. Listing needs CAP_SYS_ADMIN. */
#pragma once

#include "base/cursor.h"

/* A run of a program's machine code: a whole function, or the code of one source line. */
struct st_bpf_piece {
    uint64_t function; /* the address of the function that it is in */
    uint64_t start;
    uint64_t end;
    struct st_slice file; /* no text for a whole function */
    uint32_t line;
    uint32_t column;
};

/* The next higher id of a program; 0 if there is none, or if we may not list them. */
uint32_t st_bpf_next_program(uint32_t after);

/*
 * Calls `visit` with each of a program's functions, and then with each of its lines, as far as the
 * kernel tells them. False when memory is out, or `visit` returns false.
 */
bool st_bpf_each_piece(uint32_t id, bool (*visit)(const struct st_bpf_piece *piece, void *context),
                       void *context);
