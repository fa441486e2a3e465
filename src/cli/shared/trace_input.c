#include "cli/shared/trace_input.h"

#include <unistd.h>

#include "base/must.h"
#include "target/signals.h"
#include "tools/trace/lib/program/program.h"

#define MOST_PROGRAM_FILES 64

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

bool st_trace_input_open_program(struct st_cli *cli, struct st_trace_input *input)
{
    st_end_streams_on_hangup();
    if (!st_cli_open_symbolizer(cli)) {
        return false;
    }

    input->program = st_must(st_trace_program_new(cli->symbolizer));
    ST_VEC_EACH (path, &input->elves) {
        if (!st_trace_program_add_elf(input->program, *path, &cli->err)) {
            return false;
        }
    }
    ST_VEC_EACH (path, &input->symbol_lists) {
        if (!st_trace_program_add_symbols(input->program, *path, &cli->err)) {
            return false;
        }
    }

    input->options.xlen = input->xlen ? (unsigned)strtoul(input->xlen, NULL, 10) : 0;
    input->options.jobs = cli->common.jobs;
    input->options.program = input->program;
    input->options.warner = &cli->symbolizer->settings.warner;
    return true;
}

bool st_trace_input_open(struct st_cli *cli, struct st_trace_input *input)
{
    const struct st_trace_options *options = &input->options;
    if (cli->operand_count != 1) {
        return st_cli_usage(cli, "name one log, or - for standard input");
    }
    if (options->end_index && options->end_index <= options->first_index) {
        return st_cli_usage(cli, "--to is below --from");
    }
    if (!st_cli_spares(cli, cli->operands[0]) || !st_trace_input_open_program(cli, input)) {
        return false;
    }

    input->reader = st_trace_open(cli->operands[0], options, &cli->err);
    input->walk = (struct st_call_walk){input->reader, input->program, options->warner};
    return input->reader && st_cli_open_output(cli);
}

void st_trace_input_close(struct st_trace_input *input)
{
    st_trace_close(input->reader);
    st_trace_program_free(input->program);
}

bool st_cli_refuse_terminal(struct st_cli *cli)
{
    return !isatty(cli->output.fd) ||
           st_cli_usage(cli, "this format is binary; name a file with -o");
}
