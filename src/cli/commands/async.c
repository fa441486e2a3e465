/* symtrail async: its commands are in cli/async. */
#include "cli/command.h"

#define COMMAND(name) extern const struct st_command st_command_async_##name;
#include "async_commands.inc"
#undef COMMAND

static const struct st_command *const commands[] = {
#define COMMAND(name) &st_command_async_##name,
#include "async_commands.inc"
#undef COMMAND
    NULL,
};

static int run_command(int argc, char **argv)
{
    static const struct st_command_group group = {
        .name = "async",
        .commands = commands,
        .example = "symtrail async tree --pid $(pidof app)",
    };
    return st_run_group(&group, argc, argv);
}

const struct st_command st_command_async = {
    .name = "async",
    .summary = "the logical call tree of async Rust",
    .run = run_command,
};
