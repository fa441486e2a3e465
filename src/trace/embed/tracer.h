/* What DiffTest needs of a `struct symtrail_trace`, beyond the public calls. None takes NULL. */
#pragma once

#include <symtrail/trace.h>

#include "base/buffer.h"

struct st_trace_program;

unsigned st_tracer_xlen(const struct symtrail_trace *trace);

/* The instructions told of so far, on all harts. */
uint64_t st_tracer_count(const struct symtrail_trace *trace);

/* The latest instruction. False if there is none. */
bool st_tracer_latest(const struct symtrail_trace *trace, uint64_t *pc, uint32_t *bits);

/* Whether the latest instruction touched a device. */
bool st_tracer_touched_device(const struct symtrail_trace *trace);

/* The names, which may be empty. They last until the trace is closed. */
struct st_trace_program *st_tracer_program(struct symtrail_trace *trace);

/*
 * Appends the ring and the call stack to `out`. With a `failure`, the latest instruction is marked
 * and the file keeps the words, which are not printed.
 */
void st_tracer_describe(struct symtrail_trace *trace, const char *failure, struct st_buffer *out);
