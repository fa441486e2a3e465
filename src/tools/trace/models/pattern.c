#include "tools/trace/models/pattern.h"

#define LEAST_REPEATS 3

static uint64_t longest_run(const struct st_branch_pattern *pattern, bool outcome)
{
    return st_max(pattern->longest[outcome], (pattern->history & 1) == outcome ? pattern->run : 0);
}

/* A loop's test goes one way until it goes the other way once. */
static bool put_loop(struct st_buffer *out, const struct st_branch_pattern *pattern, bool stays,
                     bool is_backward)
{
    uint64_t longest = longest_run(pattern, stays);
    uint64_t shortest = pattern->shortest[stays];
    bool is_sure = stays && is_backward; /* so it needs no second round as proof */
    bool has_left = pattern->runs > 1 || (pattern->history & 1) != stays;
    if (longest_run(pattern, !stays) != 1) {
        return false;
    }
    if (shortest == longest ? is_sure || pattern->runs >= 2 * LEAST_REPEATS - 1
                            : shortest == 0 && is_sure && has_left) {
        st_put_format(out, "loop of %ju", (uintmax_t)longest + 1);
        return true;
    }
    return false;
}

static bool put_period(struct st_buffer *out, const struct st_branch_pattern *pattern)
{
    unsigned period = ~pattern->broken ? (unsigned)__builtin_ctzll(~pattern->broken) + 1 : 0;
    if (period == 0 || pattern->count < (uint64_t)LEAST_REPEATS * period) {
        return false;
    }
    st_put(out, "repeats ");
    for (uint64_t i = 0; i < period; i++) { /* in the phase of the first outcome */
        st_put_char(out, pattern->history >> (pattern->count - 1 - i) % period & 1 ? 'T' : 'N');
    }
    return true;
}

void st_put_pattern(struct st_buffer *out, const struct st_branch_pattern *pattern,
                    bool is_backward)
{
    if (pattern->taken == 0 || pattern->taken == pattern->count) {
        st_put(out, pattern->taken ? "always" : "never");
    } else if (pattern->count >= 4 && pattern->runs + 1 == pattern->count) {
        st_put(out, "alternating");
    } else if (put_loop(out, pattern, true, is_backward) ||
               put_loop(out, pattern, false, is_backward) || put_period(out, pattern)) {
        return;
    } else if (is_backward && longest_run(pattern, false) == 1 && pattern->shortest[true]) {
        st_put_format(out, "loop of %ju to %ju", (uintmax_t)pattern->shortest[true] + 1,
                      (uintmax_t)longest_run(pattern, true) + 1);
    } else {
        st_put(out, "irregular");
    }
}
