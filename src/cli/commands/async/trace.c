/* symtrail async trace */
#include <unistd.h>

#include "base/clock.h"
#include "cli/shared/async.h"
#include "tools/async/tracing/process.h"

#define DEFAULT_BLOCKING_NS (100 * ST_NS_PER_MS)
#define DEFAULT_BUFFER_MIB 16
#define LARGEST_BUFFER_MIB 1024

struct async_trace_args {
    struct st_async_args async;
    struct st_traced_process process;
    uint64_t buffer_mib;
    const char *log_path;
    struct st_async_log log;
    struct st_output log_output;
    const char *timeline_path;
    struct st_output timeline;
};

static bool add_at_function(const struct st_option_use *use)
{
    struct st_trace_request *request = use->member;
    for (size_t i = 0; i < request->at_count; i++) {
        if (strcmp(request->at_functions[i], use->value) == 0) {
            return true;
        }
    }
    if (request->at_count == ST_MOST_AT_FUNCTIONS) {
        return st_cli_usage(use->cli, "--at may be given at most %d times", ST_MOST_AT_FUNCTIONS);
    }
    request->at_functions[request->at_count++] = use->value;
    return true;
}

#define ST_OPTIONS_TYPE struct async_trace_args

static const struct st_option options[] = {
    {"pid", 'p', "PID", "a running process", ST_NUMBER(process.pid, 1, INT32_MAX)},
    {"exe", 0, "ELF", "trace this file: a library, or the program that a script starts",
     ST_LIST(async.exes, ST_MOST_TRACED_FILES)},
    {ST_GROUP(async.request.whitelist, st_whitelist_options)},
    {"root", 0, "NAME",
     "count only what runs under this function (default: every outermost async function is a root)",
     ST_STRING(async.request.root)},
    {"at", 0, "NAME", "take a snapshot whenever this function is entered",
     ST_CALL_ON(async.request, add_at_function), .repeats = true},
    {"interval", 0, "SECONDS", "take a snapshot this often", ST_SECONDS(async.request.interval_ns)},
    {"snapshots", 0, "N", "detach after N snapshots",
     ST_NUMBER(async.request.most_snapshots, 1, UINT32_MAX)},
    {"duration", 'd', "SECONDS", "detach after this long", ST_SECONDS(async.request.duration_ns),
     .is_named_by_letter = true},
    {"log", 0, "FILE",
     "write a line for each poll, call and await to FILE, or with - to standard output",
     ST_STRING(log_path)},
    {"blocking", 0, "SECONDS", "flag polls that take this long (default: 0.1)",
     ST_SECONDS(async.request.blocking_ns)},
    {"wakes", 0, NULL, "also trace who wakes each future, and how long it then waits for a thread",
     ST_SWITCH(process.wants_wakes)},
    {"time-all", 0, NULL, "time each poll, also of functions that are polled 1,000 times a second",
     ST_SWITCH(process.times_all)},
    {"timeline", 0, "FILE", "also write each poll, wait and wake to FILE, for Perfetto",
     ST_STRING(timeline_path)},
    {"buffer", 0, "MIB", "the size of the ring buffer for events (default: 16)",
     ST_NUMBER(buffer_mib, 1, LARGEST_BUFFER_MIB)},
    {ST_GROUP(async, st_async_options)},
    {0},
};

static bool open_log(struct st_cli *cli, struct async_trace_args *args)
{
    struct st_async_args *async = &args->async;
    if (!args->log_path) {
        return true;
    }
    bool is_shared = strcmp(args->log_path, cli->common.output ?: "-") == 0;
    if (is_shared && (cli->output.fd != STDOUT_FILENO || async->view.style == ST_ASYNC_HTML)) {
        return st_cli_usage(cli, "--log needs a file of its own");
    }
    if (!st_output_open(&args->log_output, args->log_path, &cli->err)) {
        return false;
    }

    args->log.is_json = async->view.style == ST_ASYNC_JSON;
    async->request.log = &args->log;
    async->request.log_output = &args->log_output;
    return true;
}

static bool open_timeline(struct st_cli *cli, struct async_trace_args *args)
{
    const char *path = args->timeline_path;
    if (!path) {
        return true;
    }
    if (strcmp(path, cli->common.output ? cli->common.output : "-") == 0) {
        return st_cli_usage(cli, "--timeline needs a file of its own");
    }
    if (!st_output_open(&args->timeline, path, &cli->err)) {
        return false;
    }
    args->process.timeline = &args->timeline;
    args->process.wants_wakes = true;
    return true;
}

static bool trace(struct st_cli *cli, struct async_trace_args *args)
{
    struct st_async_args *async = &args->async;
    struct st_traced_process *process = &args->process;
    process->command = cli->operands[0] ? cli->operands : NULL;
    if ((process->command != NULL) + (process->pid != 0) + (async->remote.address != NULL) != 1) {
        return st_cli_usage(cli, "give one of --pid PID, --remote ADDRESS and -- COMMAND");
    }
    if (async->remote.address && (process->wants_wakes || args->timeline_path)) {
        return st_cli_usage(cli, "--wakes and --timeline need times, which --remote does not give");
    }
    if (!st_cli_spares(cli, cli->operands[0]) || !st_async_open(cli, async) ||
        !open_log(cli, args) || !open_timeline(cli, args)) {
        return false;
    }

    process->ring_size = ST_MIB << st_bit_width(args->buffer_mib - 1);
    process->diverts_output =
        (cli->output.fd == STDOUT_FILENO && async->view.style != ST_ASYNC_TEXT) ||
        (process->timeline && process->timeline->fd == STDOUT_FILENO);
    ST_VEC_EACH (exe, &async->exes) {
        async->request.files[async->request.file_count++] = *exe;
    }
    bool ok = async->remote.address
                  ? st_remote_trace(cli->symbolizer, &async->request, &async->remote, &cli->err)
                  : st_trace_process(cli->symbolizer, &async->request, process, &cli->err);
    if (ok || async->remote.has_result) {
        ok = st_async_finish(async) && ok;
        ok = (!args->log_path || st_output_finish(&args->log_output, &cli->err)) && ok;
    }
    ok = ok && (!process->timeline || st_output_finish(&args->timeline, &cli->err));
    if (ok && process->command) {
        st_cli_say_status(process->command[0], process->status);
    }
    return ok;
}

static bool run(struct st_cli *cli)
{
    struct async_trace_args args = {
        .async = {.request.blocking_ns = DEFAULT_BLOCKING_NS, .streams = true},
        .buffer_mib = DEFAULT_BUFFER_MIB,
    };
    bool ok = st_cli_parse(cli, &args) && trace(cli, &args);
    if (args.async.request.log) {
        st_output_discard(&args.log_output);
    }
    st_buffer_free(&args.log.lines);
    if (args.process.timeline) {
        st_output_discard(&args.timeline);
    }
    st_whitelist_free(&args.async.request.whitelist);
    return ok;
}

const struct st_command st_command_async_trace = {
    .name = "async trace",
    .summary = "count and time each future's polls, in a command or a running process",
    .usage = "[FLAGS] (--pid PID | --remote ADDRESS | -- COMMAND...)",
    .description = "Counts and times the polls of each future on the whitelist, and prints the "
                   "async tree when the program exits or you press Ctrl-C. A summary gives each "
                   "function's latency, and the time that it has waited at each .await.",
    .examples = "symtrail async trace --crate app --interval 5 -- target/debug/app",
    .options = options,
    .grammar = ST_GRAMMAR_WRAPPER,
    .run = run,
};
