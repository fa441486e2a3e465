/* symtrail inspect */
#include "cli/cli.h"
#include "cli/command.h"
#include "io/output.h"
#include "tools/inspect/print.h"

static const char help[] =
    "usage: symtrail inspect [FLAGS] FILE [NAME...]\n"
    "\n"
    "Says which debug data was found for FILE, where it was looked for, and what to install or\n"
    "rebuild to get what is missing. With names of symbols, it gives their addresses instead.\n"
    "\n"
    "      --format NAME   text (default), or json: one object a line\n" ST_COMMON_HELP "\n"
    "Examples:\n"
    "  symtrail inspect /usr/bin/ls\n"
    "  symtrail inspect ./app main 'geo::Shape::area'\n";

static const struct option long_flags[] = {ST_COMMON_LONG_FLAGS, {0}};
static const char *const formats[] = {"text", "json", NULL};

static bool report(struct st_buffer *out, struct st_inspection *inspection, char *const *names,
                   bool as_json, struct st_error *err)
{
    if (!*names) {
        if (!st_inspection_scan(inspection, err)) {
            return false;
        }
        (as_json ? st_put_inspection_json : st_put_inspection_text)(out, inspection);
    }
    for (; *names; names++) {
        st_put_named_symbols(out, inspection, *names, as_json);
    }
    return !out->failed || st_fail_memory(err);
}

static bool write_out(struct st_buffer *text, const char *path, struct st_error *err)
{
    struct st_output output;
    if (!st_output_open(&output, path, err)) {
        return false;
    }
    bool ok = (st_buffer_flush(text, output.fd, err) || st_fail_in(err, "%s", output.name)) &&
              st_output_finish(&output, err);
    st_output_discard(&output);
    return ok;
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "inspect",
        .help = help,
        .short_flags = ":" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    if (st_cli_next_flag(&line) == ST_FLAGS_EXIT) {
        return line.exit_code;
    }
    if (optind == argc) {
        return st_cli_usage(line.command, "name a file");
    }
    int format = st_cli_choose_format(&line, formats);
    if (format < 0 || !st_cli_output_spares(&line, argv[optind])) {
        return ST_EXIT_USAGE;
    }
    struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    struct st_inspection inspection;
    struct st_buffer text = {0};
    bool ok = st_inspection_open(&inspection, symbolizer, argv[optind], &err) &&
              report(&text, &inspection, argv + optind + 1, format > 0, &err) &&
              write_out(&text, line.common.output, &err);
    st_buffer_free(&text);
    st_inspection_close(&inspection);
    symtrail_free(symbolizer);
    return ok ? ST_EXIT_DONE : st_cli_fail(&err);
}

const struct st_command st_command_inspect = {
    .name = "inspect",
    .summary = "what debug data a file has, and how to get what it lacks",
    .run = run_command,
};
