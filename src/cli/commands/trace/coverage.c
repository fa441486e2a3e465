/* symtrail trace coverage */
#include <inttypes.h>

#include "cli/shared/trace.h"
#include "tools/trace/coverage/lcov.h"

static bool run(struct st_cli *cli)
{
    struct st_trace_input input = {0};
    if (!st_cli_parse(cli, &input) || !st_trace_input_open(cli, &input)) {
        return false;
    }

    ST_CLEANUP(st_coverage_counts_free) struct st_coverage_counts counts = {0};
    if (!st_count_instructions(&counts, input.walk.reader, input.walk.program, &cli->err) ||
        !st_put_lcov(&cli->out, &counts, input.walk.program, &cli->err)) {
        return false;
    }
    if (counts.unsure) {
        st_warn(input.walk.warner,
                "%s: left out %" PRIu64 " instruction%s, since several files have that code",
                st_trace_facts(input.walk.reader)->name, counts.unsure, st_plural(counts.unsure));
    }
    return st_cli_finish(cli);
}

const struct st_command st_command_trace_coverage = {
    .name = "trace coverage",
    .summary = "which lines, functions and branches ran, for lcov",
    .usage = "[FLAGS] LOG",
    .description =
        "Writes how often each line, function and branch of the program ran, in the "
        "format of lcov and genhtml. The program needs debug data, but no instrumentation.",
    .examples = "symtrail trace coverage --elf app.elf -o app.info nemu-log.txt",
    .options = st_trace_input_options,
    .run = run,
};
