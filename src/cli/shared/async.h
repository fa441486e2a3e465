/* The flags that the `async` commands share. */
#pragma once

#include "cli/shared/common.h"
#include "tools/async/remote.h"

/* What is traced, for a struct st_whitelist. */
extern const struct st_option st_whitelist_options[];

/* A machine behind a GDB stub, for a struct st_remote. */
extern const struct st_option st_remote_options[];

/* Fills remote->programs from the values of --exe, and cuts the settings off those. */
bool st_remote_take_programs(struct st_cli *cli, struct st_option_list exes,
                             struct st_remote *remote);
