/* symtrail async tree */
#include <limits.h>

#include "cli/shared/async_remote.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/shared/inferior_flags.h"
#include "io/output.h"
#include "tools/async/local.h"
#include "tools/async/output/view.h"

#define MOST_EXES 256

static const char help[] =
    "usage: symtrail async tree [FLAGS] (--pid PID | --core FILE | --remote ADDRESS)\n"
    "\n"
    "Shows every task of a Rust program as a tree: what each future awaits, and on which line.\n"
    "The program needs full debug data (`debug = true`), and no other set-up.\n"
    "\n"
    "      --pid PID       a running process; it stands still while its futures are read\n"
    "      --core FILE     a core file\n"
    "      --exe FILE      the core's program, if it is no longer where it ran\n" ST_REMOTE_HELP
    "      --locals        show the live locals of each function\n"
    "      --each          list equal tasks one by one\n"
    "      --format NAME   text (default), json or html\n" ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail async tree --pid $(pidof app)\n";

enum {
    FLAG_PID = ST_FLAG_FIRST_FREE,
    FLAG_CORE,
    FLAG_REMOTE,
    FLAG_STUB_TIMEOUT,
    FLAG_EXE,
    FLAG_LOCALS,
    FLAG_EACH
};

static const struct option long_flags[] = {
    {"pid", required_argument, NULL, FLAG_PID},
    {"core", required_argument, NULL, FLAG_CORE},
    {"remote", required_argument, NULL, FLAG_REMOTE},
    {"stub-timeout", required_argument, NULL, FLAG_STUB_TIMEOUT},
    {"exe", required_argument, NULL, FLAG_EXE},
    {"locals", no_argument, NULL, FLAG_LOCALS},
    {"each", no_argument, NULL, FLAG_EACH},
    ST_COMMON_LONG_FLAGS,
    {0},
};

struct options {
    uint64_t pid;
    const char *core;
    struct st_remote remote;
    unsigned target_count;
    const char *exes[MOST_EXES];
    size_t exe_count;
    bool wants_locals;
    struct st_async_view view;
};

static bool show_local(struct symtrail *symbolizer, struct options *options, struct st_buffer *out,
                       struct st_error *err)
{
    struct st_async_local_target *local =
        options->core ? st_async_open_core(symbolizer, options->core, options->exes[0], err)
                      : st_async_open_process(symbolizer, (pid_t)options->pid, err);
    struct st_async_request request = {.wants_locals = options->wants_locals};
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool ok = local && st_async_local_snapshot(local, &request, &tree, err);
    if (ok) {
        st_async_view_put(&options->view, &tree, out);
        st_async_view_end(&options->view, out);
    }
    st_async_tree_free(&tree);
    st_async_local_close(local);
    return ok;
}

struct showing {
    struct st_async_view *view;
    struct st_buffer *out;
};

static bool take_tree(void *context, const struct st_async_tree *tree, struct st_error *err)
{
    struct showing *showing = context;
    st_async_view_put(showing->view, tree, showing->out);
    st_async_view_end(showing->view, showing->out);
    return !showing->out->failed || st_fail_memory(err);
}

static bool show_remote(struct symtrail *symbolizer, struct options *options, struct st_buffer *out,
                        struct st_error *err)
{
    struct showing showing = {&options->view, out};
    struct st_trace_request request = {
        .wants_locals = options->wants_locals, .take = take_tree, .context = &showing};
    return st_remote_snapshot(symbolizer, &request, &options->remote, err);
}

static int serve(const struct st_command_line *line, struct options *options)
{
    struct symtrail *symbolizer = st_cli_symbolizer(&line->common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    struct st_output output;
    struct st_buffer out = {0};
    bool ok = st_output_open(&output, line->common.output, &err);
    if (ok) {
        options->view.has_colour = st_wants_colour(output.fd);
        ok =
            (options->remote.address ? show_remote : show_local)(symbolizer, options, &out, &err) &&
            st_buffer_flush(&out, output.fd, &err) && st_output_finish(&output, &err);
        st_output_discard(&output);
    }
    st_buffer_free(&out);
    symtrail_free(symbolizer);
    return ok ? ST_EXIT_DONE : st_cli_fail(&err);
}

static bool take_flag(const struct st_command_line *line, int flag, struct options *options)
{
    switch (flag) {
    case FLAG_PID:
        options->target_count++;
        return st_cli_number(line->command, "--pid", optarg, 1, INT_MAX, &options->pid);
    case FLAG_CORE:
        options->target_count++;
        options->core = optarg;
        return true;
    case FLAG_REMOTE:
        options->target_count++;
        options->remote.address = optarg;
        return true;
    case FLAG_STUB_TIMEOUT:
        return st_cli_seconds(line->command, "--stub-timeout", optarg, &options->remote.timeout_ns);
    case FLAG_EXE:
        if (options->exe_count == MOST_EXES) {
            st_cli_usage(line->command, "give at most %d programs", MOST_EXES);
            return false;
        }
        options->exes[options->exe_count++] = optarg;
        return true;
    case FLAG_LOCALS:
        options->wants_locals = true;
        return true;
    default:
        options->view.lists_each = true;
        return true;
    }
}

static bool spares_inputs(const struct st_command_line *line, const struct options *options)
{
    for (size_t i = 0; i < options->exe_count; i++) {
        if (!st_cli_output_spares(line, options->exes[i])) {
            return false;
        }
    }
    return !options->core || st_cli_output_spares(line, options->core);
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "async tree",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct options options = {0};
    for (int flag; (flag = st_cli_next_flag(&line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line.exit_code;
        }
        if (!take_flag(&line, flag, &options)) {
            return ST_EXIT_USAGE;
        }
    }
    if (options.target_count != 1 || optind < argc) {
        return st_cli_usage(line.command, "name one target, with --pid, --core or --remote");
    }
    if ((options.core && options.exe_count > 1) || (options.pid && options.exe_count > 0)) {
        return st_cli_usage(line.command, "a core takes one --exe, and a process none; "
                                          "--symbol-path finds other files");
    }
    if (options.remote.address &&
        !st_remote_take_programs(&line, options.exes, options.exe_count, &options.remote)) {
        return ST_EXIT_USAGE;
    }

    int style = st_cli_choose_format(&line, st_async_styles);
    if (style < 0 || !spares_inputs(&line, &options)) {
        return ST_EXIT_USAGE;
    }
    options.view.style = (enum st_async_style)style;
    return serve(&line, &options);
}

const struct st_command st_command_async_tree = {
    .name = "tree",
    .summary = "what each future of a process, a core or a machine is waiting for",
    .run = run_command,
};
