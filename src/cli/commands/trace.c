/* symtrail trace: its commands are in cli/trace. */
#include "cli/command.h"

#define COMMAND(name) extern const struct st_command st_command_trace_##name;
#include "trace_commands.inc"
#undef COMMAND

static const struct st_command *const commands[] = {
#define COMMAND(name) &st_command_trace_##name,
#include "trace_commands.inc"
#undef COMMAND
    NULL,
};

static int run_command(int argc, char **argv)
{
    static const struct st_command_group group = {
        .name = "trace",
        .commands = commands,
        .example = "symtrail trace calls --elf app.elf nemu-log.txt",
    };
    return st_run_group(&group, argc, argv);
}

const struct st_command st_command_trace = {
    .name = "trace",
    .summary = "record, read and compare RISC-V instruction traces",
    .run = run_command,
};
