/*
 * Finding the frame that returns from a signal handler. The one after it is no return address but
 * the exact pc that the signal interrupted, and a log prints the two alike.
 */
#pragma once

#include "module/module.h"
#include "tools/crash/log/parsed_crash.h"

/*
 * Whether frame `index` may be such a pc, if `module` is the module of its file. Those of the
 * other files are taken as they are now.
 */
bool st_may_be_interrupted(struct st_parsed_crash *parsed, size_t index, struct st_module *module);

/* Sets is_signal_return and is_interrupted from frame `first` on. All files must be chosen. */
void st_mark_signal_frames(struct st_parsed_crash *parsed, size_t first);

/* A frame's marks depend on at most this many frames after it. */
#define ST_SIGNAL_LOOKAHEAD 32
