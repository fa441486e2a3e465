/* What to install, or how to build, so that a file gives better answers. */
#pragma once

#include "tools/inspect/inspection.h"

/* Appends sentences for a surveyed file, each followed by a NUL. */
void st_put_advice(struct st_buffer *out, const struct st_inspection *inspection);
