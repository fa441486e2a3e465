/*
 * Keeps tracing cheap for a server under load. A probe on a return instruction costs several times
 * as much as one on an entry, since the kernel must single-step it. So an async function that is
 * polled very often keeps only its entries, which still count its calls and polls. Its returns are
 * probed again while a poll of it seems to block.
 */
#pragma once

#include "base/clock.h"
#include "tools/async/tracing/uprobes.h"

/* A poll must be noticed, and its return be probed, well before it counts as blocking. */
#define ST_THROTTLE_LEAST_BLOCKING_NS (100 * ST_NS_PER_MS)

struct st_throttle;

/* It observes the tracer's instances from now on. The uprobes must have been started to thin. */
struct st_throttle *st_throttle_new(struct st_tracer *tracer, struct st_uprobes *uprobes,
                                    uint32_t pid);

/* It takes NULL. */
void st_throttle_free(struct st_throttle *throttle);

/* Call it after each read of the events, and so every few milliseconds. */
void st_throttle_step(struct st_throttle *throttle);
