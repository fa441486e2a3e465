/* What other formats need of the sanitizers'. */
#pragma once

#include "tools/crash/formats/format.h"

/* The role of a quoted stack that has no heading of its own. */
#define ST_QUOTED_ROLE "in the abort message"

/* Reads a line of a report that another crash quotes. Its stacks are added as not crashed. */
bool st_read_quoted_sanitizer_line(struct st_log_parser *parser, struct st_slice line);
