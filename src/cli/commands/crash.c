/* symtrail crash */
#include <unistd.h>

#include "cli/shared/common.h"
#include "cli/shared/progress.h"
#include "cli/shared/sources.h"
#include "target/signals.h"
#include "tools/crash/run.h"

struct crash_args {
    const char *program;
    struct st_source_flags sources;
};

#define ST_OPTIONS_TYPE struct crash_args

static const struct st_option options[] = {
    {"exe", 'e', "FILE", "the program or the vmlinux that crashed", ST_STRING(program),
     .is_input = true},
    {ST_GROUP(sources, st_source_options)},
    {"format", 0, "NAME", "json is one object a crash, and html is one page",
     ST_FORMAT(st_crash_styles)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool list_inputs(struct st_cli *cli, struct st_inputs *inputs)
{
    if (cli->operand_count == 0) {
        if (isatty(STDIN_FILENO)) {
            return st_cli_usage(cli, "name a file or a folder, or pipe a log in");
        }
        st_inputs_add(inputs, "-");
    }
    for (size_t i = 0; i < cli->operand_count; i++) {
        st_inputs_add(inputs, cli->operands[i]);
    }

    if (inputs->list.count == 1 && strcmp(inputs->list.items[0].path, "-") == 0) {
        st_end_streams_on_hangup();
    }
    ST_VEC_EACH (input, &inputs->list) {
        if (!st_cli_spares(cli, strcmp(input->path, "-") ? input->path : "/dev/stdin")) {
            return false;
        }
    }
    return true;
}

static bool write_report(struct st_cli *cli, struct st_crash_run *run)
{
    size_t failure_count;
    run->fd = cli->output.fd;
    run->output_name = cli->output.name;
    run->before_output = isatty(run->fd) ? st_progress_hide : NULL;
    if (!st_run_crashes(run, &failure_count, &cli->err)) {
        return false;
    }
    cli->exit_code = failure_count ? ST_EXIT_FAILED : ST_EXIT_DONE;
    return st_cli_finish(cli);
}

static bool report(struct st_cli *cli, struct st_crash_run *run)
{
    struct st_progress progress;
    struct st_warner plain_warner = cli->symbolizer->user_warner;
    st_progress_init(&progress);
    cli->symbolizer->user_warner = (struct st_warner){st_progress_warn, &progress};

    struct st_libraries libraries;
    run->libraries = &libraries;
    run->progress = st_progress_show;
    run->failure = st_progress_say;
    run->context = &progress;
    bool ok = st_libraries_init(&libraries, cli->symbolizer, run->program, &cli->err) &&
              st_cli_open_output(cli) && write_report(cli, run);
    st_progress_hide(&progress);
    st_libraries_free(&libraries);
    cli->symbolizer->user_warner = plain_warner;
    return ok;
}

static bool run(struct st_cli *cli)
{
    struct crash_args args = {0};
    if (!st_cli_parse(cli, &args)) {
        return false;
    }

    struct st_source_options sources = st_cli_sources(cli, &args.sources);
    ST_CLEANUP(st_inputs_free) struct st_inputs inputs;
    struct st_crash_run crashes = {
        .inputs = &inputs,
        .program = args.program,
        .sources = &sources,
        .style = (enum st_crash_style)cli->format,
    };
    st_inputs_init(&inputs);
    return list_inputs(cli, &inputs) && st_cli_open_symbolizer(cli) && report(cli, &crashes);
}

const struct st_command st_command_crash = {
    .name = "crash",
    .summary = "crash logs and cores to readable, grouped stacks",
    .usage = "[FLAGS] [INPUT...]",
    .description =
        "Turns the stacks in logs, cores and folders of them into functions, files and lines, and "
        "groups the crashes that are the same. With no input, or with -, it is a filter on "
        "standard input. It knows ELF cores, coretrace, stackcore, ASan and TSan, glibc "
        "backtraces, Android tombstones, kernel oopses, dmesg segfaults and systemd-coredump by "
        "their content.",
    .examples = "symtrail crash --symbol-path libs/ crashes/ --format html -o crashes.html\n"
                "journalctl -f | symtrail crash",
    .options = options,
    .run = run,
};
