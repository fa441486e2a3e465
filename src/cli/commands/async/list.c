/* symtrail async list */
#include "cli/shared/async_flags.h"
#include "cli/command.h"
#include "io/output.h"
#include "tools/async/tracing/listing.h"

static const char help[] =
    "usage: symtrail async list [FLAGS] ELF\n"
    "\n"
    "Lists a Rust program's poll functions and sync helpers by crate. Text names those of the\n"
    "crates on the whitelist, and marks with [x] what `async trace` would trace.\n"
    "\n" ST_WHITELIST_HELP
    "      --format NAME   text, json, or whitelist: a file to edit and give back\n" ST_COMMON_HELP
    "\n"
    "Example:\n"
    "  symtrail async list --crate app --format whitelist -o app.list target/debug/app\n";

static const struct option long_flags[] = {ST_WHITELIST_LONG_FLAGS, ST_COMMON_LONG_FLAGS, {0}};

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_WHITELIST,
};
static const char *const formats[] = {"text", "json", "whitelist", NULL};

static bool write_list(struct st_functions *functions, const struct st_whitelist *whitelist,
                       int format, const char *path, struct st_error *err)
{
    struct st_output output;
    if (!st_output_open(&output, path, err)) {
        return false;
    }
    struct st_buffer out = {0};
    if (format == FORMAT_WHITELIST) {
        st_whitelist_put(whitelist, &functions, 1, &out);
    } else {
        st_listing_put(functions, whitelist, format == FORMAT_JSON, &out);
    }
    bool ok = (st_buffer_flush(&out, output.fd, err) || st_fail_in(err, "%s", output.name)) &&
              st_output_finish(&output, err);
    st_output_discard(&output);
    st_buffer_free(&out);
    return ok;
}

static int list(struct st_command_line *line, struct st_whitelist *whitelist)
{
    if (st_whitelist_next_flag(line, whitelist) == ST_FLAGS_EXIT) {
        return line->exit_code;
    }
    if (optind != line->argc - 1) {
        return st_cli_usage(line->command, "give one ELF file");
    }
    const char *path = line->argv[optind];
    int format = st_cli_choose_format(line, formats);
    if (format < 0 || !st_cli_output_spares(line, path)) {
        return ST_EXIT_USAGE;
    }
    struct symtrail *symbolizer = st_cli_symbolizer(&line->common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    struct st_cached *file = st_cache_open(&symbolizer->cache, path, &err);
    struct st_module *module = file ? st_cached_module(file, &err) : NULL;
    struct st_functions *functions = module ? st_functions_read(module, &err) : NULL;
    bool ok = functions &&
              (st_whitelist_check(whitelist, &functions, 1, &symbolizer->settings.warner, &err) ||
               !whitelist->is_explicit) &&
              write_list(functions, whitelist, format, line->common.output, &err);
    st_functions_close(functions);
    st_cache_release(file, false);
    symtrail_free(symbolizer);
    return ok ? ST_EXIT_DONE : st_cli_fail(&err);
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "async list",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct st_whitelist whitelist = {0};
    int exit_code = list(&line, &whitelist);
    st_whitelist_free(&whitelist);
    return exit_code;
}

const struct st_command st_command_async_list = {
    .name = "list",
    .summary = "list poll functions and sync helpers by crate, and make a whitelist",
    .run = run_command,
};
