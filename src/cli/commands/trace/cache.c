/* symtrail trace cache */
#include "cli/command.h"
#include "cli/shared/trace_analysis.h"
#include "tools/trace/models/hierarchy.h"

static const char help[] =
    "usage: symtrail trace cache [FLAGS] LOG\n"
    "\n"
    "Runs a trace through caches, any number of them in one pass, and blames the misses on source\n"
    "lines. Without flags: 32 KiB each for instructions and data, over 256 KiB.\n"
    "\n"
    "      --icache CACHE, --dcache CACHE, --l2 CACHE\n"
    "                      SIZE:WAYS:LINE:REPLACEMENT:PREFETCH:WRITES, by default\n"
    "                      32k:8:64:lru:none:back. WAYS may be full; REPLACEMENT is lru, fifo,\n"
    "                      random or optimal; PREFETCH none, next or stride; WRITES back or\n"
    "                      through. A field may be a list (1,4) or a doubling range (1k..64k).\n"
    "      --table NAME    write only this table: caches or misses\n" ST_ANALYSIS_HELP "\n"
    "Example:\n"
    "  symtrail trace cache --elf app.elf --dcache 1k..64k:1,4:32:lru,optimal app.trace\n";

/* In the order of enum st_cache_level. */
static const struct option long_flags[] = {
    {"icache", required_argument, NULL, ST_FLAG_FIRST_ANALYSIS_FREE + ST_ICACHE},
    {"dcache", required_argument, NULL, ST_FLAG_FIRST_ANALYSIS_FREE + ST_DCACHE},
    {"l2", required_argument, NULL, ST_FLAG_FIRST_ANALYSIS_FREE + ST_L2},
    ST_ANALYSIS_LONG_FLAGS,
    {0},
};

static bool run_study(void *all, struct st_analysis *study, int fd, struct st_buffer *out,
                      struct st_error *err)
{
    (void)fd;
    if (!st_hierarchies_run(all, study, err)) {
        return false;
    }
    st_hierarchies_report(all, study, out);
    return true;
}

static int serve(struct st_analysis_command *command, struct st_hierarchies *all)
{
    for (int flag; (flag = st_analysis_next_flag(command)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return command->line.exit_code;
        }
        enum st_cache_level level = (enum st_cache_level)(flag - ST_FLAG_FIRST_ANALYSIS_FREE);
        struct st_error err;
        if (!st_hierarchies_add(all, level, optarg, &err)) {
            return st_cli_usage(command->line.command, "--%s %s: %s", long_flags[level].name,
                                optarg, err.message);
        }
    }
    command->input.options.wants_accesses = st_hierarchies_want_data(all);
    return st_analysis_serve(command, run_study, all);
}

static int run_command(int argc, char **argv)
{
    static const char *const tables[] = {"caches", "misses", NULL};
    struct st_analysis_command command = {
        .line = {"trace cache", help, ":" ST_COMMON_SHORT_FLAGS, long_flags, argc, argv},
        .tables = tables,
    };
    struct st_hierarchies all = {0};
    int exit_code = serve(&command, &all);
    st_hierarchies_free(&all);
    return exit_code;
}

const struct st_command st_command_trace_cache = {
    .name = "cache",
    .summary = "misses in caches of any geometry, by source line",
    .run = run_command,
};
