/* Following the calls of a whole trace, for the commands that report on them. */
#pragma once

#include "base/buffer.h"
#include "io/output.h"
#include "tools/trace/lib/calls/tracker.h"
#include "tools/trace/reader.h"

struct st_call_walk {
    struct st_trace_reader *reader; /* opened with wants_writes and wants_accesses, which give sp */
    struct st_trace_program *program;
    const struct st_warner *warner;
};

/*
 * Reads to the end, and warns of what makes the events less than sure. The listener stops it by
 * setting err->code, with a message. After a failure to read, it has received all that came before.
 */
bool st_walk_calls(const struct st_call_walk *walk, struct st_call_listener listener,
                   struct st_error *err);

/*
 * What an instruction costs: the cycles since the hart last retired one, or 1 for its first.
 * `clock` is the hart's, and starts as 0. A counter that goes back, as at a reset, costs nothing.
 */
ST_INLINE uint64_t st_cycles_until(uint64_t *clock, uint64_t cycle)
{
    uint64_t before = *clock ?: cycle;
    *clock = cycle + 1;
    return st_max(*clock, before) - before;
}

/* A function's name for people, or for want of one, its address. */
void st_put_function_name(struct st_buffer *out, struct st_call_function function);

/* The keys "function", "reason" and "address". */
void st_json_call_function(struct st_json *json, struct st_call_function function);

/*
 * Writes the buffer out once it is large, or if `is_last`. It does nothing once err->code is set,
 * and is then false, so a listener may call it whatever has gone before.
 */
bool st_spill_to(struct st_buffer *out, const struct st_output *output, bool is_last,
                 struct st_error *err);
