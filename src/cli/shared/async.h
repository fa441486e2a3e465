/* The flags that the `async` commands share. */
#pragma once

#include "cli/shared/common.h"
#include "tools/async/output/view.h"
#include "tools/async/remote.h"

/* What is traced, for a struct st_whitelist. */
extern const struct st_option st_whitelist_options[];

/* For `async tree` and `async trace`. Zero it first. Their own --exe fills `exes`. */
struct st_async_args {
    struct st_trace_request request;
    struct st_remote remote;
    struct st_option_list exes;
    struct st_async_view view;
    bool streams; /* each snapshot is written at once */
    struct st_cli *cli;
};

/* These include the common flags. */
extern const struct st_option st_async_options[];

/*
 * Opens the output and the symbolizer, and completes the arguments, so that request.take prints a
 * snapshot. It cuts the settings off the values of --exe.
 */
bool st_async_open(struct st_cli *cli, struct st_async_args *args);

/* Ends the view, and finishes the output. */
bool st_async_finish(struct st_async_args *args);
