/* symtrail async list */
#include "cli/shared/async.h"
#include "tools/async/tracing/listing.h"

enum list_format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_WHITELIST,
};
static const char *const formats[] = {"text", "json", "whitelist", NULL};

static const struct st_option options[] = {
    {ST_ROWS(st_whitelist_options)},
    {"format", 0, "NAME", "whitelist is a file to edit, and then give to --whitelist",
     ST_FORMAT(formats)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool write_list(struct st_cli *cli, struct st_functions *functions,
                       const struct st_whitelist *whitelist)
{
    const struct st_warner *warner = &cli->symbolizer->settings.warner;
    if (!st_whitelist_check(whitelist, &functions, 1, warner, &cli->err) &&
        whitelist->is_explicit) {
        return false;
    }
    if (cli->format == FORMAT_WHITELIST) {
        st_whitelist_put(whitelist, &functions, 1, &cli->out);
    } else {
        st_listing_put(functions, whitelist, cli->format == FORMAT_JSON, &cli->out);
    }
    return st_cli_finish(cli);
}

static bool run(struct st_cli *cli)
{
    ST_CLEANUP(st_whitelist_free) struct st_whitelist whitelist = {0};
    if (!st_cli_parse(cli, &whitelist)) {
        return false;
    }
    if (cli->operand_count != 1) {
        return st_cli_usage(cli, "give one ELF file");
    }
    if (!st_cli_spares(cli, cli->operands[0]) || !st_cli_open_symbolizer(cli)) {
        return false;
    }

    struct st_cached *file = st_cache_open(&cli->symbolizer->cache, cli->operands[0], &cli->err);
    struct st_module *module = file ? st_cached_module(file, &cli->err) : NULL;
    struct st_functions *functions = module ? st_functions_read(module, &cli->err) : NULL;
    bool ok = functions && write_list(cli, functions, &whitelist);
    st_functions_close(functions);
    st_cache_release(file, false);
    return ok;
}

const struct st_command st_command_async_list = {
    .name = "async list",
    .summary = "list poll functions and sync helpers by crate, and make a whitelist",
    .usage = "[FLAGS] ELF",
    .description =
        "Lists a Rust program's poll functions and sync helpers by crate. Text names those of the "
        "crates on the whitelist, and marks with [x] what `async trace` would trace.",
    .examples = "symtrail async list --crate app --format whitelist -o app.list target/debug/app",
    .options = options,
    .run = run,
};
