/* What one branch does over time, told from a few counters. A zeroed one has seen nothing. */
#pragma once

#include "base/buffer.h"

struct st_branch_pattern {
    uint64_t count;
    uint64_t taken;

    /* The rest is private. */
    uint64_t history;     /* the newest outcome is bit 0 */
    uint64_t broken;      /* bit N: an outcome differed from the one N + 1 before it */
    uint64_t run;         /* equal outcomes up to now */
    uint64_t runs;        /* that have ended */
    uint64_t longest[2];  /* of those, by outcome */
    uint64_t shortest[2]; /* likewise, but for the first, which the trace may have cut; or 0 */
};

ST_INLINE void st_pattern_add(struct st_branch_pattern *pattern, bool is_taken)
{
    uint64_t known = pattern->count < 64 ? (1ULL << pattern->count) - 1 : UINT64_MAX;
    bool last = pattern->history & 1;
    pattern->broken |= (is_taken ? ~pattern->history : pattern->history) & known;
    if (pattern->count > 0 && is_taken != last) {
        pattern->longest[last] = st_max(pattern->longest[last], pattern->run);
        if (pattern->runs++ > 0) {
            pattern->shortest[last] = st_min(pattern->shortest[last] - 1, pattern->run - 1) + 1;
        }
        pattern->run = 0;
    }
    pattern->run++;
    pattern->history = pattern->history << 1 | is_taken;
    pattern->count++;
    pattern->taken += is_taken;
}

/* "always", "never", "alternating", "loop of 3", "loop of 2 to 9", "repeats TTNN" or "irregular" */
void st_put_pattern(struct st_buffer *out, const struct st_branch_pattern *pattern,
                    bool is_backward);
