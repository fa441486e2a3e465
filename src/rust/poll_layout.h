/* How rustc returns the result of a poll function. */
#pragma once

#include "rust/die.h"

enum st_passing {
    ST_PASSED_SOMEHOW,
    ST_PASSED_IN_REGISTERS,
    ST_PASSED_IN_MEMORY, /* at an address that the caller gives */
};

/* How a Poll<T> is returned, and how it says that it is pending. */
struct st_poll_layout {
    uint8_t passing;      /* an enum st_passing */
    uint8_t tag_size;     /* 0 if the rest is unknown */
    uint8_t tag_register; /* the first or the second that holds a result */
    uint32_t tag_offset;  /* in bytes, in that register or in memory */
    uint64_t tag_mask;
    uint64_t pending;
};

/* `poll` is the type Poll<T>. */
struct st_poll_layout st_poll_layout_of(const struct st_die *poll);
