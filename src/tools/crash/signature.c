#include "tools/crash/signature.h"

#include "tools/crash/formats/format.h"
#include "tools/crash/machinery.h"
#include "tools/crash/recursion.h"
#include "tools/crash/signals.h"

#define DEEPEST_REPORTER 48 /* frames from the top */

/* The functions of a thread, innermost first and with the inlined ones. */
struct walk {
    struct st_signature_part at;
    const struct st_crash_frame *end;
    struct st_classifier classifier;
};

static bool is_done(const struct walk *walk)
{
    return !walk->at.function;
}

static void go_to_frame(struct walk *walk, const struct st_crash_frame *frame)
{
    while (frame < walk->end && frame->is_guess) {
        frame++;
    }
    walk->at = (struct st_signature_part){frame, frame < walk->end ? &frame->result.frame : NULL};
}

static void step(struct walk *walk)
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
struct descent {
    struct walk failure;
    bool is_raised;    /* that place chose to die, and was not interrupted */
    bool is_reporting; /* so the program's own code here may be just a handler */
    bool may_handle_trap;
    bool has_own_code;
    bool has_callee;
};

/* A static program's "raise" is the C library's if nothing but that library has run since. */
static bool is_libc_namesake(const struct st_crash *crash, const struct descent *descent)
{
    ST_VEC_EACH (frame, &crash->frames) {
        if (st_is_libc(frame->result.module)) {
            return false;
        }
    }
    return !descent->has_own_code && (descent->has_callee || crash->signal == ST_SIGABRT);
}

/* False once the function is the program's own failure, or one of its callers. */
static bool descend(struct descent *descent, enum st_machinery machinery, struct walk after)
{
    descent->has_callee = true;
    switch (machinery) {
    case ST_TRAP:
        if (descent->has_own_code && !descent->may_handle_trap) {
            return false;
        }
        *descent = (struct descent){.failure = after};
        return true;
    case ST_REPORTER:
    case ST_TRACER:
    case ST_CHECK:
        *descent = (struct descent){
            .failure = after,
            .is_raised = true,
            .is_reporting = machinery != ST_CHECK,
            .may_handle_trap = machinery == ST_REPORTER,
            .has_callee = true,
        };
        return true;
    case ST_OWN_CODE:
        descent->has_own_code = true;
        return descent->is_reporting;
    default:
        return true;
    }
}

/*
 * The program's own code on top is either where it crashed, or a handler of a failure further down.
 * It can be the latter only if it printed the stack itself, or ended the program on purpose.
 */
static struct descent find_failure(const struct st_crash *crash, struct walk walk)
{
    const struct st_crash_frame *top = walk.at.frame;
    bool is_reporting =
        strcmp(crash->format, ST_BACKTRACE_FORMAT) == 0 ||
        (crash->signal == ST_SIGABRT && !is_done(&walk) && st_is_libc(top->result.module));
    struct descent descent = {
        .failure = walk, .is_reporting = is_reporting, .may_handle_trap = is_reporting};

    while (!is_done(&walk) && walk.at.frame - top < DEEPEST_REPORTER &&
           !is_main(walk.at.function)) {
        enum st_machinery machinery =
            st_machinery_of(&walk.classifier, walk.at.frame, walk.at.function);
        if (machinery == ST_LIBC_NAMESAKE) {
            machinery = is_libc_namesake(crash, &descent) ? ST_REPORTER : ST_OWN_CODE;
        }
        step(&walk);
        if (!descend(&descent, machinery, walk)) {
            break;
        }
    }
    return descent;
}

static void add_part(struct st_signature *signature, struct st_signature_part part)
{
    signature->parts[signature->count++] = part;
    signature->is_complete = signature->count == ST_SIGNATURE_DEPTH || is_main(part.function);
}

/* When vector::at throws or Option::unwrap panics, it is their caller that has failed. */
static void gather(struct st_signature *signature, struct walk walk, bool is_raised)
{
    for (; !is_done(&walk) && !signature->is_complete; step(&walk)) {
        enum st_machinery machinery =
            st_plain_machinery_of(&walk.classifier, walk.at.frame, walk.at.function);
        if (machinery != ST_RUNTIME &&
            !(machinery == ST_STANDARD_LIBRARY && is_raised && signature->count == 0)) {
            add_part(signature, walk.at);
        }
    }
}

static bool gather_recursion(struct st_signature *signature, const struct st_crash *crash,
                             struct walk walk)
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
    const struct st_crash_thread *thread = st_crash_lead_thread(crash);
    if (!thread || thread->frame_count == 0) {
        return signature;
    }

    const struct st_crash_frame *frames = st_crash_frames(crash, thread);
    struct walk walk = {
        .end = frames + thread->frame_count,
        .classifier.is_kernel = strcmp(crash->format, ST_OOPS_FORMAT) == 0,
    };
    go_to_frame(&walk, frames);
    struct descent descent = find_failure(crash, walk);
    if (descent.is_raised || !gather_recursion(&signature, crash, descent.failure)) {
        gather(&signature, descent.failure, descent.is_raised);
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
