#include "cli/shared/async.h"

/* The row's constant is their kind. */
static bool add_rules(const struct st_option_use *use)
{
    for (char *names = st_cli_keep(use->cli, strdup(use->value)); names;) {
        st_whitelist_add(use->args, (enum st_whitelist_kind)use->option->constant,
                         strsep(&names, ","));
    }
    return true;
}

static bool load_whitelist(const struct st_option_use *use)
{
    return st_whitelist_load(use->args, use->value, &use->cli->err);
}

const struct st_option st_whitelist_options[] = {
    {"crate", 0, "NAME",
     "put this crate's futures on the whitelist of what is traced (default: your own crates)",
     ST_CALL(add_rules), .constant = ST_RULE_CRATE, .repeats = true},
    {"helpers", 0, "NAME", "put this crate's sync functions on the whitelist too",
     ST_CALL(add_rules), .constant = ST_RULE_HELPERS, .repeats = true},
    {"whitelist", 0, "FILE",
     "put what FILE lists on the whitelist. `async list --format whitelist` writes such a file",
     ST_CALL(load_whitelist), .repeats = true},
    {0},
};

#define ST_OPTIONS_TYPE struct st_async_args

const struct st_option st_async_options[] = {
    {"remote", 0, "ADDRESS",
     "the GDB stub of a RISC-V machine or a Cortex-M: HOST:PORT, or a Unix socket. Name its "
     "firmware, or its kernel and user programs, each as --exe ELF[,bias=HEX][,satp=HEX]",
     ST_STRING(remote.address)},
    {"stub-timeout", 0, "SECONDS", "give up on a stub that is silent for this long (default: 10)",
     ST_SECONDS(remote.timeout_ns)},
    {"locals", 0, NULL, "show each future's live variables", ST_SWITCH(request.wants_locals)},
    {"unfold", 0, NULL, "show the futures of libraries too", ST_SWITCH(view.unfolds)},
    {"filter", 0, "TEXT", "show only the tasks that mention TEXT, in any case",
     ST_STRING(view.filter)},
    {"each", 0, NULL, "list equal tasks one by one", ST_SWITCH(view.lists_each)},
    {"format", 0, "NAME", "", ST_FORMAT(st_async_styles)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool take_programs(struct st_cli *cli, struct st_option_list exes, struct st_remote *remote)
{
    if (exes.count == 0 || exes.count > ST_COUNT(remote->programs)) {
        return st_cli_usage(cli, "--remote needs --exe for the kernel and for each user program");
    }
    ST_VEC_EACH (exe, &exes) {
        struct st_session_program *program = &remote->programs[remote->program_count++];
        struct st_error err;
        assert(*exe);
        if (!st_session_parse_program((char *)*exe, program, &err)) {
            return st_cli_usage(cli, "%s", err.message);
        }
    }
    return true;
}

static bool print_snapshot(void *context, const struct st_async_tree *tree, struct st_error *err)
{
    struct st_async_args *args = context;
    struct st_cli *cli = args->cli;
    struct st_async_spill spill = {cli->output.fd, err};
    args->view.spill = &spill;
    st_async_view_put(&args->view, tree, &cli->out);
    args->view.spill = NULL;
    return (!spill.has_failed &&
            (!args->streams || st_buffer_flush(&cli->out, cli->output.fd, err))) ||
           st_fail_in(err, "%s", cli->output.name);
}

bool st_async_open(struct st_cli *cli, struct st_async_args *args)
{
    if ((args->remote.address && !take_programs(cli, args->exes, &args->remote)) ||
        !st_cli_spares_all(cli, args->exes.items, args->exes.count) || !st_cli_open_output(cli)) {
        return false;
    }

    args->cli = cli;
    args->request.take = print_snapshot;
    args->request.context = args;
    args->view.style = (enum st_async_style)cli->format;
    args->view.has_colour = st_wants_colour(cli->output.fd);
    return st_cli_open_symbolizer(cli);
}

bool st_async_finish(struct st_async_args *args)
{
    st_async_view_end(&args->view, &args->cli->out);
    return st_cli_finish(args->cli);
}
