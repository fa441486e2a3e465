/* symtrail trace branch */
#include "cli/options/values.h"
#include "cli/shared/trace.h"
#include "tools/trace/models/branches.h"

struct trace_branch_args {
    struct st_analysis_args analysis;
    struct st_branches branches;
};

static bool add_predictor(const struct st_option_use *use)
{
    return st_branches_add(use->member, use->value, &use->cli->err) || st_option_fail(use);
}

static const char *const tables[] = {"predictors", "branches", NULL};

#define ST_OPTIONS_TYPE struct trace_branch_args

static const struct st_option options[] = {
    {"predictor", 0, "NAME[:FIELD...]",
     "one of static:backward|taken|not-taken, bimodal:COUNTERS, local:HISTORIES:LENGTH, "
     "gshare:COUNTERS:LENGTH, tage:ENTRIES:TABLES, btb:ENTRIES:WAYS and ras:ENTRIES, where a field "
     "may be a list (4,8) or a doubling range (16..4k)",
     ST_CALL_ON(branches, add_predictor), .repeats = true},
    {"table", 0, "NAME", "write only this table", ST_STRING(analysis.pass.table),
     .choices = tables},
    {ST_GROUP(analysis, st_analysis_options)},
    {0},
};

static bool run(struct st_cli *cli)
{
    struct trace_branch_args args = {0};
    bool ok = st_cli_parse(cli, &args) && st_analysis_open(cli, &args.analysis) &&
              st_report_branches(&args.branches, &args.analysis.pass, &cli->out, &cli->err);
    st_branches_free(&args.branches);
    return ok && st_cli_finish(cli);
}

const struct st_command st_command_trace_branch = {
    .name = "trace branch",
    .summary = "misses of branch predictors, and each branch's pattern",
    .usage = "[FLAGS] LOG",
    .description =
        "Runs a trace through branch predictors, any number of them in one pass, and shows the "
        "worst branches with their patterns. Without flags it runs one predictor of each kind.",
    .examples =
        "symtrail trace branch --predictor bimodal:16..4k --predictor gshare:16..4k:4,8 app.trace",
    .options = options,
    .run = run,
};
