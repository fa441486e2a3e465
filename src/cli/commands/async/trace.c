/* symtrail async trace */
#include <unistd.h>

#include "base/clock.h"
#include "cli/shared/async.h"
#include "tools/async/output/view.h"
#include "tools/async/tracing/process.h"

#define DEFAULT_BLOCKING_NS (100 * ST_NS_PER_MS)
#define DEFAULT_BUFFER_MIB 16
#define LARGEST_BUFFER_MIB 1024

struct async_trace_args {
    struct st_trace_request request;
    struct st_traced_process process;
    struct st_remote remote;
    struct st_async_view view;
    struct st_option_list exes;
    uint64_t buffer_mib;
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
    {ST_GROUP(remote, st_remote_options)},
    {"exe", 0, "ELF", "trace this file: a library, or the program that a script starts",
     ST_LIST(exes, ST_MOST_TRACED_FILES)},
    {ST_GROUP(request.whitelist, st_whitelist_options)},
    {"root", 0, "NAME",
     "count only what runs under this function (default: every outermost async function is a root)",
     ST_STRING(request.root)},
    {"at", 0, "NAME", "take a snapshot whenever this function is entered",
     ST_CALL_ON(request, add_at_function), .repeats = true},
    {"interval", 0, "SECONDS", "take a snapshot this often", ST_SECONDS(request.interval_ns)},
    {"snapshots", 0, "N", "detach after N snapshots",
     ST_NUMBER(request.most_snapshots, 1, UINT32_MAX)},
    {"duration", 'd', "SECONDS", "detach after this long", ST_SECONDS(request.duration_ns),
     .is_named_by_letter = true},
    {"blocking", 0, "SECONDS", "flag polls that take this long (default: 0.1)",
     ST_SECONDS(request.blocking_ns)},
    {"buffer", 0, "MIB", "the size of the ring buffer for events (default: 16)",
     ST_NUMBER(buffer_mib, 1, LARGEST_BUFFER_MIB)},
    {"locals", 0, NULL, "show each future's live variables", ST_SWITCH(request.wants_locals)},
    {"each", 0, NULL, "list equal tasks one by one", ST_SWITCH(view.lists_each)},
    {"format", 0, "NAME", "", ST_FORMAT(st_async_styles)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool complete_request(struct st_cli *cli, struct async_trace_args *args)
{
    struct st_traced_process *process = &args->process;
    process->command = cli->operand_count ? cli->operands : NULL;
    process->ring_size = ST_MIB << st_bit_width(args->buffer_mib - 1);
    ST_VEC_EACH (exe, &args->exes) {
        args->request.files[args->request.file_count++] = *exe;
    }

    if ((process->command != NULL) + (process->pid != 0) + (args->remote.address != NULL) != 1) {
        return st_cli_usage(cli, "give one of --pid PID, --remote ADDRESS and -- COMMAND");
    }
    return (!args->remote.address || st_remote_take_programs(cli, args->exes, &args->remote)) &&
           st_cli_spares_all(cli, args->exes.items, args->exes.count) &&
           st_cli_spares(cli, cli->operands[0]);
}

static bool take_snapshot(void *context, const struct st_async_tree *tree, struct st_error *err)
{
    struct st_cli *cli = context;
    st_async_view_put(cli->context, tree, &cli->out);
    return st_buffer_flush(&cli->out, cli->output.fd, err) ||
           st_fail_in(err, "%s", cli->output.name);
}

static bool trace(struct st_cli *cli, struct async_trace_args *args)
{
    cli->context = &args->view;
    args->view.style = (enum st_async_style)cli->format;
    args->view.has_colour = st_wants_colour(cli->output.fd);
    args->process.diverts_output =
        cli->output.fd == STDOUT_FILENO && args->view.style != ST_ASYNC_TEXT;

    bool ok = args->remote.address
                  ? st_remote_trace(cli->symbolizer, &args->request, &args->remote, &cli->err)
                  : st_trace_process(cli->symbolizer, &args->request, &args->process, &cli->err);
    if (ok || args->remote.has_result) {
        st_async_view_end(&args->view, &cli->out);
        ok = st_cli_finish(cli) && ok;
    }
    if (ok && args->process.command) {
        st_cli_say_status(args->process.command[0], args->process.status);
    }
    return ok;
}

static bool run(struct st_cli *cli)
{
    struct async_trace_args args = {
        .request = {.blocking_ns = DEFAULT_BLOCKING_NS, .take = take_snapshot, .context = cli},
        .buffer_mib = DEFAULT_BUFFER_MIB,
    };
    bool ok = st_cli_parse(cli, &args) && complete_request(cli, &args) && st_cli_open_output(cli) &&
              st_cli_open_symbolizer(cli) && trace(cli, &args);
    st_whitelist_free(&args.request.whitelist);
    return ok;
}

const struct st_command st_command_async_trace = {
    .name = "async trace",
    .summary = "count and time each future's polls, in a command or a running process",
    .usage = "[FLAGS] (--pid PID | --remote ADDRESS | -- COMMAND...)",
    .description = "Counts and times the polls of each future on the whitelist, and prints the "
                   "async tree when the program exits or you press Ctrl-C.",
    .examples = "symtrail async trace --crate app --interval 5 -- target/debug/app",
    .options = options,
    .grammar = ST_GRAMMAR_WRAPPER,
    .run = run,
};
