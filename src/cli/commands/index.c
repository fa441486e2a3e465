/* symtrail index */
#include "symbolize/index.h"

#include "cli/cli.h"
#include "cli/command.h"

static const char help[] =
    "usage: symtrail index [FLAGS] FILE...\n"
    "\n"
    "Writes the lookup tables of FILE as an index, which -e accepts in place of FILE.\n"
    "Without -o it goes to the cache, where later lookups in FILE find it by build id.\n"
    "If -o names a folder, the index goes there as BUILD-ID" ST_INDEX_SUFFIX ".\n"
    "\n" ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail index ./app -o app" ST_INDEX_SUFFIX "\n";

static const struct option long_flags[] = {ST_COMMON_LONG_FLAGS, {0}};
static const char *const formats[] = {"text", NULL};

/* False if the command is over, with line->exit_code set. */
static bool parse(struct st_command_line *line)
{
    if (st_cli_next_flag(line) == ST_FLAGS_EXIT) {
        return false;
    }

    struct stat status;
    const char *output = line->common.output;
    bool has_one_place = output && (stat(output, &status) != 0 || !S_ISDIR(status.st_mode));
    line->exit_code = ST_EXIT_USAGE;
    if (optind == line->argc) {
        st_cli_usage(line->command, "name a file to index");
        return false;
    }
    if (has_one_place && line->argc - optind > 1) {
        st_cli_usage(line->command, "with several files, -o must name a folder");
        return false;
    }
    return st_cli_choose_format(line, formats) >= 0 &&
           st_cli_output_spares(line, line->argv[optind]);
}

static int index_file(const char *path, const char *output, const struct st_settings *settings)
{
    struct st_error err;
    struct st_buffer written = {0};
    int exit_code = ST_EXIT_DONE;
    if (!st_index_save(path, output, settings, &written, &err)) {
        exit_code = st_cli_fail(&err);
    } else if (!output || strcmp(output, st_buffer_string(&written)) != 0) {
        st_put_char(&written, '\n');
        exit_code = written.failed ? ST_EXIT_FAILED : st_cli_print(st_buffer_string(&written));
    }
    st_buffer_free(&written);
    return exit_code;
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "index",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    if (!parse(&line)) {
        return line.exit_code;
    }
    struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    int exit_code = ST_EXIT_DONE;
    for (int i = optind; i < argc; i++) {
        if (index_file(argv[i], line.common.output, &symbolizer->settings) != ST_EXIT_DONE) {
            exit_code = ST_EXIT_FAILED;
        }
    }
    symtrail_free(symbolizer);
    return exit_code;
}

const struct st_command st_command_index = {
    .name = "index",
    .summary = "a file's lookup tables, saved for instant lookups",
    .run = run_command,
};
