/* symtrail crash */
#include <unistd.h>

#include "cli/cli.h"
#include "cli/command.h"
#include "cli/shared/progress.h"
#include "cli/shared/source_flags.h"
#include "io/output.h"
#include "target/signals.h"
#include "tools/crash/run.h"

static const char help[] =
    "usage: symtrail crash [FLAGS] [INPUT...]\n"
    "\n"
    "Turns the stacks in logs, cores and folders of them into functions, files and lines, and\n"
    "groups the crashes that are the same. With no input, or with -, it is a filter on standard\n"
    "input. It knows ELF cores, coretrace, stackcore, ASan and TSan, glibc backtraces, Android\n"
    "tombstones, kernel oopses, dmesg segfaults and systemd-coredump by their content.\n"
    "\n"
    "  -e, --exe FILE      the program or the vmlinux that crashed\n"
    "      --format NAME   text (default); json: one object a crash; or html: one "
    "page\n" ST_SOURCE_HELP ST_COMMON_HELP "\n"
    "Examples:\n"
    "  symtrail crash --symbol-path libs/ crashes/ --format html -o crashes.html\n"
    "  journalctl -f | symtrail crash\n";

static const struct option long_flags[] = {
    {"exe", required_argument, NULL, 'e'},
    ST_SOURCE_LONG_FLAGS,
    ST_COMMON_LONG_FLAGS,
    {0},
};

static void show_progress(void *progress, size_t done, size_t total)
{
    st_progress_show(progress, done, total);
}

static void hide_progress(void *progress)
{
    st_progress_hide(progress);
}

static void say_failure(void *progress, const char *message)
{
    st_progress_say(progress, "", message);
}

static void say_warning(void *progress, const char *message)
{
    st_progress_say(progress, "warning: ", message);
}

static int write_report(const struct st_command_line *line, struct st_crash_run *run)
{
    struct st_error err;
    struct st_output output;
    if (!st_output_open(&output, line->common.output, &err)) {
        return st_cli_fail(&err);
    }

    size_t failure_count;
    run->fd = output.fd;
    run->output_name = output.name;
    run->before_output = isatty(output.fd) ? hide_progress : NULL;
    bool ok = st_run_crashes(run, &failure_count, &err) && st_output_finish(&output, &err);
    st_output_discard(&output);
    st_progress_hide(run->context);
    if (!ok) {
        return st_cli_fail(&err);
    }
    return failure_count ? ST_EXIT_FAILED : ST_EXIT_DONE;
}

static int report(const struct st_command_line *line, struct st_crash_run run)
{
    struct symtrail *symbolizer = st_cli_symbolizer(&line->common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_progress progress;
    st_progress_init(&progress);
    symbolizer->user_warner = (struct st_warner){say_warning, &progress};

    struct st_error err;
    struct st_libraries libraries;
    run.libraries = &libraries;
    run.progress = show_progress;
    run.failure = say_failure;
    run.context = &progress;
    int exit_code = st_libraries_init(&libraries, symbolizer, run.program, &err)
                        ? write_report(line, &run)
                        : st_cli_fail(&err);
    st_libraries_free(&libraries);
    symtrail_free(symbolizer);
    return exit_code;
}

/* Returns an exit code. */
static int list_inputs(const struct st_command_line *line, struct st_inputs *inputs)
{
    if (optind == line->argc && isatty(STDIN_FILENO)) {
        return st_cli_usage(line->command, "name a file or a folder, or pipe a log in");
    }

    bool ok = optind < line->argc || st_inputs_add(inputs, "-");
    for (int i = optind; ok && i < line->argc; i++) {
        ok = st_inputs_add(inputs, line->argv[i]);
    }
    if (!ok) {
        st_cli_say("out of memory");
        return ST_EXIT_FAILED;
    }

    if (inputs->list.count == 1 && strcmp(inputs->list.items[0].path, "-") == 0) {
        st_end_streams_on_hangup();
    }
    ST_VEC_EACH (input, &inputs->list) {
        if (!st_cli_output_spares(line, strcmp(input->path, "-") ? input->path : "/dev/stdin")) {
            return ST_EXIT_USAGE;
        }
    }
    return ST_EXIT_DONE;
}

static int serve(int argc, char **argv, struct st_source_options *sources)
{
    struct st_command_line line = {
        .command = "crash",
        .help = help,
        .short_flags = ":e:" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    const char *program = NULL;
    for (int flag; (flag = st_source_next_flag(&line, sources)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line.exit_code;
        }
        program = optarg;
    }
    int style = st_cli_choose_format(&line, st_crash_styles);
    if (style < 0 || (program && !st_cli_output_spares(&line, program))) {
        return ST_EXIT_USAGE;
    }

    struct st_inputs inputs;
    st_inputs_init(&inputs);
    int exit_code = list_inputs(&line, &inputs);
    if (exit_code == ST_EXIT_DONE) {
        struct st_crash_run run = {
            .inputs = &inputs,
            .program = program,
            .sources = sources,
            .style = (enum st_crash_style)style,
        };
        exit_code = report(&line, run);
    }
    st_inputs_free(&inputs);
    return exit_code;
}

static int run_command(int argc, char **argv)
{
    struct st_source_options sources = {0};
    int exit_code = serve(argc, argv, &sources);
    st_paths_free(&sources.folders);
    return exit_code;
}

const struct st_command st_command_crash = {
    .name = "crash",
    .summary = "crash logs and cores to readable, grouped stacks",
    .run = run_command,
};
