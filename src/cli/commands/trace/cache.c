/* symtrail trace cache */
#include "cli/options/values.h"
#include "cli/shared/trace.h"
#include "tools/trace/models/hierarchy.h"

struct trace_cache_args {
    struct st_analysis_args analysis;
    struct st_hierarchies caches;
};

static bool add_cache(const struct st_option_use *use)
{
    struct trace_cache_args *args = use->args;
    enum st_cache_level level = (enum st_cache_level)use->option->constant;
    return st_hierarchies_add(&args->caches, level, use->value, &use->cli->err) ||
           st_option_fail(use);
}

static const char *const tables[] = {"caches", "misses", NULL};

#define ST_OPTIONS_TYPE struct trace_cache_args

static const struct st_option options[] = {
    {"icache", 0, "CACHE", "a first-level instruction cache", ST_CALL(add_cache),
     .constant = ST_ICACHE, .repeats = true},
    {"dcache", 0, "CACHE", "a first-level data cache", ST_CALL(add_cache), .constant = ST_DCACHE,
     .repeats = true},
    {"l2", 0, "CACHE", "a second-level cache", ST_CALL(add_cache), .constant = ST_L2,
     .repeats = true},
    {"table", 0, "NAME", "write only this table", ST_STRING(analysis.pass.table),
     .choices = tables},
    {ST_GROUP(analysis, st_analysis_options)},
    {0},
};

static bool simulate(struct st_cli *cli, struct trace_cache_args *args)
{
    args->analysis.input.options.wants_accesses = st_hierarchies_want_data(&args->caches);
    return st_analysis_open(cli, &args->analysis) &&
           st_report_caches(&args->caches, &args->analysis.pass, &cli->out, &cli->err) &&
           st_cli_finish(cli);
}

static bool run(struct st_cli *cli)
{
    struct trace_cache_args args = {0};
    bool ok = st_cli_parse(cli, &args) && simulate(cli, &args);
    st_hierarchies_free(&args.caches);
    return ok;
}

const struct st_command st_command_trace_cache = {
    .name = "trace cache",
    .summary = "misses in caches of any geometry, by source line",
    .usage = "[FLAGS] LOG",
    .description =
        "Runs a trace through caches, any number of them in one pass, and attributes the misses to "
        "source lines. Without flags it has 32 KiB each for instructions and data, over 256 KiB."
        "\n\n"
        "A CACHE is SIZE:WAYS:LINE:REPLACEMENT:PREFETCH:WRITES, by default 32k:8:64:lru:none:back. "
        "WAYS may be full; REPLACEMENT is lru, fifo, random or optimal; PREFETCH is none, next or "
        "stride; WRITES is back or through. A field may be a list (1,4) or a doubling range "
        "(1k..64k).",
    .examples = "symtrail trace cache --elf app.elf --dcache 1k..64k:1,4:32:lru,optimal app.trace",
    .options = options,
    .run = run,
};
