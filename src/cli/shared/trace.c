#include "cli/shared/trace.h"

#include <unistd.h>

#include "base/must.h"
#include "base/parallel.h"
#include "target/signals.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/logs/pattern.h"

#define MOST_PROGRAM_FILES 64
#define DEFAULT_TOP 10

static bool note_hart(const struct st_option_use *use)
{
    struct st_trace_input *input = use->args;
    input->options.has_hart = true;
    return true;
}

static bool make_end_exclusive(const struct st_option_use *use)
{
    struct st_trace_input *input = use->args;
    input->options.end_index++;
    return true;
}

static const char *const xlens[] = {"32", "64", NULL};

#define ST_OPTIONS_TYPE struct st_trace_input

const struct st_option st_trace_program_options[] = {
    {"elf", 0, "FILE", "a program that ran, such as the firmware, the kernel or user code",
     ST_LIST(elves, MOST_PROGRAM_FILES), .is_input = true},
    {"symbols", 0, "FILE", "take names from a list such as nm prints",
     ST_LIST(symbol_lists, MOST_PROGRAM_FILES), .is_input = true},
    {"xlen", 0, "N", "the register width (default: what the log or the ELF file says)",
     ST_STRING(xlen), .choices = xlens},
    {"hart", 0, "N", "read only the instructions of this hardware thread",
     ST_NUMBER(options.hart, 0, ST_MAX_HARTS - 1), .take = note_hart},
    {"log-pattern", 0, "TEXT", "the layout of a log's lines, such as 'pc={pc} inst={bits}'",
     ST_STRING(options.pattern)},
    {0},
};

const struct st_option st_trace_input_options[] = {
    {ST_ROWS(st_trace_program_options)},
    {"from", 0, "INDEX", "start at this instruction; the log's first is 0",
     ST_NUMBER(options.first_index, 0, INT64_MAX)},
    {"to", 0, "INDEX", "stop after this instruction", ST_NUMBER(options.end_index, 0, INT64_MAX),
     .take = make_end_exclusive},
    {"log-format", 0, "NAME", "what wrote the log (default: told from its content)",
     ST_NAME(options.format, st_trace_format_name)},
    {ST_COMMON(st_common_options)},
    {0},
};

static void free_program(void *program)
{
    st_trace_program_free(program);
}

static void close_log(void *reader)
{
    st_trace_close(reader);
}

struct st_trace_reader *st_cli_open_log(struct st_cli *cli, const char *path,
                                        const struct st_trace_options *options)
{
    struct st_trace_reader *reader = st_trace_open(path, options, &cli->err);
    st_cli_own(cli, reader, close_log);
    return reader;
}

bool st_trace_input_open_program(struct st_cli *cli, struct st_trace_input *input)
{
    struct st_error why;
    if (input->options.pattern && !st_log_pattern_check(input->options.pattern, &why)) {
        return st_cli_usage(cli, "--log-pattern: %s", why.message);
    }
    st_end_streams_on_hangup();
    if (!st_cli_open_symbolizer(cli)) {
        return false;
    }

    struct st_trace_program *program = st_must(st_trace_program_new(cli->symbolizer));
    st_cli_own(cli, program, free_program);
    ST_VEC_EACH (path, &input->elves) {
        if (!st_trace_program_add_elf(program, *path, &cli->err)) {
            return false;
        }
    }
    ST_VEC_EACH (path, &input->symbol_lists) {
        if (!st_trace_program_add_symbols(program, *path, &cli->err)) {
            return false;
        }
    }

    input->options.xlen = input->xlen ? (unsigned)strtoul(input->xlen, NULL, 10) : 0;
    input->walk.program = input->options.program = program;
    input->walk.warner = input->options.warner = &cli->symbolizer->settings.warner;
    return true;
}

bool st_trace_input_check(struct st_cli *cli, const struct st_trace_input *input)
{
    const struct st_trace_options *options = &input->options;
    if (cli->operand_count != 1) {
        return st_cli_usage(cli, "name one log, or - for standard input");
    }
    if (options->end_index && options->end_index <= options->first_index) {
        return st_cli_usage(cli, "--to is below --from");
    }
    return st_cli_spares(cli, cli->operands[0]);
}

bool st_trace_input_open(struct st_cli *cli, struct st_trace_input *input)
{
    if (!st_trace_input_check(cli, input) || !st_trace_input_open_program(cli, input)) {
        return false;
    }

    input->walk.reader = st_cli_open_log(cli, cli->operands[0], &input->options);
    return input->walk.reader && st_cli_open_output(cli);
}

bool st_cli_refuse_terminal(struct st_cli *cli)
{
    return !isatty(cli->output.fd) ||
           st_cli_usage(cli, "this format is binary; name a file with -o");
}

static bool take_zero_for_all(const struct st_option_use *use)
{
    size_t *top = use->member;
    *top = *top ? *top : SIZE_MAX;
    return true;
}

/* In the order of enum st_analysis_format. */
static const char *const formats[] = {"text", "json", "csv", "svg", NULL};

#undef ST_OPTIONS_TYPE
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
    pass->reader = args->input.walk.reader;
    pass->program = args->input.walk.program;
    pass->warner = args->input.options.warner;
    pass->jobs = cli->common.jobs ? cli->common.jobs : st_processor_count();
    pass->format = (enum st_analysis_format)cli->format;
    pass->top = pass->top ? pass->top : DEFAULT_TOP;
    return true;
}
