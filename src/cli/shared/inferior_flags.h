/* What the commands that watch a running program share. */
#pragma once

#include "cli/cli.h"

/* Parses seconds, such as 10 or 0.5. False after a message. */
bool st_cli_seconds(const char *command, const char *flag, const char *text, uint64_t *ns);

/* Says how a command ended, unless that was well. `status` is from st_inferior_close. */
void st_cli_say_status(const char *program, int status);
