/* The arguments and results of a trace's calls, from a replay that keeps pace with the events. */
#pragma once

#include "tools/trace/lib/calls/tracker.h"
#include "tools/trace/replay/replay.h"

struct st_call_values;

/* It reads the trace a second time, and keeps its warnings on the trace itself to itself. */
struct st_call_values *st_call_values_open(const struct st_replay_source *source,
                                           struct st_error *err);
void st_call_values_close(struct st_call_values *values);

/*
 * Give events in their order; any may be left out. The first appends "(n=3, text=0x800 \"hi\")" for
 * a call and " = 6" for a return. The second writes the key "arguments" or "result".
 */
void st_put_call_values(struct st_buffer *out, struct st_call_values *values,
                        const struct st_call_event *event, struct st_call_function function);
void st_json_call_values(struct st_json *json, struct st_call_values *values,
                         const struct st_call_event *event, struct st_call_function function);
