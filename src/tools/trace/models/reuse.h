/*
 * Exact reuse distances: how many other lines were touched since a line's last use. Memory follows
 * the number of distinct lines. A zeroed one is empty.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"

#define ST_FIRST_USE UINT32_MAX
#define ST_MOST_REUSED_LINES (1U << 28)

struct st_used_line {
    uint64_t line;
    uint64_t counts[2]; /* for the user */
    uint32_t time;      /* private */
};

struct st_reuse {
    ST_VEC(struct st_used_line) lines;

    /* The rest is private. */
    struct st_map numbers;
    st_u32s owners; /* by time: the line that was last used then, if it has not been since */
    st_u32s sums;   /* a Fenwick tree over the times that have an owner */
    uint32_t now;
};

/* Notes a use, and returns the line's entry. */
struct st_used_line *st_reuse_touch(struct st_reuse *reuse, uint64_t line, uint32_t *distance);
void st_reuse_free(struct st_reuse *reuse);
