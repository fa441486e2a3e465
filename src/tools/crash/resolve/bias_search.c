#include "tools/crash/resolve/bias_search.h"

#include "base/must.h"
#include "base/sort.h"
#include "formats/elf/notes.h"

#define CLEAR_LEAD_BITS 8.0
#define MOST_GUESSES 4096 /* that are weighed for one stack and file */
#define POINTER_ALIGNMENT 16
#define CALLEES_PER_LINK 3
#define FEWEST_UNTAUGHT_CALLS 3

static const double least_bits[] = {
    [ST_TRUST_FILE] = 8.0,
    [ST_TRUST_STACK] = 16.0,
    [ST_TRUST_NONE] = 21.0,
};

struct bias_contest {
    struct st_code_file *file;
    const struct st_bare_stack *stack;
    st_u64s guesses; /* each a bias, plus one if the addresses are moved */
    struct st_bias_evidence best;
    struct st_bias_evidence second;
};

static bool has_page(const uint64_t *pages, size_t page)
{
    return pages[page / 64] >> page % 64 & 1;
}

/* Adds each bias under which both addresses follow calls. They may be the same. */
static void guess_from_pair(struct bias_contest *contest, uint64_t low, uint64_t high,
                            bool is_moved)
{
    struct st_code_file *file = contest->file;
    low += is_moved;
    high += is_moved;
    uint64_t distance = (high >> ST_PAGE_BITS) - (low >> ST_PAGE_BITS);
    const uint64_t *low_pages = st_calls_at_offset(file, low % ST_PAGE_SIZE);
    const uint64_t *high_pages = st_calls_at_offset(file, high % ST_PAGE_SIZE);
    for (size_t word = 0; word <= file->page_count / 64; word++) {
        for (uint64_t bits = low_pages[word]; bits; bits &= bits - 1) {
            size_t page = word * 64 + (unsigned)__builtin_ctzll(bits);
            uint64_t bias = low - low % ST_PAGE_SIZE - (file->code_start + (page << ST_PAGE_BITS));
            if (page + distance < file->page_count && has_page(high_pages, page + distance)) {
                st_vec_add(&contest->guesses, bias + is_moved);
            }
        }
    }
}

static bool is_return(const struct st_bare_frame *frame)
{
    return !frame->is_exact && !frame->is_elsewhere;
}

/* Each address is paired with the next that can be in the same file. Heap pointers are passed over.
 */
static void guess(struct bias_contest *contest, bool is_moved)
{
    const struct st_bare_stack *stack = contest->stack;
    uint64_t reach = contest->file->code_end - contest->file->code_start;
    bool has_pair = false;
    for (size_t i = 0; i < stack->count; i++) {
        for (size_t j = i + 1; is_return(&stack->frames[i]) && j < stack->count; j++) {
            uint64_t low = st_min(stack->frames[i].address, stack->frames[j].address);
            uint64_t high = st_max(stack->frames[i].address, stack->frames[j].address);
            if (is_return(&stack->frames[j]) && high - low < reach && low != high &&
                (low | high) % POINTER_ALIGNMENT != 0) {
                guess_from_pair(contest, low, high, is_moved);
                has_pair = true;
                break;
            }
        }
    }

    /* With the names in the log, even one call may tell. */
    for (size_t i = 0; stack->is_one_file && !has_pair && i < stack->count; i++) {
        if (is_return(&stack->frames[i])) {
            guess_from_pair(contest, stack->frames[i].address, stack->frames[i].address, is_moved);
        }
    }
}

/* A kernel is linked for one address, and then moved all the same. */
static bool is_fixed(const struct st_code_file *file)
{
    return file->elf->type == ET_EXEC &&
           (file->code_start >> 63 == 0 || file->code_end - file->code_start > ST_LARGEST_CODE);
}

static void weigh_guesses(struct bias_contest *contest)
{
    ST_VEC_EACH (guess, &contest->guesses) {
        struct st_bias_evidence evidence = {*guess & ~(uint64_t)1, *guess & 1};
        if (!st_weigh_bias(contest->file, contest->stack, &evidence)) {
            continue;
        }
        if (evidence.bits > contest->best.bits) {
            contest->second = contest->best;
            contest->best = evidence;
        } else if (evidence.bits > contest->second.bits) {
            contest->second = evidence;
        }
    }
}

/* A log of callers, as an allocator's tracer writes it, has return addresses but no links. */
static bool is_chain(const struct st_bias_evidence *evidence)
{
    return evidence->calls >= FEWEST_UNTAUGHT_CALLS &&
           CALLEES_PER_LINK * evidence->links >= evidence->named_callees;
}

bool st_search_load_bias(struct st_code_file *file, const struct st_bare_stack *stack,
                         enum st_stack_trust trust, struct st_file_placement *found)
{
    struct bias_contest contest = {.file = file, .stack = stack};
    for (unsigned is_moved = 0; is_moved <= stack->may_be_moved; is_moved++) {
        if (is_fixed(file)) {
            st_vec_add(&contest.guesses, is_moved);
        } else {
            guess(&contest, is_moved);
        }
    }
    st_sort_unique(&contest.guesses);
    if (contest.guesses.count <= MOST_GUESSES) {
        weigh_guesses(&contest);
    }
    st_vec_free(&contest.guesses);

    *found = (struct st_file_placement){file, contest.best};
    found->evidence.bits -= is_fixed(file) ? 0 : st_bit_width(file->page_count - 1);
    bool is_clear = contest.best.bits - contest.second.bits >= CLEAR_LEAD_BITS;
    return is_clear && found->evidence.bits >= least_bits[trust] &&
           (trust != ST_TRUST_NONE || is_chain(&contest.best));
}

static int compare_placements(const void *left, const void *right)
{
    const struct st_file_placement *a = left;
    const struct st_file_placement *b = right;
    return st_compare(b->evidence.bits, a->evidence.bits)
               ?: strcmp(a->file->elf->file->path, b->file->elf->file->path);
}

static bool overlap(const struct st_file_placement *a, const struct st_file_placement *b)
{
    return st_placement_covers(a, b->evidence.bias + b->file->image_start) ||
           st_placement_covers(b, a->evidence.bias + a->file->image_start);
}

static bool is_same_build(const struct st_code_file *a, const struct st_code_file *b)
{
    return (a->elf->build_id.size && st_build_id_equal(&a->elf->build_id, &b->elf->build_id)) ||
           st_is_same_version(&a->elf->file->opened_as, &b->elf->file->opened_as);
}

/* Whether `rival` keeps `placement` from being taken. */
static bool is_beaten(const struct st_file_placement *placement,
                      const struct st_file_placement *rival, const struct st_code_file *named)
{
    double lead = placement->evidence.bits - rival->evidence.bits;
    if (rival == placement || !overlap(placement, rival)) {
        return false;
    }
    if (is_same_build(placement->file, rival->file)) {
        return rival->file == named || (placement->file != named && rival < placement);
    }
    return lead < (placement->file == named ? -CLEAR_LEAD_BITS : CLEAR_LEAD_BITS) ||
           (rival->file == named && lead == CLEAR_LEAD_BITS);
}

void st_place_files(const st_code_file_list *files, bool is_first_named,
                    const struct st_bare_stack *stack, enum st_stack_trust trust,
                    st_file_placements *placements)
{
    /* Each doubling of the files doubles the chance that one fits by luck. */
    unsigned luck_bits = st_bit_width(files->count / 4);
    const struct st_code_file *named = is_first_named && files->count ? files->items[0] : NULL;
    ST_AUTO_FREE st_file_placements fitting = {0};
    ST_VEC_EACH (file, files) {
        struct st_file_placement found;
        if (st_search_load_bias(*file, stack, trust, &found) &&
            (*file == named || found.evidence.bits >= least_bits[trust] + luck_bits)) {
            st_vec_add(&fitting, found);
        }
    }

    st_vec_sort(&fitting, compare_placements);
    ST_VEC_EACH (placement, &fitting) {
        bool is_taken = placements->count == 0 ||
                        placements->items[0].evidence.is_moved == placement->evidence.is_moved;
        ST_VEC_EACH (rival, &fitting) {
            is_taken &= !is_beaten(placement, rival, named);
        }
        if (is_taken) {
            st_vec_add(placements, *placement);
        }
    }
}
