/* Reading a log: any text, with any number of crashes of any formats in it. */
#pragma once

#include "tools/crash/input/unpack.h"
#include "tools/crash/output/report.h"
#include "tools/crash/resolve/libraries.h"

/*
 * Reads content of the input `fd` to its end, and adds all to the report. On a pipe, it answers
 * what has come without waiting for more. False, with a cause that lacks the input's name, if some
 * of the input is lost.
 */
bool st_read_log(int fd, const struct st_content *content, struct st_libraries *libraries,
                 struct st_report_part *part, struct st_error *err);
