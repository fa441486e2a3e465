/* The names that a process has given to its generated code, in order, and an index by address. */
#pragma once

#include "base/map.h"
#include "table/named_ranges.h"

#define ST_NO_JIT_LINE UINT32_MAX

/* A line of a perf map, or a record of a jitdump file. The times are of st_event_clock_ns. */
struct st_jit_line {
    struct st_named_range range;
    uint64_t earliest_ns; /* it was written between these; neither falls from line to line */
    uint64_t latest_ns;
    bool is_late; /* for the user: its code is known to have run before it was written */
};

struct st_jit_link {
    uint32_t line;
    uint32_t older; /* the index of a link of the same cell, plus one; or 0 */
};

/* A zeroed one is empty. It begins as a vector does. */
struct st_jit_lines {
    struct st_jit_line *items;
    size_t count;
    size_t capacity;

    /* The rest is private. */
    struct st_map cells; /* from a run of addresses to its newest link */
    ST_VEC(struct st_jit_link) links;
    uint32_t levels; /* a bit for each size of cell that is in use */
};

void st_jit_lines_free(struct st_jit_lines *lines);

/* Its range has from 1 to UINT32_MAX bytes. */
void st_jit_lines_add(struct st_jit_lines *lines, struct st_jit_line line);

/* How many lines had surely been written by a time. */
uint32_t st_jit_lines_count_at(const struct st_jit_lines *lines, uint64_t time_ns);

/* Sets `found` to the numbers of the lines from `first` on that cover an address, ascending. */
void st_jit_lines_find(const struct st_jit_lines *lines, uint64_t runtime_addr, uint32_t first,
                       st_u32s *found);
