#include "tools/trace/models/reuse.h"

#include "base/must.h"

#define NO_OWNER UINT32_MAX

static void add(struct st_reuse *reuse, uint32_t time, uint32_t change)
{
    for (; time < reuse->sums.count; time |= time + 1) {
        reuse->sums.items[time] += change;
    }
}

static uint32_t owners_before(const struct st_reuse *reuse, uint32_t time)
{
    uint32_t sum = 0;
    for (; time > 0; time &= time - 1) {
        sum += reuse->sums.items[time - 1];
    }
    return sum;
}

/* Renumbers the times that have an owner from 0, and leaves at least as many free. */
static void compact(struct st_reuse *reuse)
{
    uint32_t kept = 0;
    for (uint32_t time = 0; time < reuse->now; time++) {
        uint32_t owner = reuse->owners.items[time];
        if (owner != NO_OWNER) {
            reuse->lines.items[owner].time = kept;
            reuse->owners.items[kept++] = owner;
        }
    }
    reuse->now = kept;
    reuse->owners.count = kept;

    size_t size = 2 * (size_t)kept + 256;
    st_must(st_vec_reserve(&reuse->owners, size - kept) && st_vec_resize(&reuse->sums, size));
    for (uint32_t time = 0; time < size; time++) {
        reuse->sums.items[time] =
            (uint32_t)(st_min(time + 1, kept) - st_min(time & (time + 1), kept));
    }
}

struct st_used_line *st_reuse_touch(struct st_reuse *reuse, uint64_t line, uint32_t *distance)
{
    if (reuse->now > 0 && reuse->lines.items[reuse->owners.items[reuse->now - 1]].line == line) {
        *distance = 0;
        return &reuse->lines.items[reuse->owners.items[reuse->now - 1]];
    }
    if (reuse->now >= reuse->sums.count) {
        compact(reuse);
    }

    uint64_t number = st_map_get(&reuse->numbers, line);
    if (number) {
        uint32_t then = reuse->lines.items[number - 1].time;
        *distance = (uint32_t)reuse->lines.count - owners_before(reuse, then + 1);
        add(reuse, then, (uint32_t)-1);
        reuse->owners.items[then] = NO_OWNER;
    } else {
        *distance = ST_FIRST_USE;
        number = reuse->lines.count + 1;
        st_vec_add(&reuse->lines, (struct st_used_line){.line = line});
        st_must(number <= ST_MOST_REUSED_LINES && st_map_put(&reuse->numbers, line, number));
    }

    add(reuse, reuse->now, 1);
    reuse->owners.items[reuse->now] = (uint32_t)(number - 1);
    reuse->lines.items[number - 1].time = reuse->now++;
    return &reuse->lines.items[number - 1];
}

void st_reuse_free(struct st_reuse *reuse)
{
    st_vec_free(&reuse->lines);
    st_map_free(&reuse->numbers);
    st_vec_free(&reuse->owners);
    st_vec_free(&reuse->sums);
}
