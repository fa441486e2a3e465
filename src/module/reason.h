/* The reasons of results as words. */
#pragma once

#include <symtrail/symtrail.h>

#include "base/cursor.h"
#include "base/error.h"

/* The stable word that JSON output uses, such as "no_debug_data". */
const char *st_reason_key(uint32_t reason);
bool st_reason_by_key(struct st_slice key, uint32_t *reason);

/* The reason of results for an error in finding or opening a module. */
enum symtrail_reason st_reason_of_error(const struct st_error *err);
