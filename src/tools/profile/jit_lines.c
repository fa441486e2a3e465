#include "tools/profile/jit_lines.h"

#include "base/must.h"
#include "base/sort.h"

/* A line is listed in one or two cells, of the smallest size that is no less than its own. */
#define LEVELS 7
#define LEVEL_BITS 3
#define SHIFT_OF(level) (8 + 4 * (level))

void st_jit_lines_free(struct st_jit_lines *lines)
{
    st_vec_free(lines);
    st_vec_free(&lines->links);
    st_map_free(&lines->cells);
}

static uint64_t cell_of(uint64_t runtime_addr, unsigned level)
{
    return runtime_addr >> SHIFT_OF(level) << LEVEL_BITS | level;
}

static void link_last_line(struct st_jit_lines *lines, uint64_t cell)
{
    struct st_jit_link link = {(uint32_t)lines->count - 1,
                               (uint32_t)st_map_get(&lines->cells, cell)};
    st_vec_add(&lines->links, link);
    st_must(st_map_put(&lines->cells, cell, lines->links.count));
}

void st_jit_lines_add(struct st_jit_lines *lines, struct st_jit_line line)
{
    if (lines->count > 0) {
        line.earliest_ns = st_max(line.earliest_ns, st_vec_last(lines)->earliest_ns);
        line.latest_ns = st_max(line.latest_ns, st_vec_last(lines)->latest_ns);
    }
    unsigned level = 0;
    while ((line.range.end - line.range.start) >> SHIFT_OF(level)) {
        level++;
    }
    lines->levels |= 1U << level;

    uint64_t first = cell_of(line.range.start, level);
    uint64_t last = cell_of(line.range.end - 1, level);
    st_vec_add(lines, line);
    link_last_line(lines, first);
    if (last != first) {
        link_last_line(lines, last);
    }
}

uint32_t st_jit_lines_count_at(const struct st_jit_lines *lines, uint64_t time_ns)
{
    return (uint32_t)ST_PARTITION_POINT(i, lines->count, lines->items[i].latest_ns <= time_ns);
}

static int compare_numbers(const void *left, const void *right)
{
    return st_compare(*(const uint32_t *)left, *(const uint32_t *)right);
}

void st_jit_lines_find(const struct st_jit_lines *lines, uint64_t runtime_addr, uint32_t first,
                       st_u32s *found)
{
    found->count = 0;
    for (unsigned level = 0; level < LEVELS && first < lines->count; level++) {
        uint64_t next = lines->levels >> level & 1
                            ? st_map_get(&lines->cells, cell_of(runtime_addr, level))
                            : 0;
        for (; next && lines->links.items[next - 1].line >= first;
             next = lines->links.items[next - 1].older) {
            uint32_t number = lines->links.items[next - 1].line;
            const struct st_named_range *range = &lines->items[number].range;
            if (runtime_addr - range->start < range->end - range->start) {
                st_vec_add(found, number);
            }
        }
    }
    st_vec_sort(found, compare_numbers);
}
