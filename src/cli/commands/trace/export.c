/* symtrail trace export */
#include "tools/trace/export/export.h"

#include "cli/shared/trace.h"

enum export_format {
    FORMAT_PERFETTO,
    FORMAT_CHAMPSIM,
    FORMAT_DINERO,
};
static const char *const formats[] = {"perfetto", "champsim", "dinero", NULL};
static bool (*const writers[])(const struct st_call_walk *, const struct st_output *,
                               struct st_error *) = {
    st_export_perfetto,
    st_export_champsim,
    st_export_dinero,
};

static const struct st_option options[] = {
    {"format", 0, "NAME",
     "perfetto has the calls, on a time line with a nanosecond an instruction; champsim has 64 "
     "bytes an instruction; dinero has a line an access. -o NAME.champsimtrace and -o NAME.din "
     "choose the last two",
     ST_FORMAT(formats)},
    {ST_ROWS(st_trace_input_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct st_trace_input input = {.options.wants_accesses = true};
    if (!st_cli_parse(cli, &input)) {
        return false;
    }

    input.options.wants_writes = cli->format == FORMAT_PERFETTO;
    return st_trace_input_open(cli, &input) &&
           (cli->format == FORMAT_DINERO || st_cli_refuse_terminal(cli)) &&
           writers[cli->format](&input.walk, &cli->output, &cli->err) && st_cli_finish(cli);
}

const struct st_command st_command_trace_export = {
    .name = "trace export",
    .summary = "convert a trace for Perfetto, ChampSim or Dinero",
    .usage = "[FLAGS] LOG",
    .description = "Writes a trace in the format of another tool.",
    .examples = "symtrail trace export --elf app.elf -o app.pftrace app.trace",
    .options = options,
    .run = run,
};
