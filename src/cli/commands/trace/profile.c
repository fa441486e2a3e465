/* symtrail trace profile */
#include "tools/trace/calls/profile.h"

#include "cli/shared/call_walk.h"
#include "cli/command.h"

#define TEXT_ROWS 40

static const char help[] =
    "usage: symtrail trace profile [FLAGS] LOG\n"
    "\n"
    "Counts each function's calls and instructions, by itself and with all that it calls.\n"
    "\n"
    "      --format NAME   text, json, folded, svg or pprof. By default, what the name after -o\n"
    "                      ends in: .json, .folded, .svg, .pprof or .pb.gz\n"
    "      --top N         list the N busiest functions; 0 for all (default: 40 in "
    "text)\n" ST_TRACE_HELP ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail trace profile --elf app.elf -o flame.svg app.trace\n";

enum {
    FLAG_TOP = ST_FLAG_FIRST_TRACE_FREE,
};

static const struct option long_flags[] = {
    {"top", required_argument, NULL, FLAG_TOP},
    ST_TRACE_LONG_FLAGS,
    {0},
};

static const char *const formats[] = {
    [ST_CALL_PROFILE_TEXT] = "text",     [ST_CALL_PROFILE_JSON] = "json",
    [ST_CALL_PROFILE_FOLDED] = "folded", [ST_CALL_PROFILE_SVG] = "svg",
    [ST_CALL_PROFILE_PPROF] = "pprof",   NULL,
};

static bool write_profile(const struct st_call_walk *walk, const void *options,
                          const struct st_output *output, struct st_error *err)
{
    return st_write_call_profile(walk, options, output, err);
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "trace profile",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct st_trace_input input = {.options = {.wants_accesses = true, .wants_writes = true}};
    uint64_t rows = 0;
    bool has_top = false;
    for (int flag; (flag = st_trace_input_next_flag(&input, &line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line.exit_code;
        }
        if (!st_cli_number(line.command, "--top", optarg, 0, UINT32_MAX, &rows)) {
            return ST_EXIT_USAGE;
        }
        has_top = true;
    }

    int format = st_cli_choose_format(&line, formats);
    if (format < 0) {
        return ST_EXIT_USAGE;
    }
    if (has_top && format > ST_CALL_PROFILE_JSON) {
        return st_cli_usage(line.command, "--top is for text and json");
    }
    struct st_call_profile_options options = {
        .format = (enum st_call_profile_format)format,
        .most_rows = !has_top && format == ST_CALL_PROFILE_TEXT ? TEXT_ROWS : (size_t)rows,
    };
    return st_cli_run_walk(&input, &line, format == ST_CALL_PROFILE_PPROF, write_profile, &options);
}

const struct st_command st_command_trace_profile = {
    .name = "profile",
    .summary = "count calls and instructions by function, or draw a flame graph",
    .run = run_command,
};
