/* symtrail async trace */
#include <unistd.h>

#include "base/clock.h"
#include "cli/shared/async_flags.h"
#include "cli/shared/async_remote.h"
#include "cli/command.h"
#include "cli/shared/inferior_flags.h"
#include "io/output.h"
#include "tools/async/output/view.h"
#include "tools/async/tracing/process.h"

#define DEFAULT_BLOCKING_NS (100 * ST_NS_PER_MS)
#define DEFAULT_BUFFER_MIB 16
#define LARGEST_BUFFER_MIB 1024

static const char help[] =
    "usage: symtrail async trace [FLAGS] (--pid PID | --remote ADDRESS | -- COMMAND...)\n"
    "\n"
    "Counts and times the polls of each future on the whitelist, and prints the async tree when\n"
    "the program exits or you press Ctrl-C.\n"
    "\n"
    "  -p, --pid PID       a running process\n"
    "      --exe ELF       trace this file: a library, or the program that a script "
    "starts\n" ST_REMOTE_HELP ST_WHITELIST_HELP
    "      --root NAME     count only what runs under this function (default: every outermost\n"
    "                      async function is a root)\n"
    "      --at NAME       take a snapshot whenever this function is entered; may be repeated\n"
    "      --interval SECONDS\n"
    "                      take a snapshot this often\n"
    "      --snapshots N   detach after N snapshots\n"
    "  -d, --duration SECONDS\n"
    "                      detach after this long\n"
    "      --blocking SECONDS\n"
    "                      flag polls that take this long (default: 0.1)\n"
    "      --buffer MIB    room for events that we have not read yet (default: 16)\n"
    "      --locals        show each future's live variables\n"
    "      --each          list equal tasks one by one\n"
    "      --format NAME   text, json or html. By default, what the name after -o ends "
    "in\n" ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail async trace --crate app --interval 5 -- target/debug/app\n";

enum {
    FLAG_EXE = ST_FLAG_FIRST_WHITELIST_FREE,
    FLAG_REMOTE,
    FLAG_STUB_TIMEOUT,
    FLAG_ROOT,
    FLAG_AT,
    FLAG_INTERVAL,
    FLAG_SNAPSHOTS,
    FLAG_BLOCKING,
    FLAG_BUFFER,
    FLAG_LOCALS,
    FLAG_EACH,
};

static const struct option long_flags[] = {
    {"pid", required_argument, NULL, 'p'},
    {"exe", required_argument, NULL, FLAG_EXE},
    {"remote", required_argument, NULL, FLAG_REMOTE},
    {"stub-timeout", required_argument, NULL, FLAG_STUB_TIMEOUT},
    {"root", required_argument, NULL, FLAG_ROOT},
    {"at", required_argument, NULL, FLAG_AT},
    {"interval", required_argument, NULL, FLAG_INTERVAL},
    {"snapshots", required_argument, NULL, FLAG_SNAPSHOTS},
    {"duration", required_argument, NULL, 'd'},
    {"blocking", required_argument, NULL, FLAG_BLOCKING},
    {"buffer", required_argument, NULL, FLAG_BUFFER},
    {"locals", no_argument, NULL, FLAG_LOCALS},
    {"each", no_argument, NULL, FLAG_EACH},
    ST_WHITELIST_LONG_FLAGS,
    ST_COMMON_LONG_FLAGS,
    {0},
};

struct job {
    struct st_trace_request request;
    struct st_traced_process process;
    struct st_remote remote;
    struct st_async_view view;
    struct st_output output;
    struct st_buffer out;
};

static bool add_at_function(const char *command, struct st_trace_request *request, const char *name)
{
    for (size_t i = 0; i < request->at_count; i++) {
        if (strcmp(request->at_functions[i], name) == 0) {
            return true;
        }
    }
    if (request->at_count == ST_MOST_AT_FUNCTIONS) {
        st_cli_usage(command, "--at may be given at most %d times", ST_MOST_AT_FUNCTIONS);
        return false;
    }
    request->at_functions[request->at_count++] = name;
    return true;
}

static bool take_flag(const char *command, int flag, struct job *job)
{
    struct st_trace_request *request = &job->request;
    uint64_t number = 1;
    bool ok = true;
    switch (flag) {
    case 'p':
        ok = st_cli_number(command, "--pid", optarg, 1, INT32_MAX, &number);
        job->process.pid = (uint32_t)number;
        return ok;
    case FLAG_EXE:
        if (request->file_count == ST_MOST_TRACED_FILES) {
            st_cli_usage(command, "--exe may be given at most %d times", ST_MOST_TRACED_FILES);
            return false;
        }
        request->files[request->file_count++] = optarg;
        return true;
    case FLAG_REMOTE:
        job->remote.address = optarg;
        return true;
    case FLAG_STUB_TIMEOUT:
        return st_cli_seconds(command, "--stub-timeout", optarg, &job->remote.timeout_ns);
    case FLAG_ROOT:
        request->root = optarg;
        return true;
    case FLAG_AT:
        return add_at_function(command, request, optarg);
    case FLAG_INTERVAL:
        return st_cli_seconds(command, "--interval", optarg, &request->interval_ns);
    case 'd':
        return st_cli_seconds(command, "-d", optarg, &request->duration_ns);
    case FLAG_BLOCKING:
        return st_cli_seconds(command, "--blocking", optarg, &request->blocking_ns);
    case FLAG_SNAPSHOTS:
        return st_cli_number(command, "--snapshots", optarg, 1, UINT32_MAX,
                             &request->most_snapshots);
    case FLAG_BUFFER:
        ok = st_cli_number(command, "--buffer", optarg, 1, LARGEST_BUFFER_MIB, &number);
        job->process.ring_size = ok ? ST_MIB << st_bit_width(number - 1) : 0;
        return ok;
    default:
        request->wants_locals |= flag == FLAG_LOCALS;
        job->view.lists_each |= flag == FLAG_EACH;
        return true;
    }
}

/* False if the command is over, with line->exit_code set. */
static bool parse(struct st_command_line *line, struct job *job)
{
    for (int flag;
         (flag = st_whitelist_next_flag(line, &job->request.whitelist)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return false;
        }
        if (!take_flag(line->command, flag, job)) {
            line->exit_code = ST_EXIT_USAGE;
            return false;
        }
    }

    line->exit_code = ST_EXIT_USAGE;
    struct st_traced_process *process = &job->process;
    process->command = optind < line->argc ? line->argv + optind : NULL;
    if ((process->command != NULL) + (process->pid != 0) + (job->remote.address != NULL) != 1) {
        st_cli_usage(line->command, "give one of --pid PID, --remote ADDRESS and -- COMMAND");
        return false;
    }
    if (job->remote.address &&
        !st_remote_take_programs(line, job->request.files, job->request.file_count, &job->remote)) {
        return false;
    }
    for (size_t i = 0; i < job->request.file_count; i++) {
        if (!st_cli_output_spares(line, job->request.files[i])) {
            return false;
        }
    }
    int style = st_cli_choose_format(line, st_async_styles);
    job->view.style = (enum st_async_style)style;
    return style >= 0 && (!process->command || st_cli_output_spares(line, process->command[0]));
}

static bool flush(struct job *job, struct st_error *err)
{
    return st_buffer_flush(&job->out, job->output.fd, err) ||
           st_fail_in(err, "%s", job->output.name);
}

static bool take_snapshot(void *context, const struct st_async_tree *tree, struct st_error *err)
{
    struct job *job = context;
    st_async_view_put(&job->view, tree, &job->out);
    return flush(job, err);
}

static int trace(const struct st_command_line *line, struct job *job)
{
    struct st_error err;
    if (!st_output_open(&job->output, line->common.output, &err)) {
        return st_cli_fail(&err);
    }
    job->view.has_colour = st_wants_colour(job->output.fd);
    job->process.diverts_output =
        job->output.fd == STDOUT_FILENO && job->view.style != ST_ASYNC_TEXT;

    struct symtrail *symbolizer = st_cli_symbolizer(&line->common);
    bool ok =
        symbolizer &&
        (job->remote.address ? st_remote_trace(symbolizer, &job->request, &job->remote, &err)
                             : st_trace_process(symbolizer, &job->request, &job->process, &err));
    if (ok || job->remote.has_result) {
        st_async_view_end(&job->view, &job->out);
        ok = flush(job, &err) && st_output_finish(&job->output, &err) && ok;
    }
    if (ok && job->process.command) {
        st_cli_say_status(job->process.command[0], job->process.status);
    }
    st_output_discard(&job->output);
    symtrail_free(symbolizer);
    return ok ? ST_EXIT_DONE : symbolizer ? st_cli_fail(&err) : ST_EXIT_FAILED;
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "async trace",
        .help = help,
        .short_flags = "+:p:d:" ST_COMMON_SHORT_FLAGS, /* the rest is the command's */
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct job job = {
        .request = {.blocking_ns = DEFAULT_BLOCKING_NS, .take = take_snapshot, .context = &job},
        .process = {.ring_size = DEFAULT_BUFFER_MIB * ST_MIB},
    };
    int exit_code = parse(&line, &job) ? trace(&line, &job) : line.exit_code;
    st_whitelist_free(&job.request.whitelist);
    st_buffer_free(&job.out);
    return exit_code;
}

const struct st_command st_command_async_trace = {
    .name = "trace",
    .summary = "count and time each future's polls, in a command or a running process",
    .run = run_command,
};
