/* symtrail index */
#include "symbolize/index.h"

#include <unistd.h>

#include "base/must.h"
#include "cli/shared/common.h"

static const struct st_option options[] = {
    {"format", 0, "NAME", ST_FORMAT(st_text_only)},
    {"output", 'o', "PATH", "the index file, or a folder for BUILD-ID" ST_INDEX_SUFFIX " files",
     ST_OUTPUT},
    {ST_COMMON(st_symbolizer_options)},
    {0},
};

static bool check(struct st_cli *cli)
{
    struct stat status;
    const char *output = cli->common.output;
    bool has_one_place = output && (stat(output, &status) != 0 || !S_ISDIR(status.st_mode));
    if (cli->operand_count == 0) {
        return st_cli_usage(cli, "name a file to index");
    }
    if (has_one_place && cli->operand_count > 1) {
        return st_cli_usage(cli, "with several files, -o must name a folder");
    }
    return st_cli_spares(cli, cli->operands[0]);
}

/* It prints where the index is, unless -o has said just that. */
static bool index_file(struct st_cli *cli, const char *path)
{
    const char *output = cli->common.output;
    struct st_buffer *written = &cli->out;
    st_buffer_clear(written);
    if (!st_index_save(path, output, &cli->symbolizer->settings, written, &cli->err)) {
        return false;
    }
    if (output && strcmp(output, st_must(st_buffer_string(written))) == 0) {
        return true;
    }
    st_put_char(written, '\n');
    return st_buffer_flush(written, STDOUT_FILENO, &cli->err) ||
           st_fail_in(&cli->err, "standard output");
}

static bool run(struct st_cli *cli)
{
    if (!st_cli_parse(cli, NULL) || !check(cli) || !st_cli_open_symbolizer(cli)) {
        return false;
    }
    for (size_t i = 0; i < cli->operand_count; i++) {
        if (!index_file(cli, cli->operands[i])) {
            st_cli_say("%s", cli->err.message);
            cli->exit_code = ST_EXIT_FAILED;
        }
    }
    return true;
}

const struct st_command st_command_index = {
    .name = "index",
    .summary = "a file's lookup tables, saved for instant lookups",
    .usage = "[FLAGS] FILE...",
    .description =
        "Writes the lookup tables of FILE as an index, which -e accepts in place of FILE. Without "
        "-o it goes to the cache, where later lookups in FILE find it by build id.",
    .examples = "symtrail index ./app -o app" ST_INDEX_SUFFIX,
    .options = options,
    .run = run,
};
