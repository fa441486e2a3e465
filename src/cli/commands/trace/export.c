/* symtrail trace export */
#include "tools/trace/export/export.h"

#include "cli/shared/call_walk.h"
#include "cli/command.h"

static const char help[] =
    "usage: symtrail trace export [FLAGS] LOG\n"
    "\n"
    "Writes a trace in the format of another tool.\n"
    "\n"
    "      --format NAME   perfetto: the calls, on a time line with a nanosecond an instruction\n"
    "                      champsim: 64 bytes an instruction; dinero: a line an access\n"
    "                      By default perfetto, unless the name after -o ends in\n"
    "                      .champsimtrace or .din\n" ST_TRACE_HELP ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail trace export --elf app.elf -o app.pftrace app.trace\n";

enum format {
    FORMAT_PERFETTO,
    FORMAT_CHAMPSIM,
    FORMAT_DINERO,
};

static const char *const formats[] = {"perfetto", "champsim", "dinero", NULL};
static const struct option long_flags[] = {ST_TRACE_LONG_FLAGS, {0}};

static bool write_export(const struct st_call_walk *walk, const void *options,
                         const struct st_output *output, struct st_error *err)
{
    int format = *(const int *)options;
    return format == FORMAT_PERFETTO   ? st_export_perfetto(walk, output, err)
           : format == FORMAT_CHAMPSIM ? st_export_champsim(walk, output, err)
                                       : st_export_dinero(walk, output, err);
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "trace export",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct st_trace_input input = {0};
    if (st_trace_input_next_flag(&input, &line) == ST_FLAGS_EXIT) {
        return line.exit_code;
    }
    int format = st_cli_choose_format(&line, formats);
    if (format < 0) {
        return ST_EXIT_USAGE;
    }
    input.options.wants_writes = format == FORMAT_PERFETTO;
    input.options.wants_accesses = true;
    return st_cli_run_walk(&input, &line, format != FORMAT_DINERO, write_export, &format);
}

const struct st_command st_command_trace_export = {
    .name = "export",
    .summary = "convert a trace for Perfetto, ChampSim or Dinero",
    .run = run_command,
};
