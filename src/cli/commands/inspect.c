/* symtrail inspect */
#include "cli/shared/common.h"
#include "tools/inspect/print.h"

static const struct st_option options[] = {
    {"format", 0, "NAME", "json is one object a line", ST_FORMAT(st_text_or_json)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    if (!st_cli_parse(cli, NULL)) {
        return false;
    }
    if (cli->operand_count == 0) {
        return st_cli_usage(cli, "name a file");
    }
    if (!st_cli_spares(cli, cli->operands[0]) || !st_cli_open_symbolizer(cli)) {
        return false;
    }

    bool is_json = st_cli_is_json(cli);
    ST_CLEANUP(st_inspection_close) struct st_inspection inspection;
    if (!st_inspection_open(&inspection, cli->symbolizer, cli->operands[0], &cli->err)) {
        return false;
    }
    if (cli->operand_count == 1) {
        st_inspection_scan(&inspection);
        (is_json ? st_put_inspection_json : st_put_inspection_text)(&cli->out, &inspection);
    }
    for (size_t i = 1; i < cli->operand_count; i++) {
        st_put_named_symbols(&cli->out, &inspection, cli->operands[i], is_json);
    }
    return st_cli_finish(cli);
}

const struct st_command st_command_inspect = {
    .name = "inspect",
    .summary = "what debug data a file has, and how to get what it lacks",
    .usage = "[FLAGS] FILE [NAME...]",
    .description =
        "Says which debug data was found for FILE, where it was looked for, and what to install or "
        "rebuild to get what is missing. With names of symbols, it gives their addresses instead.",
    .examples = "symtrail inspect /usr/bin/ls\n"
                "symtrail inspect ./app main 'geo::Shape::area'",
    .options = options,
    .run = run,
};
