/* A command. The file cli/commands/NAME.c defines st_command_NAME, and the build lists them. */
#pragma once

struct st_command {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv); /* argv[0] is its name; it returns an enum st_exit */
    const char *link_name;             /* a program whose name contains this is this command */
};
