/* symtrail trace mem */
#include "cli/options/values.h"
#include "cli/shared/trace.h"
#include "tools/trace/models/accesses.h"

enum access_kind {
    ONLY_LOADS,
    ONLY_STORES,
    ONLY_DEVICES,
    ACCESS_KINDS,
};
static const char *const kinds[] = {"loads", "stores", "devices", NULL};
static const char *const tables[] = {"totals", "lines", "variables", "strides", "reuse", NULL};

struct trace_mem_args {
    struct st_analysis_args analysis;
    struct st_access_filter filter;
    struct st_option_list symbols;
    enum access_kind last_kind;
    bool is_named[ACCESS_KINDS]; /* by --only */
    bool wants_summary;
    uint32_t line_size;
};

static bool add_range(const struct st_option_use *use)
{
    return st_filter_add_range(use->member, use->value, &use->cli->err) || st_option_fail(use);
}

static bool add_kind(const struct st_option_use *use)
{
    struct trace_mem_args *args = use->args;
    args->is_named[args->last_kind] = true;
    args->filter.omits[ST_LOAD] = args->is_named[ONLY_STORES] && !args->is_named[ONLY_LOADS];
    args->filter.omits[ST_STORE] = args->is_named[ONLY_LOADS] && !args->is_named[ONLY_STORES];
    args->filter.only_devices = args->is_named[ONLY_DEVICES];
    return true;
}

static bool check_line_size(const struct st_option_use *use)
{
    struct trace_mem_args *args = use->args;
    args->wants_summary = true;
    return (args->line_size & (args->line_size - 1)) == 0 ||
           st_cli_usage(use->cli, "--line-size takes a power of two, not %s", use->value);
}

#define ST_OPTIONS_TYPE struct trace_mem_args

static const struct st_option options[] = {
    {"range", 0, "RANGE", "only accesses that touch FIRST-LAST or FIRST+SIZE",
     ST_CALL_ON(filter, add_range), .repeats = true},
    {"symbol", 0, "NAME", "only accesses to this variable, or by this function",
     ST_LIST(symbols, 0)},
    {"only", 0, "KIND", "only accesses of this kind", ST_CHOICE(last_kind, kinds), .take = add_kind,
     .repeats = true},
    {"summary", 0, NULL, "sum up hot cache lines and variables, strides and reuse distances",
     ST_SWITCH(wants_summary)},
    {"line-size", 0, "N", "bytes in a cache line of the summary (default: 64)",
     ST_NUMBER(line_size, 1, 2 * ST_MIB), .take = check_line_size},
    {"table", 0, "NAME", "write only this table of the summary", ST_STRING(analysis.pass.table),
     .choices = tables},
    {ST_GROUP(analysis, st_analysis_options)},
    {0},
};

static bool report(struct st_cli *cli, struct trace_mem_args *args)
{
    struct st_analysis *pass = &args->analysis.pass;
    ST_VEC_EACH (name, &args->symbols) {
        if (!st_filter_add_symbol(&args->filter, pass->program, *name, &cli->err)) {
            return false;
        }
    }
    if (args->wants_summary || pass->table || pass->format == ST_ANALYSIS_SVG) {
        return st_report_locality(pass, &args->filter, args->line_size, &cli->out, &cli->err);
    }
    return st_list_accesses(pass, &args->filter, cli->output.fd, &cli->err);
}

static bool run(struct st_cli *cli)
{
    struct trace_mem_args args = {.analysis.input.options.wants_accesses = true, .line_size = 64};
    bool ok = st_cli_parse(cli, &args) && st_analysis_open(cli, &args.analysis) &&
              report(cli, &args) && st_cli_finish(cli);
    st_filter_free(&args.filter);
    return ok;
}

const struct st_command st_command_trace_mem = {
    .name = "trace mem",
    .summary = "loads and stores by variable, and their locality (mtrace)",
    .usage = "[FLAGS] LOG",
    .description = "Lists a trace's loads and stores with their variables and source lines, or "
                   "sums up their locality.",
    .examples = "symtrail trace mem --elf app.elf --symbol counter --only stores app.trace",
    .options = options,
    .run = run,
};
