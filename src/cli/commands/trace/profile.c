/* symtrail trace profile */
#include "tools/trace/calls/profile.h"

#include "cli/shared/trace.h"
#include "tools/trace/calls/lines.h"

#define TEXT_ROWS 40
#define NO_TOP UINT64_MAX

static const char *const formats[] = {
    [ST_CALL_PROFILE_TEXT] = "text",     [ST_CALL_PROFILE_JSON] = "json",
    [ST_CALL_PROFILE_FOLDED] = "folded", [ST_CALL_PROFILE_SVG] = "svg",
    [ST_CALL_PROFILE_PPROF] = "pprof",   NULL,
};

struct trace_profile_args {
    struct st_trace_input input;
    uint64_t top;
    bool wants_lines;
    bool wants_cycles;
};

#define ST_OPTIONS_TYPE struct trace_profile_args

static const struct st_option options[] = {
    {"top", 0, "N", "list the N busiest functions; 0 for all (default: 40 in text)",
     ST_NUMBER(top, 0, UINT32_MAX)},
    {"lines", 0, NULL, "count by line of source, and not by function", ST_SWITCH(wants_lines)},
    {"cycles", 0, NULL, "rank rows and size stacks by cycles, and not by instructions",
     ST_SWITCH(wants_cycles)},
    {"format", 0, "NAME", "svg is a flame graph. -o NAME.pb.gz chooses pprof", ST_FORMAT(formats)},
    {ST_GROUP(input, st_trace_input_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct trace_profile_args args = {
        .input.options = {.wants_timings = true},
        .top = NO_TOP,
    };
    if (!st_cli_parse(cli, &args)) {
        return false;
    }

    struct st_call_profile_options how = {(enum st_call_profile_format)cli->format, args.top,
                                          args.wants_cycles};
    if (args.wants_lines && how.format > ST_CALL_PROFILE_JSON) {
        return st_cli_usage(cli, "--lines is for text and json");
    }
    args.input.options.wants_accesses = args.input.options.wants_writes = !args.wants_lines;
    if (args.top == NO_TOP) {
        how.most_rows = how.format == ST_CALL_PROFILE_TEXT ? TEXT_ROWS : 0;
    } else if (how.format > ST_CALL_PROFILE_JSON) {
        return st_cli_usage(cli, "--top is for text and json");
    }
    return st_trace_input_open(cli, &args.input) &&
           (how.format != ST_CALL_PROFILE_PPROF || st_cli_refuse_terminal(cli)) &&
           (args.wants_lines ? st_write_line_profile : st_write_call_profile)(
               &args.input.walk, &how, &cli->output, &cli->err) &&
           st_cli_finish(cli);
}

const struct st_command st_command_trace_profile = {
    .name = "trace profile",
    .summary = "count instructions and cycles by function or line, or draw a flame graph",
    .usage = "[FLAGS] LOG",
    .description =
        "Counts each function's calls and instructions, by itself and with all that it calls. If "
        "the log has cycles, it also gives those, and cycles per instruction (CPI).",
    .examples = "symtrail trace profile --elf app.elf -o flame.svg app.trace",
    .options = options,
    .run = run,
};
