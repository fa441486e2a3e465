/* symtrail crash */
#include <stdio.h>
#include <unistd.h>

#include "cli/heap.h"
#include "cli/shared/common.h"
#include "cli/shared/sources.h"
#include "target/signals.h"
#include "tools/crash/group/rules.h"
#include "tools/crash/run.h"

#define ERASE_LINE "\r\x1b[K"

struct crash_args {
    const char *program;
    const char *group_rules;
    bool locals;
    struct st_source_flags sources;
};

#define ST_OPTIONS_TYPE struct crash_args

static const struct st_option options[] = {
    {"exe", 'e', "FILE", "the program or the vmlinux that crashed", ST_STRING(program),
     .is_input = true},
    {"group-rules", 0, "FILE", "your own rules for which crashes are the same",
     ST_STRING(group_rules), .is_input = true},
    {"locals", 0, NULL, "also show each frame's local variables, for a core or a minidump",
     ST_SWITCH(locals)},
    {ST_GROUP(sources, st_source_options)},
    {"format", 0, "NAME", "json is one object a crash, and html is one page",
     ST_FORMAT(st_crash_styles)},
    {ST_COMMON(st_common_options)},
    {0},
};

/* On standard error, if that is a terminal. Any thread may use it. */
struct progress_bar {
    pthread_mutex_t lock;
    bool is_enabled;
    bool is_drawn;
    size_t percent; /* as last drawn */
};

static void progress_init(struct progress_bar *progress)
{
    const char *terminal = getenv("TERM");
    *progress = (struct progress_bar){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .is_enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

/* This and the rest are callbacks, whose `context` is the bar. */
static void progress_show(void *context, size_t done, size_t total)
{
    struct progress_bar *progress = context;
    static const char filled[] = "##############################";
    const size_t width = sizeof filled - 1;
    if (!progress->is_enabled || total < 2) {
        return;
    }

    pthread_mutex_lock(&progress->lock);
    size_t percent = 100 * done / total;
    if (!progress->is_drawn || percent != progress->percent) {
        (void)fprintf(stderr, "\r[%-*.*s] %3zu%% %zu/%zu files", (int)width,
                      (int)(width * done / total), filled, percent, done, total);
        progress->is_drawn = true;
        progress->percent = percent;
    }
    pthread_mutex_unlock(&progress->lock);
}

/* `message` may be NULL. */
static void erase_and_say(struct progress_bar *progress, const char *opening, const char *message)
{
    pthread_mutex_lock(&progress->lock);
    if (progress->is_drawn) {
        (void)fputs(ERASE_LINE, stderr);
        progress->is_drawn = false;
    }
    if (message) {
        st_cli_say("%s%s", opening, message);
    }
    pthread_mutex_unlock(&progress->lock);
}

/* Takes the bar off the line, for other output or for good. */
static void progress_hide(void *context)
{
    erase_and_say(context, "", NULL);
}

static void progress_say(void *context, const char *message)
{
    erase_and_say(context, "", message);
}

static void progress_warn(void *context, const char *message)
{
    erase_and_say(context, "warning: ", message);
}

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
    run->before_output = isatty(run->fd) ? progress_hide : NULL;
    if (!st_run_crashes(run, &failure_count, &cli->err)) {
        return false;
    }
    cli->exit_code = failure_count ? ST_EXIT_FAILED : ST_EXIT_DONE;
    return st_cli_finish(cli);
}

static bool report(struct st_cli *cli, struct st_crash_run run)
{
    struct progress_bar progress;
    struct st_warner plain_warner = cli->symbolizer->user_warner;
    progress_init(&progress);
    cli->symbolizer->user_warner = (struct st_warner){progress_warn, &progress};

    struct st_libraries libraries;
    run.libraries = &libraries;
    run.progress = progress_show;
    run.failure = progress_say;
    run.context = &progress;
    bool ok = st_libraries_init(&libraries, cli->symbolizer, run.program, &cli->err) &&
              st_cli_open_output(cli) && write_report(cli, &run);
    progress_hide(&progress);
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

    ST_CLEANUP(st_group_rules_free) struct st_group_rules rules = {0};
    if (args.group_rules && !st_group_rules_read(&rules, args.group_rules, &cli->err)) {
        return false;
    }

    struct st_source_options sources = st_cli_sources(cli, &args.sources);
    ST_CLEANUP(st_inputs_free) struct st_inputs inputs;
    struct st_crash_run crashes = {
        .inputs = &inputs,
        .program = args.program,
        .wants_locals = args.locals,
        .sources = &sources,
        .group_rules = args.group_rules ? &rules : NULL,
        .style = (enum st_crash_style)cli->format,
    };
    st_inputs_init(&inputs);
    st_give_threads_own_heaps();
    return list_inputs(cli, &inputs) && st_cli_open_symbolizer(cli) && report(cli, crashes);
}

const struct st_command st_command_crash = {
    .name = "crash",
    .summary = "crash logs and cores to readable, grouped stacks",
    .usage = "[FLAGS] [INPUT...]",
    .description =
        "Turns the stacks in logs, cores, minidumps, and folders or archives of them into "
        "functions, files and lines, and groups the crashes that are the same. For a core it adds "
        "the cause, the arguments and the locks that threads wait for. With no input, or with -, "
        "it is a filter on standard input. It knows the crash reports of sanitizers, kernels, "
        "Android, systemd, Rust, Go, the JVM, firmware and many C++ libraries by their content. "
        "Any other run of addresses is named if it proves to be a stack of --exe or of a file in "
        "the symbol paths.",
    .examples = "symtrail crash --symbol-path libs/ crashes/ --format html -o crashes.html\n"
                "journalctl -f | symtrail crash",
    .options = options,
    .run = run,
};
