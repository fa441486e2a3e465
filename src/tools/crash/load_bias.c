#include "tools/crash/load_bias.h"

#define SMALLEST_PAGE (4 * ST_KIB)
#define LARGEST_PAGE (64 * ST_KIB)
#define PAGE_STEP 4             /* pages have 4, 16 or 64 KiB */
#define WIDEST_GAP (4 * ST_MIB) /* between segments, which are aligned to at most 2 MiB */
#define MOST_NEIGHBOURS 16      /* on each side */
#define FEWEST_TO_JUDGE 3       /* a loader leaves at least this many rows: code, relro and data */

/* The first PT_LOAD from this index on, or NULL. They are in order of address. */
static const struct st_elf_segment *load_from(const struct st_elf *elf, size_t index)
{
    while (index < elf->segment_count && elf->segments[index].type != PT_LOAD) {
        index++;
    }
    return index < elf->segment_count ? &elf->segments[index] : NULL;
}

#define EACH_LOAD(segment, elf)                                                                    \
    for (const struct st_elf_segment *segment = load_from(elf, 0); segment;                        \
         segment = load_from(elf, (size_t)(segment - (elf)->segments) + 1))

static int compare_starts(const void *left, const void *right)
{
    const struct st_mapped_range *a = left;
    const struct st_mapped_range *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void st_order_ranges(struct st_parsed_crash *evidence)
{
    struct st_mapped_range *ranges = evidence->ranges.items;
    if (evidence->sorted == evidence->ranges.count) {
        return;
    }
    evidence->sorted = evidence->ranges.count;
    qsort(ranges, evidence->sorted, sizeof *ranges, compare_starts);

    ST_VEC_EACH (image, &evidence->images) {
        image->last_range = 0;
    }
    ST_VEC_EACH (clue, &evidence->clues) {
        clue->range =
            clue->range
                ? st_range_at(evidence,
                              evidence->crash.frames.items[clue - evidence->clues.items].address)
                : 0;
    }
    for (uint32_t number = 1; number <= evidence->sorted; number++) {
        struct st_mapped_range *range = &ranges[number - 1];
        struct st_crash_file *image = &evidence->images.items[range->image - 1];
        range->below = image->last_range;
        range->above = 0;
        if (range->below) {
            ranges[range->below - 1].above = number;
        }
        image->last_range = number;
    }
}

uint32_t st_range_at(const struct st_parsed_crash *evidence, uint64_t runtime_addr)
{
    const struct st_mapped_range *ranges = evidence->ranges.items;
    size_t low = 0;
    for (size_t high = evidence->sorted; low < high;) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].start <= runtime_addr) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && runtime_addr < ranges[low - 1].end ? (uint32_t)low : 0;
}

/* The ranges of one file that lie close together, from the lowest. */
struct run {
    const struct st_mapped_range *ranges[2 * MOST_NEIGHBOURS + 1];
    size_t count;
    uint64_t page; /* the largest size that they allow */
};

static void gather_run(const struct st_parsed_crash *evidence, uint32_t number, struct run *run)
{
    const struct st_mapped_range *ranges = evidence->ranges.items;
    const struct st_mapped_range *at = &ranges[number - 1];
    for (unsigned steps = 0; steps < MOST_NEIGHBOURS && at->below &&
                             at->start - ranges[at->below - 1].end <= WIDEST_GAP;
         steps++) {
        at = &ranges[at->below - 1];
    }

    uint64_t bits = LARGEST_PAGE;
    for (run->count = 0; run->count < ST_COUNT(run->ranges); at = &ranges[at->above - 1]) {
        run->ranges[run->count++] = at;
        bits |= at->start | at->end;
        if (!at->above || ranges[at->above - 1].start - at->end > WIDEST_GAP) {
            break;
        }
    }
    run->page = st_max(bits & -bits, SMALLEST_PAGE);
}

uint64_t st_range_run_start(const struct st_parsed_crash *evidence, uint32_t range)
{
    struct run run;
    gather_run(evidence, range, &run);
    return run.ranges[0]->start;
}

static uint64_t first_page(const struct st_elf_segment *segment, uint64_t page)
{
    return segment->elf_addr & ~(page - 1);
}

static uint64_t pages_end(const struct st_elf_segment *segment, uint64_t size, uint64_t page)
{
    return st_align_up(segment->elf_addr + size, page);
}

uint64_t st_lowest_elf_addr(const struct st_elf *elf)
{
    const struct st_elf_segment *first = load_from(elf, 0);
    return first ? first_page(first, SMALLEST_PAGE) : 0;
}

/* One guess at how the file was loaded, and how well the ranges bear it out. */
struct trial {
    uint64_t bias;
    uint64_t page;
    int score; /* edges of ranges that are edges of segments, less those that are not */
    unsigned misses;
    unsigned code_edges;
    bool reaches_end;
    bool holds_code; /* the range in question does */
};

/* Whether a loader can have left an edge of a mapping here. */
static bool is_edge(const struct st_elf *elf, uint64_t elf_addr, const struct trial *trial)
{
    bool found = false;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_GNU_RELRO) {
            found |= elf_addr == ((segment->elf_addr + segment->memory_size) & ~(trial->page - 1));
        } else if (segment->type == PT_LOAD &&
                   (elf_addr == first_page(segment, trial->page) ||
                    elf_addr == pages_end(segment, segment->file_size, trial->page) ||
                    elf_addr == pages_end(segment, segment->memory_size, trial->page))) {
            found = true;
        }
    }
    return found;
}

struct placing {
    const struct st_elf *elf;
    const struct st_mapped_range *range;
    struct run run;
    struct trial best;
    bool has_best;
};

static void compare_segments(const struct placing *placing, const struct st_mapped_range *range,
                             struct trial *trial)
{
    uint64_t start = range->start - trial->bias;
    uint64_t end = range->end - trial->bias;
    EACH_LOAD(segment, placing->elf)
    {
        uint64_t first = first_page(segment, trial->page);
        uint64_t last = pages_end(segment, segment->file_size, trial->page);
        trial->reaches_end = end == last;
        if (segment->flags & PF_X) {
            last = pages_end(segment, segment->memory_size, trial->page);
            trial->code_edges += (unsigned)(start == first) + (end == last);
            trial->holds_code |= range == placing->range && start < last && end > first;
        }
    }
}

static void try_bias(struct placing *placing, uint64_t bias, uint64_t page)
{
    uint64_t lowest = st_lowest_elf_addr(placing->elf) & ~(page - 1);
    uint64_t size = 0;
    EACH_LOAD(segment, placing->elf)
    {
        size = pages_end(segment, segment->memory_size, page) - lowest;
    }

    struct trial trial = {.bias = bias, .page = page};
    bool holds_range = false;
    for (size_t i = 0; i < placing->run.count; i++) {
        const struct st_mapped_range *range = placing->run.ranges[i];
        if (range->start - bias - lowest >= size) {
            continue; /* another mapping of the same file */
        }
        int hits = is_edge(placing->elf, range->start - bias, &trial) +
                   is_edge(placing->elf, range->end - bias, &trial);
        trial.score += 2 * hits - 2;
        trial.misses += (unsigned)(2 - hits);
        holds_range |= range == placing->range;
        compare_segments(placing, range, &trial);
    }

    const struct trial *best = &placing->best;
    if (holds_range && (!placing->has_best || trial.score > best->score ||
                        (trial.score == best->score && trial.holds_code > best->holds_code))) {
        placing->best = trial;
        placing->has_best = true;
    }
}

static bool try_file_offset(struct placing *placing, uint64_t page)
{
    const struct st_mapped_range *range = placing->range;
    bool found = false;
    EACH_LOAD(segment, placing->elf)
    {
        if (range->file_offset >= (segment->file_offset & ~(page - 1)) &&
            range->file_offset < segment->file_offset + segment->file_size) {
            uint64_t elf_addr = segment->elf_addr - segment->file_offset + range->file_offset;
            try_bias(placing, range->start - elf_addr, page);
            found = true;
        }
    }
    return found;
}

/* Some range may hold the file's first page; or those are missing, and this one is the code. */
static void try_anchors(struct placing *placing, uint64_t page)
{
    uint64_t lowest = st_lowest_elf_addr(placing->elf) & ~(page - 1);
    for (size_t i = 0; i < placing->run.count; i++) {
        try_bias(placing, placing->run.ranges[i]->start - lowest, page);
    }
    EACH_LOAD(segment, placing->elf)
    {
        if (segment->flags & PF_X) {
            try_bias(placing, placing->range->start - first_page(segment, page), page);
        }
    }
}

enum st_fit st_place_range(const struct st_parsed_crash *evidence, uint32_t range,
                           const struct st_elf *elf, uint64_t *bias)
{
    struct placing placing = {.elf = elf, .range = &evidence->ranges.items[range - 1]};
    gather_run(evidence, range, &placing.run);
    bool has_code = st_elf_has_code(elf);
    for (uint64_t page = SMALLEST_PAGE; page <= placing.run.page; page *= PAGE_STEP) {
        if (elf->type == ET_EXEC) {
            try_bias(&placing, 0, page);
        } else if (!has_code || !placing.range->has_file_offset ||
                   !try_file_offset(&placing, page)) {
            try_anchors(&placing, page);
        }
    }

    const struct trial *best = &placing.best;
    *bias = best->bias;
    if (!placing.has_best) {
        return ST_FIT_REFUTED;
    }
    if (!has_code || placing.run.count < FEWEST_TO_JUDGE) {
        return ST_FIT_POSSIBLE;
    }

    /* mprotect adds edges, but it moves neither the code's nor the end. */
    bool is_only_split = best->reaches_end && best->code_edges >= 2;
    return best->misses == 0 || is_only_split ? ST_FIT_CONFIRMED : ST_FIT_REFUTED;
}
