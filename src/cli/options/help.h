/* The text of --help, laid out from a command and its option table. */
#pragma once

#include "cli/command.h"

/* -h and --help. */
extern const struct st_option st_help_options[];

/* Prints the help of the command or the group, and stops the run. It is false. */
bool st_cli_show_help(struct st_cli *cli);
