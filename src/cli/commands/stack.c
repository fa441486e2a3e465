/* symtrail stack */
#include "cli/options/values.h"
#include "cli/shared/common.h"
#include "cli/shared/sources.h"
#include "tools/crash/output/print.h"
#include "tools/crash/stacks.h"

static const struct st_option options[] = {
    {ST_ROWS(st_source_options)},
    {"format", 0, "NAME", "", ST_FORMAT(st_crash_styles)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct st_source_flags flags = {0};
    if (!st_cli_parse(cli, &flags)) {
        return false;
    }
    if (cli->operand_count != 1) {
        return st_cli_usage(cli, "name one process by its id");
    }

    uint64_t pid;
    struct st_source_options sources = st_cli_sources(cli, &flags);
    if (!st_cli_number(cli, "PID", cli->operands[0], 1, INT32_MAX, &pid) ||
        !st_cli_open_symbolizer(cli) || !st_cli_open_output(cli)) {
        return false;
    }

    ST_CLEANUP(st_crash_free) struct st_crash crash;
    st_crash_init(&crash, cli->operands[0], "process");
    return st_crash_read_process(cli->symbolizer, (pid_t)pid, &crash, &cli->err) &&
           st_crash_print(&crash, (enum st_crash_style)cli->format, &sources, cli->output.fd,
                          &cli->symbolizer->settings.warner, &cli->err) &&
           st_cli_finish(cli);
}

const struct st_command st_command_stack = {
    .name = "stack",
    .summary = "the stacks of all threads of a running process",
    .usage = "[FLAGS] PID",
    .description = "Prints the stack of each thread of a running process. A thread is stopped only "
                   "while its stack is copied.",
    .examples = "symtrail stack $(pidof app)",
    .options = options,
    .run = run,
};
