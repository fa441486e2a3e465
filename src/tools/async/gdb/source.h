/* From a line of source to an async function, and to what a step over its .await must watch. */
#pragma once

#include "tools/async/gdb/engine.h"

/*
 * The name of the async function or block around "FILE:LINE"; any other text is returned as it is.
 * NULL on failure. It lasts as long as the text and the engine's files.
 */
const char *st_gdb_function_at(struct st_gdb_engine *engine, const char *text,
                               struct st_error *err);

struct st_await_step {
    uint64_t future_addr; /* 0 if there is nothing to watch */
    uint64_t state_addr;
    uint64_t bias;
    st_probes probes; /* of its function; the caller frees them */
};

/* Fills a zeroed step, if the thread is on this line of an async function that awaits there. */
bool st_gdb_plan_step(struct st_gdb_engine *engine, uint64_t thread, uint32_t line,
                      struct st_await_step *step, struct st_error *err);
