/* Reporting on many inputs at once: on all cores, with the output in the order of the inputs. */
#pragma once

#include "tools/crash/input/inputs.h"
#include "tools/crash/output/print.h"
#include "tools/crash/resolve/libraries.h"

struct st_crash_run {
    const struct st_inputs *inputs;
    struct st_libraries *libraries;
    const char *program; /* the path of libraries->program, for cores */
    bool wants_locals;
    enum st_crash_style style;
    const struct st_source_options *sources;
    const struct st_group_rules *group_rules; /* or NULL */
    int fd;
    const char *output_name; /* for messages */

    /* Optional. One thread at a time calls these, the second before each write of the output. */
    void (*progress)(void *context, size_t done, size_t total);
    void (*before_output)(void *context);

    /* Hears of each input that fails, by name and cause. Any thread may call it. */
    void (*failure)(void *context, const char *message);
    void *context;
};

/*
 * False if the report could not be written. An input that fails does not stop the run, and is
 * counted in *failure_count.
 */
bool st_run_crashes(const struct st_crash_run *run, size_t *failure_count, struct st_error *err);
