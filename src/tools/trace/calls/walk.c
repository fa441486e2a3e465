#include "tools/trace/calls/walk.h"

#include "io/escape.h"
#include "tools/trace/calls/window.h"

/* Addresses tell threads apart, and cost as much as all the rest. They get this long to be of use.
 */
#define TRIAL_INSTRUCTIONS 8000000

struct walker {
    struct st_trace_reader *reader;
    const struct st_trace_facts *facts;
    struct st_calls *calls;
    struct st_call_window window;
    struct st_sp_finder *finder; /* NULL unless sp is being taken from addresses */
};

static void stop_finding_sp(struct walker *walker)
{
    st_sp_finder_free(walker->finder);
    walker->finder = NULL;
    st_trace_drop_accesses(walker->reader);
}

static bool release(struct walker *walker, size_t kept)
{
    const struct st_trace_facts *facts = walker->facts;
    if (walker->finder && facts->count > TRIAL_INSTRUCTIONS &&
        !st_calls_have_switched(walker->calls)) {
        stop_finding_sp(walker);
        bool ok = st_call_window_release(&walker->window, walker->calls, 0);
        st_calls_forget_sp(walker->calls);
        return ok;
    }
    st_calls_revise(walker->calls, facts->has_traps, facts->has_gaps);
    return st_call_window_release(&walker->window, walker->calls, kept);
}

static bool follow(struct walker *walker, struct st_error *err)
{
    struct st_error read_err;
    size_t release_at = 0;
    enum st_trace_status status;
    do {
        struct st_batch batch;
        status = st_trace_next(walker->reader, &batch, &read_err);
        bool has_more = status == ST_TRACE_BATCH;
        if (has_more && !st_call_window_hold(&walker->window, &batch, walker->finder)) {
            return st_fail_memory(err);
        }
        if (!has_more || st_call_window_weight(&walker->window) >= release_at) {
            if (!release(walker, has_more ? 2 * ST_CALLS_LOOKAHEAD : 0)) {
                return st_fail_memory(err);
            }
            release_at = st_call_window_weight(&walker->window) + (size_t)4 * ST_CALLS_LOOKAHEAD;
        }
    } while (status == ST_TRACE_BATCH && !err->code);

    st_calls_finish(walker->calls);
    if (status == ST_TRACE_FAILED) {
        *err = read_err;
    }
    return !err->code;
}

static void warn_of_doubts(const struct st_call_walk *walk, const struct st_calls *calls)
{
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    if (facts->lacks_bits) {
        st_warn(
            walk->warner,
            "%s: the log has no instruction bits, so calls are guessed from names and recursion "
            "is not seen; give the program with --elf",
            facts->name);
    } else if (facts->has_gaps) {
        st_warn(walk->warner, "%s: the log leaves instructions out, so some events are guessed",
                facts->name);
    }
    if (!facts->lacks_bits && !st_trace_program_has_names(walk->program)) {
        st_warn(walk->warner,
                "%s: no function has a name, so tail calls are not seen; give --elf or --symbols",
                facts->name);
    }
    if (st_calls_overflowed(calls)) {
        st_warn(walk->warner, "%s: calls nest over %d deep; each deeper one replaces its caller",
                facts->name, ST_MAX_CALL_DEPTH);
    }
}

bool st_walk_calls(const struct st_call_walk *walk, struct st_call_listener listener,
                   struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    struct st_calls_options options = {
        .program = walk->program, .xlen = facts->xlen, .listener = listener};
    struct walker walker = {
        .reader = walk->reader,
        .facts = facts,
        .calls = st_calls_new(&options),
        .finder = st_sp_finder_new(facts->xlen),
    };
    err->code = 0;
    bool ok = (walker.calls && walker.finder) || st_fail_memory(err);

    /* Logs that have addresses also have registers, or else physical addresses. */
    if (facts->has_writes || strcmp(facts->format, "symtrail") != 0) {
        stop_finding_sp(&walker);
    }
    ok = ok && follow(&walker, err);
    if (ok) {
        warn_of_doubts(walk, walker.calls);
    }

    st_sp_finder_free(walker.finder);
    st_call_window_free(&walker.window);
    st_calls_free(walker.calls);
    return ok;
}

void st_put_function_name(struct st_buffer *out, struct st_call_function function)
{
    if (function.symbol) {
        st_put_untyped(out, function.symbol->name);
    } else {
        st_put_address(out, function.start);
    }
    if (st_function_is_mismatched(function)) {
        st_put_char(out, ' ');
        st_put_mismatch(out, st_trace_origin_path(function.origin));
    }
}

bool st_spill_to(struct st_buffer *out, const struct st_output *output, bool is_last,
                 struct st_error *err)
{
    if (err->code) {
        st_buffer_clear(out);
        return false;
    }
    return (is_last || out->failed ? st_buffer_flush(out, output->fd, err)
                                   : st_spill(out, output->fd, err)) ||
           st_fail_in(err, "%s", output->name);
}
