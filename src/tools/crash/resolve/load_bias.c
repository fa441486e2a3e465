#include "tools/crash/resolve/load_bias.h"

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
    const struct st_logged_mapping *a = left;
    const struct st_logged_mapping *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void st_order_mappings(struct st_parsed_crash *parsed)
{
    struct st_logged_mapping *mappings = parsed->mappings.items;
    if (parsed->sorted == parsed->mappings.count) {
        return;
    }
    parsed->sorted = parsed->mappings.count;
    qsort(mappings, parsed->sorted, sizeof *mappings, compare_starts);

    ST_VEC_EACH (file, &parsed->files) {
        file->last_mapping = 0;
    }
    ST_VEC_EACH (raw, &parsed->raw_frames) {
        raw->mapping =
            raw->mapping
                ? st_mapping_at(parsed,
                                parsed->crash.frames.items[raw - parsed->raw_frames.items].address)
                : 0;
    }
    for (uint32_t number = 1; number <= parsed->sorted; number++) {
        struct st_logged_mapping *mapping = &mappings[number - 1];
        struct st_crash_file *file = &parsed->files.items[mapping->file - 1];
        mapping->below = file->last_mapping;
        mapping->above = 0;
        if (mapping->below) {
            mappings[mapping->below - 1].above = number;
        }
        file->last_mapping = number;
    }
}

uint32_t st_mapping_at(const struct st_parsed_crash *parsed, uint64_t runtime_addr)
{
    const struct st_logged_mapping *mappings = parsed->mappings.items;
    size_t low = 0;
    for (size_t high = parsed->sorted; low < high;) {
        size_t middle = (low + high) / 2;
        if (mappings[middle].start <= runtime_addr) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && runtime_addr < mappings[low - 1].end ? (uint32_t)low : 0;
}

/* The ranges of one file that lie close together, from the lowest. */
struct mapping_run {
    const struct st_logged_mapping *mappings[2 * MOST_NEIGHBOURS + 1];
    size_t count;
    uint64_t page; /* the largest size that they allow */
};

static void gather_run(const struct st_parsed_crash *parsed, uint32_t number,
                       struct mapping_run *run)
{
    const struct st_logged_mapping *mappings = parsed->mappings.items;
    const struct st_logged_mapping *at = &mappings[number - 1];
    for (unsigned steps = 0; steps < MOST_NEIGHBOURS && at->below &&
                             at->start - mappings[at->below - 1].end <= WIDEST_GAP;
         steps++) {
        at = &mappings[at->below - 1];
    }

    uint64_t bits = LARGEST_PAGE;
    for (run->count = 0; run->count < ST_COUNT(run->mappings); at = &mappings[at->above - 1]) {
        run->mappings[run->count++] = at;
        bits |= at->start | at->end;
        if (!at->above || mappings[at->above - 1].start - at->end > WIDEST_GAP) {
            break;
        }
    }
    run->page = st_max(bits & -bits, SMALLEST_PAGE);
}

uint64_t st_mapping_run_start(const struct st_parsed_crash *parsed, uint32_t mapping)
{
    struct mapping_run run;
    gather_run(parsed, mapping, &run);
    return run.mappings[0]->start;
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
struct bias_guess {
    uint64_t bias;
    uint64_t page;
    int score; /* edges of ranges that are edges of segments, less those that are not */
    unsigned misses;
    unsigned code_edges;
    bool reaches_end;
    bool holds_code; /* the range in question does */
};

/* Whether a loader can have left an edge of a mapping here. */
static bool is_edge(const struct st_elf *elf, uint64_t elf_addr, const struct bias_guess *guess)
{
    bool found = false;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_GNU_RELRO) {
            found |= elf_addr == ((segment->elf_addr + segment->memory_size) & ~(guess->page - 1));
        } else if (segment->type == PT_LOAD &&
                   (elf_addr == first_page(segment, guess->page) ||
                    elf_addr == pages_end(segment, segment->file_size, guess->page) ||
                    elf_addr == pages_end(segment, segment->memory_size, guess->page))) {
            found = true;
        }
    }
    return found;
}

struct bias_search {
    const struct st_elf *elf;
    const struct st_logged_mapping *mapping;
    struct mapping_run run;
    struct bias_guess best;
    bool has_best;
};

static void compare_segments(const struct bias_search *bias_search,
                             const struct st_logged_mapping *mapping, struct bias_guess *guess)
{
    uint64_t start = mapping->start - guess->bias;
    uint64_t end = mapping->end - guess->bias;
    EACH_LOAD(segment, bias_search->elf)
    {
        uint64_t first = first_page(segment, guess->page);
        uint64_t last = pages_end(segment, segment->file_size, guess->page);
        guess->reaches_end = end == last;
        if (segment->flags & PF_X) {
            last = pages_end(segment, segment->memory_size, guess->page);
            guess->code_edges += (unsigned)(start == first) + (end == last);
            guess->holds_code |= mapping == bias_search->mapping && start < last && end > first;
        }
    }
}

static void try_bias(struct bias_search *bias_search, uint64_t bias, uint64_t page)
{
    uint64_t lowest = st_lowest_elf_addr(bias_search->elf) & ~(page - 1);
    uint64_t size = 0;
    EACH_LOAD(segment, bias_search->elf)
    {
        size = pages_end(segment, segment->memory_size, page) - lowest;
    }

    struct bias_guess guess = {.bias = bias, .page = page};
    bool holds_mapping = false;
    for (size_t i = 0; i < bias_search->run.count; i++) {
        const struct st_logged_mapping *mapping = bias_search->run.mappings[i];
        if (mapping->start - bias - lowest >= size) {
            continue; /* another mapping of the same file */
        }
        int hits = is_edge(bias_search->elf, mapping->start - bias, &guess) +
                   is_edge(bias_search->elf, mapping->end - bias, &guess);
        guess.score += 2 * hits - 2;
        guess.misses += (unsigned)(2 - hits);
        holds_mapping |= mapping == bias_search->mapping;
        compare_segments(bias_search, mapping, &guess);
    }

    const struct bias_guess *best = &bias_search->best;
    if (holds_mapping && (!bias_search->has_best || guess.score > best->score ||
                          (guess.score == best->score && guess.holds_code > best->holds_code))) {
        bias_search->best = guess;
        bias_search->has_best = true;
    }
}

static bool try_file_offset(struct bias_search *bias_search, uint64_t page)
{
    const struct st_logged_mapping *mapping = bias_search->mapping;
    bool found = false;
    EACH_LOAD(segment, bias_search->elf)
    {
        if (mapping->file_offset >= (segment->file_offset & ~(page - 1)) &&
            mapping->file_offset < segment->file_offset + segment->file_size) {
            uint64_t elf_addr = segment->elf_addr - segment->file_offset + mapping->file_offset;
            try_bias(bias_search, mapping->start - elf_addr, page);
            found = true;
        }
    }
    return found;
}

/* Some range may hold the file's first page; or those are missing, and this one is the code. */
static void try_anchors(struct bias_search *bias_search, uint64_t page)
{
    uint64_t lowest = st_lowest_elf_addr(bias_search->elf) & ~(page - 1);
    for (size_t i = 0; i < bias_search->run.count; i++) {
        try_bias(bias_search, bias_search->run.mappings[i]->start - lowest, page);
    }
    EACH_LOAD(segment, bias_search->elf)
    {
        if (segment->flags & PF_X) {
            try_bias(bias_search, bias_search->mapping->start - first_page(segment, page), page);
        }
    }
}

enum st_fit st_infer_load_bias(const struct st_parsed_crash *parsed, uint32_t mapping,
                               const struct st_elf *elf, uint64_t *bias)
{
    struct bias_search bias_search = {.elf = elf, .mapping = &parsed->mappings.items[mapping - 1]};
    gather_run(parsed, mapping, &bias_search.run);
    bool has_code = st_elf_has_code(elf);
    for (uint64_t page = SMALLEST_PAGE; page <= bias_search.run.page; page *= PAGE_STEP) {
        if (elf->type == ET_EXEC) {
            try_bias(&bias_search, 0, page);
        } else if (!has_code || !bias_search.mapping->has_file_offset ||
                   !try_file_offset(&bias_search, page)) {
            try_anchors(&bias_search, page);
        }
    }

    const struct bias_guess *best = &bias_search.best;
    *bias = best->bias;
    if (!bias_search.has_best) {
        return ST_FIT_REFUTED;
    }
    if (!has_code || bias_search.run.count < FEWEST_TO_JUDGE) {
        return ST_FIT_POSSIBLE;
    }

    /* mprotect adds edges, but it moves neither the code's nor the end. */
    bool is_only_split = best->reaches_end && best->code_edges >= 2;
    return best->misses == 0 || is_only_split ? ST_FIT_CONFIRMED : ST_FIT_REFUTED;
}
