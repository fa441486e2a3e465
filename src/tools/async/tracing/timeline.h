/*
 * An observer that writes a timeline for Perfetto, in the Trace Event Format: each poll on its
 * thread, each future with its waits on a track of its own, and an arrow from each wake to its
 * poll.
 */
#pragma once

#include "tools/async/tracing/observer.h"

/* Perfetto's page cannot load many more. */
#define ST_MOST_TIMELINE_EVENTS 2000000

struct st_timeline;

/* It observes the instances from now on, and writes to `fd` as they go. `name` is for messages. */
struct st_timeline *st_timeline_new(struct st_instances *instances, uint32_t pid, int fd,
                                    const char *name);

/* Adds the waits that go on. Call it once, when st_instances_tell_waits may be called. */
void st_timeline_add_waits(struct st_timeline *timeline, uint64_t now_ns);

/* Ends the file and frees the timeline, which may be NULL. It fails if any write has. */
bool st_timeline_close(struct st_timeline *timeline, const struct st_warner *warner,
                       struct st_error *err);
