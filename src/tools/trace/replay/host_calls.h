/*
 * Private to trace/replay: what a system call of Linux, or a semihosting call, may change. A trace
 * has nothing of the host, so without this all memory would be unknown after each call.
 */
#pragma once

#include "tools/trace/replay/replay.h"

/* For st_iss.on_host_call, with a struct st_replayer as its context. */
bool st_replay_host_call(void *context, struct st_iss *iss);
