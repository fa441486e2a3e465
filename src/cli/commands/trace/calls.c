/* symtrail trace calls */
#include "cli/shared/call_walk.h"
#include "cli/command.h"
#include "tools/trace/calls/tree.h"

#define MOST_FUNCTIONS 64

static const char help[] =
    "usage: symtrail trace calls [FLAGS] LOG\n"
    "\n"
    "Prints the calls, tail calls, returns, traps and context switches of a trace as a tree.\n"
    "\n"
    "  -f, --function NAME show only this function and what it calls; repeat it for more\n"
    "  -d, --depth N       show at most N levels below the root, or below that function\n"
    "      --format NAME   text or json\n" ST_TRACE_HELP ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail trace calls --elf app.elf -f main -d 2 nemu-log.txt\n";

static const struct option long_flags[] = {
    {"function", required_argument, NULL, 'f'},
    {"depth", required_argument, NULL, 'd'},
    ST_TRACE_LONG_FLAGS,
    {0},
};

static bool write_tree(const struct st_call_walk *walk, const void *options,
                       const struct st_output *output, struct st_error *err)
{
    return st_write_call_tree(walk, options, output, err);
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "trace calls",
        .help = help,
        .short_flags = ":f:d:" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct st_trace_input input = {.options = {.wants_accesses = true, .wants_writes = true}};
    const char *functions[MOST_FUNCTIONS];
    struct st_tree_options options = {.functions = functions};
    uint64_t depth = UINT32_MAX;
    for (int flag; (flag = st_trace_input_next_flag(&input, &line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line.exit_code;
        }
        if (flag == 'd' && !st_cli_number(line.command, "--depth", optarg, 0, UINT32_MAX, &depth)) {
            return ST_EXIT_USAGE;
        }
        if (flag == 'f' && options.function_count == MOST_FUNCTIONS) {
            return st_cli_usage(line.command, "--function is given over %d times", MOST_FUNCTIONS);
        }
        if (flag == 'f') {
            functions[options.function_count++] = optarg;
        }
    }

    int format = st_cli_choose_format(&line, (const char *const[]){"text", "json", NULL});
    options.is_json = format == 1;
    options.most_depth = (uint32_t)depth;
    return format < 0 ? ST_EXIT_USAGE : st_cli_run_walk(&input, &line, false, write_tree, &options);
}

const struct st_command st_command_trace_calls = {
    .name = "calls",
    .summary = "show the call tree",
    .run = run_command,
};
