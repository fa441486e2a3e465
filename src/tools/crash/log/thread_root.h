/* Telling a whole stack from one that may go on. */
#pragma once

#include "tools/crash/log/parsed_crash.h"

/* Whether the last frame is where its thread began. It need not have been resolved. */
bool st_reaches_thread_root(const struct st_parsed_crash *parsed);
