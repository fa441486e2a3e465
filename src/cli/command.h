/*
 * A command. The file cli/commands/NAME.c defines st_command_NAME, and the build lists them in
 * commands.inc. Likewise cli/trace/NAME.c defines st_command_trace_NAME, for trace_commands.inc.
 */
#pragma once

#include <stddef.h>

struct st_command {
    const char *name;
    const char *summary;               /* NULL hides a command that only our own scripts use */
    int (*run)(int argc, char **argv); /* argv[0] is its name; it returns an enum st_exit */
    const char *link_name;             /* a link of this name to the program is this command */
};

struct st_command_group {
    const char *name;                         /* empty for the program itself */
    const struct st_command *const *commands; /* then NULL */
    const char *example;
};

/* Runs the command that argv[1] names, or prints the group's help. */
int st_run_group(const struct st_command_group *group, int argc, char **argv);

/* Runs the command that the program's name or its first argument chooses. */
int st_run_program(int argc, char **argv);
