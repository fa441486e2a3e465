#include "tools/crash/group/signature.h"

#include "symbolize/result.h"
#include "tools/crash/file_names.h"
#include "tools/crash/group/frame_class.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/signals.h"

#define DEEPEST_REPORTER 48 /* frames from the top */
#define FEWEST_REPEATS 3
#define LONGEST_WINDOW 256 /* frames */
#define DEEP_STACK 64 /* from this depth on, the frames that lead to a recursion are left out */
#define LEADING_FRAMES 16
#define PAGE_MASK 0xfff
#define FNV_BASIS 2166136261U
#define FNV_PRIME 16777619U
#define RUNAWAY_STACK 1000 /* only a runaway recursion is this deep */

/* The functions of a thread, innermost first and with the inlined ones. */
struct function_walk {
    struct st_signature_part at;
    const struct st_crash_frame *end;
    struct st_classifier classifier;
};

static bool is_done(const struct function_walk *walk)
{
    return !walk->at.function;
}

static void go_to_frame(struct function_walk *walk, const struct st_crash_frame *frame)
{
    while (frame < walk->end && (frame->is_guess || frame->is_tail_call)) {
        frame++;
    }
    walk->at = (struct st_signature_part){frame, frame < walk->end ? &frame->result.frame : NULL};
}

static void step(struct function_walk *walk)
{
    walk->at.function = walk->at.function->caller;
    if (!walk->at.function) {
        go_to_frame(walk, walk->at.frame + 1);
    }
}

static bool is_main(const struct symtrail_frame *function)
{
    return st_slice_is(st_text_slice(st_frame_function(function)), "main");
}

/* What the frames above have shown, on the way down to where the program failed. */
struct failure_search {
    struct function_walk failure;
    bool is_raised;    /* that place chose to die, and was not interrupted */
    bool is_reporting; /* so the program's own code here may be just a handler */
    bool may_handle_trap;
    bool has_own_code;
    bool has_callee;
};

/* A static program's "raise" is the C library's if nothing but that library has run since. */
static bool belongs_to_libc(const struct st_crash *crash, const struct failure_search *search)
{
    ST_VEC_EACH (frame, &crash->frames) {
        if (st_is_libc(st_result_module(&frame->result))) {
            return false;
        }
    }
    return !search->has_own_code && (search->has_callee || crash->signal == ST_SIGABRT);
}

/* False once the function is the program's own failure, or one of its callers. */
static bool descend(struct failure_search *search, enum st_frame_class kind,
                    struct function_walk after)
{
    search->has_callee = true;
    switch (kind) {
    case ST_CLASS_TRAP:
        if (search->has_own_code && !search->may_handle_trap) {
            return false;
        }
        *search = (struct failure_search){.failure = after};
        return true;
    case ST_CLASS_REPORTER:
    case ST_CLASS_TRACER:
    case ST_CLASS_CHECK:
        *search = (struct failure_search){
            .failure = after,
            .is_raised = true,
            .is_reporting = kind != ST_CLASS_CHECK,
            .may_handle_trap = kind == ST_CLASS_REPORTER,
            .has_callee = true,
        };
        return true;
    case ST_CLASS_PROGRAM:
        search->has_own_code = true;
        return search->is_reporting;
    default:
        return true;
    }
}

/*
 * The program's own code on top is either where it crashed, or a handler of a failure further down.
 * It can be the latter only if it printed the stack itself, or ended the program on purpose.
 */
static struct failure_search find_failure(const struct st_crash *crash, struct function_walk walk)
{
    const struct st_crash_frame *top = walk.at.frame;
    bool is_reporting =
        crash->is_printed_by_program || (crash->signal == ST_SIGABRT && !is_done(&walk) &&
                                         st_is_libc(st_result_module(&top->result)));
    struct failure_search search = {
        .failure = walk, .is_reporting = is_reporting, .may_handle_trap = is_reporting};

    while (!is_done(&walk) && walk.at.frame - top < DEEPEST_REPORTER &&
           !is_main(walk.at.function)) {
        enum st_frame_class kind = st_classify(&walk.classifier, walk.at.frame, walk.at.function);
        if (kind == ST_CLASS_MAYBE_LIBC) {
            kind = belongs_to_libc(crash, &search) ? ST_CLASS_REPORTER : ST_CLASS_PROGRAM;
        }
        step(&walk);
        if (!descend(&search, kind, walk)) {
            break;
        }
    }
    return search;
}

static void add_part(struct st_signature *signature, struct st_signature_part part)
{
    signature->parts[signature->count++] = part;
    signature->is_complete = signature->count == signature->depth || is_main(part.function);
}

/* When vector::at throws or Option::unwrap panics, it is their caller that has failed. */
static void gather(struct st_signature *signature, struct function_walk walk, bool is_raised)
{
    for (; !is_done(&walk) && !signature->is_complete; step(&walk)) {
        enum st_frame_class kind =
            st_classify_coarsely(&walk.classifier, walk.at.frame, walk.at.function);
        if (kind != ST_CLASS_RUNTIME &&
            !(kind == ST_CLASS_STANDARD_LIBRARY && is_raised && signature->count == 0)) {
            add_part(signature, walk.at);
        }
    }
}

/* The top of a stack that may be a recursion. */
struct recursion_window {
    size_t count;
    struct st_signature_part calls[512];
};

static bool recurs(const struct st_crash_frame *frame, const struct st_crash_frame *top,
                   const struct st_crash_frame *end)
{
    size_t repeats = 0;
    for (const struct st_crash_frame *other = top; other < end; other++) {
        repeats += other->address == frame->address;
    }
    return repeats > 1;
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
    return st_compare(a->frame->result.elf_address, b->frame->result.elf_address);
}

static bool is_member(const struct recursion_window *window, const struct st_signature_part *call)
{
    size_t repeats = 0;
    for (size_t i = 0; i < window->count && repeats < FEWEST_REPEATS; i++) {
        repeats += compare_calls(call, &window->calls[i]) == 0;
    }
    return repeats == FEWEST_REPEATS;
}

/* The first by name of the members that call `callee`, or of all if that is NULL. */
static const struct st_signature_part *first_member(const struct recursion_window *window,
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
static bool is_all_recursion(const struct recursion_window *window,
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

/* False if the crash, whose stack has the walk's frames, is no overflow. */
static bool fill_window(struct recursion_window *window, const struct st_crash *crash,
                        struct function_walk *walk)
{
    static const char *const overflows[] = {"stack overflow", "stack-overflow", "stack guard page",
                                            NULL};
    const struct st_crash_frame *top = walk->at.frame;
    size_t depth = (size_t)(walk->end - top);
    bool is_said = st_find_any(st_slice_of(crash->cause), overflows);
    bool has_other_cause = crash->cause || crash->signal == ST_SIGFPE || crash->is_no_overflow;
    if (depth <= FEWEST_REPEATS || (!is_said && has_other_cause)) {
        return false;
    }

    /* Where an overflow is certain, the last calls may be outside the recursion. */
    bool is_certain = is_said || depth >= RUNAWAY_STACK;
    const struct st_crash_frame *end =
        depth < DEEP_STACK ? walk->end : top + st_min(depth - LEADING_FRAMES, LONGEST_WINDOW);
    if (!is_certain && !recurs(end - 1, top, end)) {
        return false;
    }
    window->count = 0;
    for (; !is_done(walk) && walk->at.frame < end && window->count < ST_COUNT(window->calls);
         step(walk)) {
        window->calls[window->count++] = walk->at;
    }
    return is_certain || is_all_recursion(window, &walk->classifier);
}

/*
 * Which call of a recursion takes the stack's last byte is chance. So its signature is made of the
 * functions that recur, in an order that follows from their names.
 */
static bool gather_recursion(struct st_signature *signature, const struct st_crash *crash,
                             struct function_walk walk)
{
    struct recursion_window window;
    if (!fill_window(&window, crash, &walk)) {
        return false;
    }
    size_t kept = 0;
    for (size_t i = 0; i < window.count; i++) {
        window.calls[kept] = window.calls[i];
        kept += is_distinctive(&window.calls[i], &walk.classifier);
    }
    window.count = kept;

    const struct st_signature_part *call = first_member(&window, NULL);
    for (; call && signature->count < signature->depth; call = first_member(&window, call)) {
        signature->parts[signature->count++] = *call;
    }
    signature->is_complete = signature->count > 0;
    return signature->is_complete;
}

/* The user's word for a reporter holds however deep it is, and whatever it has called. */
static void pass_reporters(struct function_walk *walk)
{
    const struct st_group_rules *rules = walk->classifier.rules;
    for (struct function_walk ahead = *walk; rules && !is_done(&ahead); step(&ahead)) {
        if (st_rule_for_function(rules, ahead.at.frame, ahead.at.function) == ST_RULE_REPORT) {
            *walk = ahead;
        }
    }
}

/* A loader moves files by whole pages, so this is the same in each run of one build. */
static uint32_t digest_of(const struct st_crash_frame *frames, const struct st_crash_frame *end)
{
    uint32_t digest = FNV_BASIS;
    for (; frames < end; frames++) {
        digest = (digest ^ (uint32_t)(frames->address & PAGE_MASK)) * FNV_PRIME;
    }
    return digest | 1;
}

/* For a stack that is all runtime, or has no names at all. */
static void gather_top(struct st_signature *signature, struct function_walk walk)
{
    const struct st_crash_frame *top = walk.at.frame;
    bool has_nowhere = false;
    for (const struct st_crash_frame *frame = top; frame < walk.end; frame++) {
        has_nowhere |= st_is_nowhere(frame);
    }
    for (; !is_done(&walk) && !signature->is_complete; step(&walk)) {
        add_part(signature, walk.at);
    }
    signature->is_complete = false;
    if (has_nowhere) {
        signature->digest = digest_of(top, walk.end);
        signature->count = 1;
    }
}

struct st_signature st_signature_of(const struct st_crash *crash)
{
    const struct st_group_rules *rules = crash->group_rules;
    struct st_signature signature = {.depth = rules ? rules->depth : ST_USUAL_SIGNATURE_DEPTH};
    const struct st_crash_thread *thread = st_crash_primary_thread(crash);
    if (!thread || thread->frame_count == 0) {
        return signature;
    }

    const struct st_crash_frame *frames = st_crash_frames(crash, thread);
    struct function_walk walk = {
        .end = frames + thread->frame_count,
        .classifier = {.is_kernel = crash->is_kernel, .rules = rules},
    };
    go_to_frame(&walk, frames);
    pass_reporters(&walk);
    struct failure_search search = find_failure(crash, walk);
    if (search.is_raised || !gather_recursion(&signature, crash, search.failure)) {
        gather(&signature, search.failure, search.is_raised);
    }
    if (signature.count == 0) {
        gather_top(&signature, walk);
    }

    signature.merging_rule = st_merging_rule(rules, crash);
    signature.count = signature.merging_rule ? st_min(signature.count, 1) : signature.count;
    return signature;
}

void st_put_signature_name(struct st_buffer *out, const struct st_signature *signature,
                           size_t index)
{
    const struct st_signature_part *part = &signature->parts[index];
    const struct symtrail_result *result = &part->frame->result;
    struct st_slice library = st_base_name(st_text_slice(st_result_module(result)));
    if (signature->merging_rule) {
        st_put(out, signature->merging_rule);
    } else if (signature->digest) {
        st_put_format(out, "unnamed stack %08x", signature->digest);
    } else if (part->function->function) {
        st_put(out, part->function->function);
    } else if (part->function->file && !library.length) {
        st_put_format(out, "%s:%u", part->function->file, part->function->line);
    } else if (library.length) {
        st_put_bytes(out, library.text, library.length);
        st_put_char(out, '+');
        st_put_address(out, result->elf_address);
    } else if (part->frame->address && !st_is_nowhere(part->frame)) {
        st_put_address(out, part->frame->address); /* in a program that the log does not name */
    } else {
        st_put(out, "??");
    }
}
