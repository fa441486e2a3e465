/* symtrail stack */
#include <limits.h>

#include "cli/cli.h"
#include "cli/command.h"
#include "cli/shared/source_flags.h"
#include "io/output.h"
#include "tools/crash/output/print.h"
#include "tools/crash/process.h"

static const char help[] =
    "usage: symtrail stack [FLAGS] PID\n"
    "\n"
    "Prints the stack of each thread of a running process. A thread stands still only while its\n"
    "stack is copied.\n"
    "\n"
    "      --format NAME   text (default), json or html\n" ST_SOURCE_HELP ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail stack $(pidof app)\n";

static const struct option long_flags[] = {ST_SOURCE_LONG_FLAGS, ST_COMMON_LONG_FLAGS, {0}};

static bool print_stacks(struct symtrail *symbolizer, const char *input, pid_t pid,
                         enum st_crash_style style, const struct st_source_options *sources, int fd,
                         struct st_error *err)
{
    struct st_crash crash;
    st_crash_init(&crash, input, "process");
    bool ok = st_crash_read_process(symbolizer, pid, &crash, err) &&
              st_crash_print(&crash, style, sources, fd, &symbolizer->settings.warner, err);
    st_crash_free(&crash);
    return ok;
}

static int serve(const struct st_command_line *line, pid_t pid, enum st_crash_style style,
                 const struct st_source_options *sources)
{
    struct symtrail *symbolizer = st_cli_symbolizer(&line->common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    struct st_output output;
    bool ok = st_output_open(&output, line->common.output, &err);
    if (ok) {
        ok = print_stacks(symbolizer, line->argv[optind], pid, style, sources, output.fd, &err) &&
             st_output_finish(&output, &err);
        st_output_discard(&output);
    }
    symtrail_free(symbolizer);
    return ok ? ST_EXIT_DONE : st_cli_fail(&err);
}

static int parse_and_serve(int argc, char **argv, struct st_source_options *sources)
{
    struct st_command_line line = {
        .command = "stack",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    if (st_source_next_flag(&line, sources) == ST_FLAGS_EXIT) {
        return line.exit_code;
    }
    if (argc - optind != 1) {
        return st_cli_usage(line.command, "name one process by its id");
    }

    uint64_t pid;
    int style = st_cli_choose_format(&line, st_crash_styles);
    if (style < 0 || !st_cli_number(line.command, "PID", argv[optind], 1, INT_MAX, &pid)) {
        return ST_EXIT_USAGE;
    }
    return serve(&line, (pid_t)pid, (enum st_crash_style)style, sources);
}

static int run_command(int argc, char **argv)
{
    struct st_source_options sources = {0};
    int exit_code = parse_and_serve(argc, argv, &sources);
    st_paths_free(&sources.folders);
    return exit_code;
}

const struct st_command st_command_stack = {
    .name = "stack",
    .summary = "the stacks of all threads of a running process",
    .run = run_command,
};
