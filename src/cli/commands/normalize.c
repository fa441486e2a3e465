/* symtrail normalize */
#include "cli/shared/common.h"
#include "cli/shared/requests.h"
#include "tools/symbolize/server.h"

#define ST_OPTIONS_TYPE struct st_symbolize_request

static const struct st_option options[] = {
    {"pid", 'p', "PID", "a running process", ST_NUMBER(pid, 1, INT32_MAX)},
    {"format", 0, "NAME", "json is one object a line", ST_FORMAT(st_text_or_json)},
    {ST_COMMON(st_output_options)},
    {ST_COMMON(st_symbolizer_options), .is_hidden = true},
    {0},
};

static bool run(struct st_cli *cli)
{
    ST_CLEANUP(st_symbolize_close) struct st_symbolize_server server = {.output = &cli->output};
    if (!st_cli_parse(cli, &server.request)) {
        return false;
    }
    if (server.request.pid == 0) {
        return st_cli_usage(cli, "name a process with --pid");
    }

    server.request.is_json = st_cli_is_json(cli);
    struct st_request_handler handler = {&server, st_symbolize_take, st_symbolize_normalize,
                                         &server.addresses};
    return st_cli_open_symbolizer(cli) && st_symbolize_open(&server, cli->symbolizer, &cli->err) &&
           st_serve_to_output(cli, &handler);
}

const struct st_command st_command_normalize = {
    .name = "normalize",
    .summary = "a process's addresses to build ids and file offsets",
    .usage = "--pid PID [FLAGS] [ADDRESS...]",
    .description =
        "Turns a process's hexadecimal addresses into build ids and file offsets, without reading "
        "debug data. `symtrail symbolize --normalized` resolves the output later, on any machine. "
        "With no addresses, or with -, it reads them from standard input.",
    .examples = "symtrail normalize --pid 4242 0x55d0c0de1262 | ssh builder symtrail symbolize "
                "--normalized",
    .options = options,
    .run = run,
};
