/* symtrail async tree */
#include "cli/shared/async.h"
#include "tools/async/local.h"
#include "tools/async/output/view.h"

#define MOST_EXES 256

struct async_tree_args {
    pid_t pid;
    const char *core;
    struct st_remote remote;
    struct st_option_list exes;
    bool wants_locals;
    struct st_async_view view;
};

#define ST_OPTIONS_TYPE struct async_tree_args

static const struct st_option options[] = {
    {"pid", 0, "PID", "a running process, which is stopped while its futures are read",
     ST_NUMBER(pid, 1, INT32_MAX)},
    {"core", 0, "FILE", "a core file", ST_STRING(core), .is_input = true},
    {ST_GROUP(remote, st_remote_options)},
    {"exe", 0, "FILE", "the core's program, if it has moved; or a program of the remote machine",
     ST_LIST(exes, MOST_EXES)},
    {"locals", 0, NULL, "show the live locals of each function", ST_SWITCH(wants_locals)},
    {"each", 0, NULL, "list equal tasks one by one", ST_SWITCH(view.lists_each)},
    {"format", 0, "NAME", "", ST_FORMAT(st_async_styles)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool check(struct st_cli *cli, struct async_tree_args *args)
{
    if ((args->pid != 0) + (args->core != NULL) + (args->remote.address != NULL) != 1 ||
        cli->operand_count > 0) {
        return st_cli_usage(cli, "name one target, with --pid, --core or --remote");
    }
    if ((args->core && args->exes.count > 1) || (args->pid && args->exes.count > 0)) {
        return st_cli_usage(
            cli, "a core takes one --exe, and a process none; --symbol-path finds other files");
    }
    return (!args->remote.address || st_remote_take_programs(cli, args->exes, &args->remote)) &&
           st_cli_spares_all(cli, args->exes.items, args->exes.count);
}

static bool take_tree(void *context, const struct st_async_tree *tree, struct st_error *err)
{
    (void)err;
    struct st_cli *cli = context;
    st_async_view_put(cli->context, tree, &cli->out);
    st_async_view_end(cli->context, &cli->out);
    return true;
}

static bool show_local(struct st_cli *cli, const struct async_tree_args *args)
{
    const char *exe = args->exes.count ? args->exes.items[0] : NULL;
    struct st_async_process *process = st_async_process_new(
        args->core ? st_target_open_core(cli->symbolizer, args->core, exe, &cli->err)
                   : st_target_open_process(cli->symbolizer, args->pid, NULL, &cli->err));
    struct st_async_request request = {.wants_locals = args->wants_locals};
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool ok = process && st_async_process_snapshot(process, &request, &tree, &cli->err) &&
              take_tree(cli, &tree, &cli->err);
    st_async_tree_free(&tree);
    st_async_process_free(process);
    return ok;
}

static bool show_remote(struct st_cli *cli, struct async_tree_args *args)
{
    struct st_trace_request request = {
        .wants_locals = args->wants_locals, .take = take_tree, .context = cli};
    return st_remote_snapshot(cli->symbolizer, &request, &args->remote, &cli->err);
}

static bool run(struct st_cli *cli)
{
    struct async_tree_args args = {0};
    if (!st_cli_parse(cli, &args) || !check(cli, &args) || !st_cli_open_symbolizer(cli) ||
        !st_cli_open_output(cli)) {
        return false;
    }

    args.view.style = (enum st_async_style)cli->format;
    args.view.has_colour = st_wants_colour(cli->output.fd);
    cli->context = &args.view;
    return (args.remote.address ? show_remote(cli, &args) : show_local(cli, &args)) &&
           st_cli_finish(cli);
}

const struct st_command st_command_async_tree = {
    .name = "async tree",
    .summary = "what each future of a process, a core or a machine is waiting for",
    .usage = "[FLAGS] (--pid PID | --core FILE | --remote ADDRESS)",
    .description =
        "Shows every task of a Rust program as a tree: what each future awaits, and on which line. "
        "The program needs full debug data (`debug = true`), and no other set-up.",
    .examples = "symtrail async tree --pid $(pidof app)",
    .options = options,
    .run = run,
};
