#include "tools/crash/group/signature.h"

#include "tools/crash/formats/format.h"
#include "tools/crash/group/frame_class.h"
#include "tools/crash/group/recursion.h"
#include "tools/crash/signals.h"

#define DEEPEST_REPORTER 48 /* frames from the top */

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
    while (frame < walk->end && frame->is_guess) {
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
    return st_slice_is(st_untyped_slice(function->function), "main");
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
        if (st_is_libc(frame->result.module)) {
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
        strcmp(crash->format, ST_BACKTRACE_FORMAT) == 0 ||
        (crash->signal == ST_SIGABRT && !is_done(&walk) && st_is_libc(top->result.module));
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
    signature->is_complete = signature->count == ST_SIGNATURE_DEPTH || is_main(part.function);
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

static bool gather_recursion(struct st_signature *signature, const struct st_crash *crash,
                             struct function_walk walk)
{
    struct st_recursion_window window;
    if (!st_recursion_window_init(&window, crash, walk.at.frame, walk.end)) {
        return false;
    }
    for (; !is_done(&walk) && walk.at.frame < window.end && window.count < ST_COUNT(window.calls);
         step(&walk)) {
        window.calls[window.count++] = walk.at;
    }
    return st_recursion_signature(&window, &walk.classifier, signature);
}

struct st_signature st_signature_of(const struct st_crash *crash)
{
    struct st_signature signature = {0};
    const struct st_crash_thread *thread = st_crash_primary_thread(crash);
    if (!thread || thread->frame_count == 0) {
        return signature;
    }

    const struct st_crash_frame *frames = st_crash_frames(crash, thread);
    struct function_walk walk = {
        .end = frames + thread->frame_count,
        .classifier.is_kernel = strcmp(crash->format, ST_OOPS_FORMAT) == 0,
    };
    go_to_frame(&walk, frames);
    struct failure_search search = find_failure(crash, walk);
    if (search.is_raised || !gather_recursion(&signature, crash, search.failure)) {
        gather(&signature, search.failure, search.is_raised);
    }
    if (signature.count == 0) {
        for (; !is_done(&walk) && !signature.is_complete; step(&walk)) {
            add_part(&signature, walk.at);
        }
        signature.is_complete = false;
    }
    return signature;
}

void st_put_signature_name(struct st_buffer *out, const struct st_signature_part *part)
{
    const struct symtrail_result *result = &part->frame->result;
    struct st_slice library = st_base_name(st_untyped_slice(result->module));
    if (part->function->function) {
        st_put(out, part->function->function);
    } else if (library.length) {
        st_put_bytes(out, library.text, library.length);
        st_put_char(out, '+');
        st_put_address(out, result->elf_address);
    } else {
        st_put(out, "??");
    }
}
