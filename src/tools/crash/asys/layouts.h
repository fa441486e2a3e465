/* What asys makes of a coretrace or a stackcore file. */
#pragma once

#include "tools/crash/asys/analyze.h"
#include "tools/crash/output/hints.h"
#include "tools/crash/resolve/libraries.h"

/* Appends the result for one file's content, whose lines end in LF. It fails if there is no frame.
 */
bool st_asys_rewrite(const struct st_analyze_request *request, struct st_libraries *libraries,
                     struct st_hints *hints, struct st_slice content, struct st_buffer *out,
                     struct st_error *err);
