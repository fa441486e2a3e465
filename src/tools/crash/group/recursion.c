#include "tools/crash/group/recursion.h"

#include "tools/crash/signals.h"

#define FEWEST_REPEATS 3
#define LONGEST_WINDOW 256 /* frames */
#define DEEP_STACK 64 /* from this depth on, the frames that lead to a recursion are left out */
#define LEADING_FRAMES 16
#define RUNAWAY_STACK 1000 /* only a runaway recursion is this deep */

static bool says_overflow(const char *cause)
{
    static const char *const words[] = {"stack overflow", "stack-overflow", "stack guard page"};
    for (size_t i = 0; cause && i < ST_COUNT(words); i++) {
        if (strstr(cause, words[i])) {
            return true;
        }
    }
    return false;
}

/* ASan tells an overflow from other faults, as a core does. */
static bool says_otherwise(const struct st_crash *crash)
{
    return crash->cause || crash->signal == ST_SIGFPE ||
           (crash->signal && strcmp(crash->format, "asan") == 0);
}

static bool recurs(const struct st_crash_frame *frame, const struct st_crash_frame *top,
                   const struct st_crash_frame *end)
{
    size_t repeats = 0;
    for (const struct st_crash_frame *other = top; other < end; other++) {
        repeats += other->address == frame->address;
    }
    return repeats > 1;
}

bool st_recursion_window_init(struct st_recursion_window *window, const struct st_crash *crash,
                              const struct st_crash_frame *top, const struct st_crash_frame *end)
{
    size_t depth = (size_t)(end - top);
    bool is_said = says_overflow(crash->cause);
    if (depth <= FEWEST_REPEATS || (!is_said && says_otherwise(crash))) {
        return false;
    }
    window->end = depth < DEEP_STACK ? end : top + st_min(depth - LEADING_FRAMES, LONGEST_WINDOW);
    window->is_overflow = is_said || depth >= RUNAWAY_STACK;
    window->count = 0;
    return window->is_overflow || recurs(window->end - 1, top, window->end);
}

/* Functions with names come first. */
static int compare_calls(const void *left, const void *right)
{
    const struct st_signature_part *a = left;
    const struct st_signature_part *b = right;
    const char *a_name = a->function->function;
    const char *b_name = b->function->function;
    if (a_name || b_name) {
        return a_name && b_name ? strcmp(a_name, b_name) : !a_name - !b_name;
    }
    uint64_t a_place = a->frame->result.elf_address;
    uint64_t b_place = b->frame->result.elf_address;
    return (a_place > b_place) - (a_place < b_place);
}

static bool is_member(const struct st_recursion_window *window,
                      const struct st_signature_part *call)
{
    size_t repeats = 0;
    for (size_t i = 0; i < window->count && repeats < FEWEST_REPEATS; i++) {
        repeats += compare_calls(call, &window->calls[i]) == 0;
    }
    return repeats == FEWEST_REPEATS;
}

/* The first by name of the members that call `callee`, or of all if that is NULL. */
static const struct st_signature_part *first_member(const struct st_recursion_window *window,
                                                    const struct st_signature_part *callee)
{
    const struct st_signature_part *first = NULL;
    for (size_t i = 1; i < window->count; i++) {
        const struct st_signature_part *call = &window->calls[i];
        if ((!callee || compare_calls(call - 1, callee) == 0) &&
            (!first || compare_calls(call, first) < 0) && is_member(window, call)) {
            first = call;
        }
    }
    return first;
}

static bool is_distinctive(const struct st_signature_part *call, struct st_classifier *classifier)
{
    return st_classify_coarsely(classifier, call->frame, call->function) != ST_CLASS_RUNTIME;
}

/* The place of the fault comes only once, so its inlined calls and its address say nothing. */
static bool is_all_recursion(const struct st_recursion_window *window,
                             struct st_classifier *classifier)
{
    for (const struct st_signature_part *call = window->calls; call < window->calls + window->count;
         call++) {
        bool is_chance = call->frame == window->calls[0].frame &&
                         (call->function->caller || !call->function->function);
        if (!is_chance && is_distinctive(call, classifier) && !is_member(window, call)) {
            return false;
        }
    }
    return true;
}

bool st_recursion_signature(struct st_recursion_window *window, struct st_classifier *classifier,
                            struct st_signature *signature)
{
    if (!window->is_overflow && !is_all_recursion(window, classifier)) {
        return false;
    }
    size_t kept = 0;
    for (size_t i = 0; i < window->count; i++) {
        window->calls[kept] = window->calls[i];
        kept += is_distinctive(&window->calls[i], classifier);
    }
    window->count = kept;

    const struct st_signature_part *call = first_member(window, NULL);
    for (; call && signature->count < ST_SIGNATURE_DEPTH; call = first_member(window, call)) {
        signature->parts[signature->count++] = *call;
    }
    signature->is_complete = signature->count > 0;
    return signature->is_complete;
}
