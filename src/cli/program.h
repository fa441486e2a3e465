/* The tree of commands, and choosing the one to run. */
#pragma once

#include "cli/command.h"

#define ST_GROUP_USAGE "COMMAND [FLAGS] [ARGUMENTS]"

/* The group that holds all others. */
extern const struct st_command st_program;

/* Every other command and group, then NULL. */
extern const struct st_command *const st_commands[];

/* The command's last word if it is directly in the group, or else NULL. */
const char *st_word_in_group(const struct st_command *group, const struct st_command *command);

/* NULL if the group has no such command. */
const struct st_command *st_find_command(const struct st_command *group, const char *word);

/* Runs the command that the program's name or its first arguments choose. Returns the exit code. */
int st_run_program(int argc, char **argv);
