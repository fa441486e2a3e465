/* symtrail trace calls */
#include "cli/shared/trace.h"
#include "tools/trace/calls/tree.h"

#define MOST_FUNCTIONS 64

struct trace_calls_args {
    struct st_trace_input input;
    struct st_option_list functions;
    uint32_t depth;
    uint64_t nth;
    bool wants_values;
};

#define ST_OPTIONS_TYPE struct trace_calls_args

static const struct st_option options[] = {
    {"function", 'f', "NAME", "show only this function and what it calls",
     ST_LIST(functions, MOST_FUNCTIONS)},
    {"depth", 'd', "N", "show at most N levels below the root, or below that function",
     ST_NUMBER(depth, 0, UINT32_MAX)},
    {"nth", 0, "N", "show only the Nth call of that function; the first is 1",
     ST_NUMBER(nth, 1, INT64_MAX)},
    {"values", 0, NULL, "show arguments and return values", ST_SWITCH(wants_values)},
    {"format", 0, "NAME", "", ST_FORMAT(st_text_or_json)},
    {ST_GROUP(input, st_trace_input_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct trace_calls_args args = {
        .input.options = {.wants_accesses = true, .wants_writes = true},
        .depth = UINT32_MAX,
    };
    if (!st_cli_parse(cli, &args)) {
        return false;
    }
    if (args.nth && !args.functions.count) {
        return st_cli_usage(cli, "--nth needs --function");
    }
    if (!st_trace_input_open(cli, &args.input)) {
        return false;
    }

    struct st_tree_options how = {
        .is_json = st_cli_is_json(cli),
        .most_depth = args.depth,
        .functions = args.functions.items,
        .function_count = args.functions.count,
        .nth = args.nth,
    };
    struct st_replay_source source = {cli->operands[0], args.input.options};
    if (args.wants_values && !(how.values = st_call_values_open(&source, &cli->err))) {
        return false;
    }

    bool ok = st_write_call_tree(&args.input.walk, &how, &cli->output, &cli->err);
    st_call_values_close(how.values);
    return ok && st_cli_finish(cli);
}

const struct st_command st_command_trace_calls = {
    .name = "trace calls",
    .summary = "show the call tree",
    .usage = "[FLAGS] LOG",
    .description =
        "Prints the calls, tail calls, returns, traps and context switches of a trace as a tree.",
    .examples = "symtrail trace calls --elf app.elf -f main -d 2 nemu-log.txt\n"
                "symtrail trace calls --values -f malloc --nth 17 run.trace",
    .options = options,
    .run = run,
};
