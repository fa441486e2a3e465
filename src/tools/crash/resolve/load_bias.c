#include "tools/crash/resolve/load_bias.h"

#define SMALLEST_PAGE (4 * ST_KIB)
#define LARGEST_PAGE (64 * ST_KIB)
#define PAGE_STEP 4             /* pages have 4, 16 or 64 KiB */
#define WIDEST_GAP (4 * ST_MIB) /* between segments, which are aligned to at most 2 MiB */
#define MOST_NEIGHBOURS 16      /* on each side */
#define FEWEST_TO_VALIDATE 3    /* a loader leaves at least this many rows: code, relro and data */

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

void st_order_mappings(struct st_parsed_crash *parsed)
{
    if (parsed->sorted == parsed->vmas.count) {
        return;
    }
    parsed->sorted = parsed->vmas.count;
    st_vmas_sort(&parsed->vmas);

    ST_VEC_EACH (file, &parsed->files) {
        (*file)->last_mapping = NULL;
    }
    ST_VEC_EACH (vma, &parsed->vmas) {
        struct st_logged_mapping *mapping = vma->owner;
        mapping->below = mapping->file->last_mapping;
        mapping->above = NULL;
        if (mapping->below) {
            mapping->below->above = mapping;
        }
        mapping->file->last_mapping = mapping;
    }
}

/* The mappings of one file that lie close together, from the lowest. */
struct mapping_run {
    const struct st_logged_mapping *mappings[2 * MOST_NEIGHBOURS + 1];
    size_t count;
    uint64_t page; /* the largest size that they allow */
};

static bool is_near(const struct st_logged_mapping *below, const struct st_logged_mapping *above)
{
    return below && above && above->start - below->end <= WIDEST_GAP;
}

static const struct st_logged_mapping *first_of_run(const struct st_logged_mapping *at)
{
    for (unsigned steps = 0; steps < MOST_NEIGHBOURS && is_near(at->below, at); steps++) {
        at = at->below;
    }
    return at;
}

static void gather_run(const struct st_logged_mapping *mapping, struct mapping_run *run)
{
    uint64_t bits = LARGEST_PAGE;
    for (const struct st_logged_mapping *at = first_of_run(mapping);
         at && run->count < ST_COUNT(run->mappings);
         at = is_near(at, at->above) ? at->above : NULL) {
        run->mappings[run->count++] = at;
        bits |= at->start | at->end;
    }
    run->page = st_max(bits & -bits, SMALLEST_PAGE);
}

uint64_t st_mapping_run_start(const struct st_logged_mapping *mapping)
{
    return first_of_run(mapping)->start;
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

/* One guess at how the file was loaded, and how well the mappings bear it out. */
struct bias_guess {
    uint64_t bias;
    uint64_t page;
    int score; /* edges of mappings that are edges of segments, less those that are not */
    unsigned misses;
    unsigned code_edges;
    bool reaches_end;
    bool holds_code; /* the mapping in question does */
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

static void compare_segments(const struct bias_search *search,
                             const struct st_logged_mapping *mapping, struct bias_guess *guess)
{
    uint64_t start = mapping->start - guess->bias;
    uint64_t end = mapping->end - guess->bias;
    EACH_LOAD(segment, search->elf)
    {
        uint64_t first = first_page(segment, guess->page);
        uint64_t last = pages_end(segment, segment->file_size, guess->page);
        guess->reaches_end = end == last;
        if (segment->flags & PF_X) {
            last = pages_end(segment, segment->memory_size, guess->page);
            guess->code_edges += (unsigned)(start == first) + (end == last);
            guess->holds_code |= mapping == search->mapping && start < last && end > first;
        }
    }
}

static void try_bias(struct bias_search *search, uint64_t bias, uint64_t page)
{
    uint64_t lowest = st_lowest_elf_addr(search->elf) & ~(page - 1);
    uint64_t size = 0;
    EACH_LOAD(segment, search->elf)
    {
        size = pages_end(segment, segment->memory_size, page) - lowest;
    }

    struct bias_guess guess = {.bias = bias, .page = page};
    bool holds_mapping = false;
    for (size_t i = 0; i < search->run.count; i++) {
        const struct st_logged_mapping *mapping = search->run.mappings[i];
        if (mapping->start - bias - lowest >= size) {
            continue; /* another mapping of the same file */
        }
        int hits = is_edge(search->elf, mapping->start - bias, &guess) +
                   is_edge(search->elf, mapping->end - bias, &guess);
        guess.score += 2 * hits - 2;
        guess.misses += (unsigned)(2 - hits);
        holds_mapping |= mapping == search->mapping;
        compare_segments(search, mapping, &guess);
    }

    const struct bias_guess *best = &search->best;
    if (holds_mapping && (!search->has_best || guess.score > best->score ||
                          (guess.score == best->score && guess.holds_code > best->holds_code))) {
        search->best = guess;
        search->has_best = true;
    }
}

static bool try_file_offset(struct bias_search *search, uint64_t page)
{
    const struct st_logged_mapping *mapping = search->mapping;
    bool found = false;
    EACH_LOAD(segment, search->elf)
    {
        if (mapping->file_offset >= (segment->file_offset & ~(page - 1)) &&
            mapping->file_offset < segment->file_offset + segment->file_size) {
            uint64_t elf_addr = segment->elf_addr - segment->file_offset + mapping->file_offset;
            try_bias(search, mapping->start - elf_addr, page);
            found = true;
        }
    }
    return found;
}

/* Some mapping may hold the file's first page; or those are missing, and this one is the code. */
static void try_anchors(struct bias_search *search, uint64_t page)
{
    uint64_t lowest = st_lowest_elf_addr(search->elf) & ~(page - 1);
    for (size_t i = 0; i < search->run.count; i++) {
        try_bias(search, search->run.mappings[i]->start - lowest, page);
    }
    EACH_LOAD(segment, search->elf)
    {
        if (segment->flags & PF_X) {
            try_bias(search, search->mapping->start - first_page(segment, page), page);
        }
    }
}

enum st_fit st_infer_load_bias(const struct st_logged_mapping *mapping, const struct st_elf *elf,
                               uint64_t *bias)
{
    struct bias_search search = {.elf = elf, .mapping = mapping};
    gather_run(mapping, &search.run);
    bool has_code = st_elf_has_code(elf);
    for (uint64_t page = SMALLEST_PAGE; page <= search.run.page; page *= PAGE_STEP) {
        if (elf->type == ET_EXEC) {
            try_bias(&search, 0, page);
        } else if (!has_code || !mapping->has_file_offset || !try_file_offset(&search, page)) {
            try_anchors(&search, page);
        }
    }

    const struct bias_guess *best = &search.best;
    *bias = best->bias;
    if (!search.has_best) {
        return ST_FIT_REFUTED;
    }
    if (!has_code || search.run.count < FEWEST_TO_VALIDATE) {
        return ST_FIT_POSSIBLE;
    }

    /* mprotect adds edges, but it moves neither the code's nor the end. */
    bool is_only_split = best->reaches_end && best->code_edges >= 2;
    return best->misses == 0 || is_only_split ? ST_FIT_CONFIRMED : ST_FIT_REFUTED;
}
