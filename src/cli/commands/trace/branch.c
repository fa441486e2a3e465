/* symtrail trace branch */
#include "cli/command.h"
#include "cli/shared/trace_analysis.h"
#include "tools/trace/models/branches.h"

static const char help[] =
    "usage: symtrail trace branch [FLAGS] LOG\n"
    "\n"
    "Runs a trace through branch predictors, any number of them in one pass, and shows the worst\n"
    "branches with their patterns. Without flags: one predictor of each kind.\n"
    "\n"
    "      --predictor NAME[:FIELD...]\n"
    "                      static:backward|taken|not-taken    bimodal:COUNTERS\n"
    "                      local:HISTORIES:LENGTH             gshare:COUNTERS:LENGTH\n"
    "                      tage:ENTRIES:TABLES   btb:ENTRIES:WAYS   ras:ENTRIES\n"
    "                      A field may be a list (4,8) or a doubling range (16..4k).\n"
    "      --table NAME    write only this table: predictors or branches\n" ST_ANALYSIS_HELP "\n"
    "Example:\n"
    "  symtrail trace branch --predictor bimodal:16..4k --predictor gshare:16..4k:4,8 app.trace\n";

static const struct option long_flags[] = {
    {"predictor", required_argument, NULL, ST_FLAG_FIRST_ANALYSIS_FREE},
    ST_ANALYSIS_LONG_FLAGS,
    {0},
};

static bool run_study(void *all, struct st_analysis *study, int fd, struct st_buffer *out,
                      struct st_error *err)
{
    (void)fd;
    if (!st_branches_run(all, study, err)) {
        return false;
    }
    st_branches_report(all, study, out);
    return true;
}

static int serve(struct st_analysis_command *command, struct st_branches *all)
{
    for (int flag; (flag = st_analysis_next_flag(command)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return command->line.exit_code;
        }
        struct st_error err;
        if (!st_branches_add(all, optarg, &err)) {
            return st_cli_usage(command->line.command, "--predictor %s: %s", optarg, err.message);
        }
    }
    return st_analysis_serve(command, run_study, all);
}

static int run_command(int argc, char **argv)
{
    static const char *const tables[] = {"predictors", "branches", NULL};
    struct st_analysis_command command = {
        .line = {"trace branch", help, ":" ST_COMMON_SHORT_FLAGS, long_flags, argc, argv},
        .tables = tables,
    };
    struct st_branches all = {0};
    int exit_code = serve(&command, &all);
    st_branches_free(&all);
    return exit_code;
}

const struct st_command st_command_trace_branch = {
    .name = "branch",
    .summary = "misses of branch predictors, and each branch's pattern",
    .run = run_command,
};
