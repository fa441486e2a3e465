/* symtrail normalize */
#include "tools/symbolize/normalize.h"

#include "cli/shared/common.h"
#include "cli/shared/requests.h"
#include "symbolize/process.h"

struct normalize_args {
    pid_t pid;
};

#define ST_OPTIONS_TYPE struct normalize_args

static const struct st_option options[] = {
    {"pid", 'p', "PID", "a running process", ST_NUMBER(pid, 1, INT32_MAX)},
    {"format", 0, "NAME", "json is one object a line", ST_FORMAT(st_text_or_json)},
    {ST_COMMON(st_output_options)},
    {ST_COMMON(st_symbolizer_options), .is_hidden = true},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct normalize_args args = {0};
    if (!st_cli_parse(cli, &args)) {
        return false;
    }
    if (args.pid == 0) {
        return st_cli_usage(cli, "name a process with --pid");
    }
    if (!st_cli_open_symbolizer(cli)) {
        return false;
    }

    struct st_normalizer normalizer = {
        .process = st_process_source_open(cli->symbolizer, args.pid, &cli->err),
        .is_json = st_cli_is_json(cli),
        .output = &cli->output,
    };
    struct st_request_handler handler = {&normalizer, st_normalizer_take, st_normalizer_answer,
                                         &normalizer.addresses};
    bool ok = normalizer.process && st_serve_to_output(cli, &handler);
    st_vec_free(&normalizer.addresses);
    symtrail_close(normalizer.process);
    return ok;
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
