/* symtrail trace show */
#include "tools/trace/show.h"

#include "cli/shared/trace.h"

struct trace_show_args {
    struct st_trace_input input;
    size_t last;
};

#define ST_OPTIONS_TYPE struct trace_show_args

static const struct st_option options[] = {
    {"last", 0, "N", "show only the last N instructions, and the call stack at the final one",
     ST_NUMBER(last, 1, ST_MAX_RING)},
    {"format", 0, "NAME", "", ST_FORMAT(st_text_or_json)},
    {ST_GROUP(input, st_trace_input_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct trace_show_args args = {
        .input.options = {.wants_accesses = true, .wants_writes = true, .wants_timings = true}};
    if (!st_cli_parse(cli, &args) || !st_trace_input_open(cli, &args.input)) {
        return false;
    }

    struct st_show_options how = {
        .program = args.input.walk.program,
        .style = (enum st_listing_style)cli->format,
        .last = args.last,
        .end_index = args.input.options.end_index,
        .fd = cli->output.fd,
        .output_name = cli->output.name,
    };
    return st_trace_show(args.input.walk.reader, &how, &cli->err) && st_cli_finish(cli);
}

const struct st_command st_command_trace_show = {
    .name = "trace show",
    .summary = "the instructions, disassembled; or the last ones and the call stack",
    .usage = "[FLAGS] LOG",
    .description = "Prints the instructions of a trace: disassembled, with function and line, and "
                   "with the registers and memory that each touched, as far as the log tells.",
    .examples = "symtrail trace show --last 20 --elf app.elf nemu-log.txt",
    .options = options,
    .run = run,
};
