/* The reasons of results as words. */
#pragma once

#include <stdint.h>

/* The stable word that JSON output uses, such as "no_debug_data". */
const char *st_reason_key(uint32_t reason);
