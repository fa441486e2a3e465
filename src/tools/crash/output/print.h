/* The whole report of one crash, for a command that has just one. */
#pragma once

#include "base/error.h"
#include "print/source_lines.h"
#include "tools/crash/model.h"

enum st_crash_style {
    ST_CRASH_TEXT,
    ST_CRASH_JSON,
    ST_CRASH_HTML,
};

/* The styles' names, for --format. The list ends in NULL. */
extern const char *const st_crash_styles[];

/* Writes the report to `fd`, and tells `warner` once per library why names are missing. */
bool st_crash_print(const struct st_crash *crash, enum st_crash_style style,
                    const struct st_source_options *sources, int fd, const struct st_warner *warner,
                    struct st_error *err);
