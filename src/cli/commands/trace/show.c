/* symtrail trace show */
#include "tools/trace/show.h"

#include "cli/command.h"
#include "cli/shared/trace_input.h"
#include "io/output.h"
#include "tools/trace/ring.h"

static const char help[] =
    "usage: symtrail trace show [FLAGS] LOG\n"
    "\n"
    "Prints the instructions of a trace: disassembled, with function and line, and with the\n"
    "registers and memory that each touched, as far as the log tells.\n"
    "\n"
    "      --last N        only the last N, the final one marked, and the call stack there\n"
    "      --format NAME   text (default) or json\n" ST_TRACE_HELP ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail trace show --last 20 --elf app.elf nemu-log.txt\n";

enum {
    FLAG_LAST = ST_FLAG_FIRST_TRACE_FREE
};

static const struct option long_flags[] = {
    {"last", required_argument, NULL, FLAG_LAST},
    ST_TRACE_LONG_FLAGS,
    {0},
};

static int serve(const struct st_command_line *line, const struct st_trace_input *input,
                 struct st_show_options *options)
{
    struct st_error err;
    struct st_output output;
    if (!st_output_open(&output, line->common.output, &err)) {
        return st_cli_fail(&err);
    }
    options->program = input->program;
    options->end_index = input->options.end_index;
    options->fd = output.fd;
    options->output_name = output.name;
    bool ok = st_trace_show(input->reader, options, &err) && st_output_finish(&output, &err);
    st_output_discard(&output);
    return ok ? ST_EXIT_DONE : st_cli_fail(&err);
}

static int run_command(int argc, char **argv)
{
    static const char *const styles[] = {"text", "json", NULL};
    struct st_command_line line = {
        .command = "trace show",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct st_trace_input input = {.options = {.wants_accesses = true, .wants_writes = true}};
    uint64_t last = 0;
    for (int flag; (flag = st_trace_input_next_flag(&input, &line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line.exit_code;
        }
        if (!st_cli_number(line.command, "--last", optarg, 1, ST_MAX_RING, &last)) {
            return ST_EXIT_USAGE;
        }
    }
    int style = st_cli_choose_format(&line, styles);
    if (style < 0) {
        return ST_EXIT_USAGE;
    }

    struct st_show_options options = {.style = (enum st_listing_style)style, .last = last};
    int status = st_trace_input_open(&input, &line);
    if (status == ST_EXIT_DONE) {
        status = serve(&line, &input, &options);
    }
    st_trace_input_close(&input);
    return status;
}

const struct st_command st_command_trace_show = {
    .name = "show",
    .summary = "the instructions, disassembled; or the last ones and the call stack",
    .run = run_command,
};
