/* symtrail async tree */
#include "cli/shared/async.h"
#include "target/core/core.h"
#include "tools/async/bare_core.h"
#include "tools/async/process.h"

struct async_tree_args {
    struct st_async_args async;
    pid_t pid;
    const char *core;
};

#define ST_OPTIONS_TYPE struct async_tree_args

static const struct st_option options[] = {
    {"pid", 0, "PID", "a running process, which is stopped while its futures are read",
     ST_NUMBER(pid, 1, INT32_MAX)},
    {"core", 0, "FILE", "a core file", ST_STRING(core), .is_input = true},
    {"exe", 0, "FILE",
     "the program, if it has moved or runs stripped; or a program of the remote machine",
     ST_LIST(async.exes, ST_MOST_TRACED_FILES)},
    {ST_GROUP(async, st_async_options)},
    {0},
};

static bool show_local(struct st_cli *cli, struct async_tree_args *args)
{
    struct st_async_args *async = &args->async;
    const char *exe = async->exes.count ? async->exes.items[0] : NULL;
    struct st_cached *file = NULL;
    struct st_module *module = NULL;
    if (exe && args->pid) {
        file = st_cache_open(&cli->symbolizer->cache, exe, &cli->err);
        module = file ? st_cached_module(file, &cli->err) : NULL;
        if (!module) {
            st_cache_release(file, false);
            return false;
        }
    }

    struct st_target *target =
        args->core ? st_target_open_core(cli->symbolizer, args->core, exe, &cli->err)
                   : st_target_open_process(cli->symbolizer, args->pid, NULL, &cli->err);
    if (target && target->core && st_core_is_bare(target->core)) {
        bool ok = st_bare_core_snapshot(cli->symbolizer, target, exe, &async->request, &cli->err);
        st_target_close(target);
        return ok;
    }

    struct st_async_process *process = st_async_process_new(target);
    if (process && module) {
        st_async_process_use(process, module);
    }
    struct st_async_request request = {.wants_locals = async->request.wants_locals};
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool ok = process && st_async_process_snapshot(process, &request, &tree, &cli->err) &&
              async->request.take(async, &tree, &cli->err);
    st_async_tree_free(&tree);
    st_async_process_free(process);
    st_cache_release(file, false);
    return ok;
}

static bool run(struct st_cli *cli)
{
    struct async_tree_args args = {0};
    struct st_async_args *async = &args.async;
    if (!st_cli_parse(cli, &args)) {
        return false;
    }
    if ((args.pid != 0) + (args.core != NULL) + (async->remote.address != NULL) != 1 ||
        cli->operand_count > 0) {
        return st_cli_usage(cli, "name one target, with --pid, --core or --remote");
    }
    if (!async->remote.address && async->exes.count > 1) {
        return st_cli_usage(cli, "give one --exe; --symbol-path finds other files");
    }

    return st_async_open(cli, async) &&
           (async->remote.address
                ? st_remote_snapshot(cli->symbolizer, &async->request, &async->remote, &cli->err)
                : show_local(cli, &args)) &&
           st_async_finish(async);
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
