/* symtrail stack */
#include "cli/options/values.h"
#include "cli/shared/common.h"
#include "cli/shared/sources.h"
#include "tools/crash/output/print.h"
#include "tools/crash/stacks.h"

struct stack_args {
    bool locals;
    struct st_source_flags sources;
};

#define ST_OPTIONS_TYPE struct stack_args

static const struct st_option options[] = {
    {"locals", 0, NULL, "also show local variables, and all that pointers lead to",
     ST_SWITCH(locals)},
    {ST_GROUP(sources, st_source_options)},
    {"format", 0, "NAME", "", ST_FORMAT(st_crash_styles)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct stack_args args = {0};
    if (!st_cli_parse(cli, &args)) {
        return false;
    }
    if (cli->operand_count != 1) {
        return st_cli_usage(cli, "name one process by its id");
    }

    uint64_t pid;
    struct st_source_options sources = st_cli_sources(cli, &args.sources);
    if (!st_cli_number(cli, "PID", cli->operands[0], 1, INT32_MAX, &pid) ||
        !st_cli_open_symbolizer(cli) || !st_cli_open_output(cli)) {
        return false;
    }

    ST_CLEANUP(st_crash_free) struct st_crash crash;
    st_crash_init(&crash, cli->operands[0], "process");
    crash.has_locals = args.locals;
    return st_crash_read_process(cli->symbolizer, (pid_t)pid, &crash, &cli->err) &&
           st_crash_print(&crash, (enum st_crash_style)cli->format, &sources, cli->output.fd,
                          &cli->symbolizer->settings.warner, &cli->err) &&
           st_cli_finish(cli);
}

const struct st_command st_command_stack = {
    .name = "stack",
    .summary = "the stacks of all threads of a running process",
    .usage = "[FLAGS] PID",
    .description =
        "Prints the stack of each thread of a running process, with its arguments and "
        "the lock that it waits for. A thread is stopped only while its stack is copied. "
        "For --locals, and to prove a deadlock, all are then stopped once more.",
    .examples = "symtrail stack $(pidof app)",
    .options = options,
    .run = run,
};
