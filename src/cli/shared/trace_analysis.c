#include "cli/shared/trace_analysis.h"

#include "base/parallel.h"

#define DEFAULT_TOP 10

static bool take_zero_for_all(const struct st_option_use *use)
{
    size_t *top = use->member;
    *top = *top ? *top : SIZE_MAX;
    return true;
}

/* In the order of enum st_analysis_format. */
static const char *const formats[] = {"text", "json", "csv", "svg", NULL};

#define ST_OPTIONS_TYPE struct st_analysis_args

const struct st_option st_analysis_options[] = {
    {"top", 0, "N", "rank at most N rows (default: 10; 0 for all)",
     ST_NUMBER(pass.top, 0, UINT32_MAX), .take = take_zero_for_all},
    {"format", 0, "NAME", "svg is a plot", ST_FORMAT(formats)},
    {ST_GROUP(input, st_trace_input_options)},
    {0},
};

bool st_analysis_open(struct st_cli *cli, struct st_analysis_args *args)
{
    if (!st_trace_input_open(cli, &args->input)) {
        return false;
    }

    struct st_analysis *pass = &args->pass;
    pass->reader = args->input.reader;
    pass->program = args->input.program;
    pass->warner = args->input.options.warner;
    pass->jobs = cli->common.jobs ? cli->common.jobs : st_processor_count();
    pass->format = (enum st_analysis_format)cli->format;
    pass->top = pass->top ? pass->top : DEFAULT_TOP;
    return true;
}
