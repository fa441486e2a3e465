#include "cli/shared/trace_input.h"

#include <strings.h>

#include "base/buffer.h"
#include "target/signals.h"
#include "tools/trace/lib/program/program.h"

static bool add_file(const char *command, const char *flag, const char **files, size_t *count)
{
    if (*count == ST_MOST_PROGRAM_FILES) {
        st_cli_usage(command, "%s is given over %d times", flag, ST_MOST_PROGRAM_FILES);
        return false;
    }
    files[(*count)++] = optarg;
    return true;
}

static bool set_format(const char *command, struct st_trace_options *options)
{
    struct st_buffer known = {0};
    options->format = NULL;
    for (size_t i = 0; st_trace_format_name(i); i++) {
        if (strcasecmp(optarg, st_trace_format_name(i)) == 0) {
            options->format = st_trace_format_name(i);
        }
        st_put_format(&known, "%s%s", i > 0 ? ", " : "", st_trace_format_name(i));
    }
    if (!options->format) {
        const char *list = st_buffer_string(&known);
        st_cli_usage(command, "--log-format takes one of %s, not '%s'", list ? list : "", optarg);
    }
    st_buffer_free(&known);
    return options->format;
}

static bool take_flag(struct st_trace_input *input, const char *command, int flag)
{
    struct st_trace_options *options = &input->options;
    uint64_t number = 0;
    bool ok;
    switch (flag) {
    case ST_FLAG_ELF:
        return add_file(command, "--elf", input->elves, &input->elf_count);
    case ST_FLAG_SYMBOLS:
        return add_file(command, "--symbols", input->symbol_lists, &input->symbol_list_count);
    case ST_FLAG_XLEN:
        if (strcmp(optarg, "32") != 0 && strcmp(optarg, "64") != 0) {
            st_cli_usage(command, "--xlen takes 32 or 64, not '%s'", optarg);
            return false;
        }
        options->xlen = optarg[0] == '3' ? 32 : 64;
        return true;
    case ST_FLAG_LOG_FORMAT:
        return set_format(command, options);
    case ST_FLAG_HART:
        ok = st_cli_number(command, "--hart", optarg, 0, ST_MAX_HARTS - 1, &number);
        options->has_hart = true;
        options->hart = (uint32_t)number;
        return ok;
    case ST_FLAG_FROM:
        return st_cli_number(command, "--from", optarg, 0, INT64_MAX, &options->first_index);
    default:
        ok = st_cli_number(command, "--to", optarg, 0, INT64_MAX, &number);
        options->end_index = number + 1;
        return ok;
    }
}

int st_trace_input_next_flag(struct st_trace_input *input, struct st_command_line *line)
{
    for (;;) {
        int flag = st_cli_next_flag(line);
        if (flag < ST_FLAG_ELF || flag >= ST_FLAG_FIRST_TRACE_FREE) {
            return flag;
        }
        if (!take_flag(input, line->command, flag)) {
            line->exit_code = ST_EXIT_USAGE;
            return ST_FLAGS_EXIT;
        }
    }
}

int st_trace_input_open_program(struct st_trace_input *input, const struct st_command_line *line)
{
    st_end_streams_on_hangup();
    input->symbolizer = st_cli_symbolizer(&line->common);
    if (!input->symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    input->program = st_trace_program_new(input->symbolizer);
    bool ok = input->program || st_fail_memory(&err);
    for (size_t i = 0; ok && i < input->elf_count; i++) {
        if (!st_cli_output_spares(line, input->elves[i])) {
            return ST_EXIT_USAGE;
        }
        ok = st_trace_program_add_elf(input->program, input->elves[i], &err);
    }
    for (size_t i = 0; ok && i < input->symbol_list_count; i++) {
        if (!st_cli_output_spares(line, input->symbol_lists[i])) {
            return ST_EXIT_USAGE;
        }
        ok = st_trace_program_add_symbols(input->program, input->symbol_lists[i], &err);
    }

    input->options.jobs = line->common.jobs;
    input->options.program = input->program;
    input->options.warner = &input->symbolizer->settings.warner;
    return ok ? ST_EXIT_DONE : st_cli_fail(&err);
}

int st_trace_input_open(struct st_trace_input *input, const struct st_command_line *line)
{
    const struct st_trace_options *options = &input->options;
    if (line->argc - optind != 1) {
        return st_cli_usage(line->command, "name one log, or - for standard input");
    }
    if (options->end_index && options->end_index <= options->first_index) {
        return st_cli_usage(line->command, "--to is below --from");
    }
    const char *path = line->argv[optind];
    if (!st_cli_output_spares(line, path)) {
        return ST_EXIT_USAGE;
    }

    int status = st_trace_input_open_program(input, line);
    if (status != ST_EXIT_DONE) {
        return status;
    }
    struct st_error err;
    input->reader = st_trace_open(path, options, &err);
    return input->reader ? ST_EXIT_DONE : st_cli_fail(&err);
}

void st_trace_input_close(struct st_trace_input *input)
{
    st_trace_close(input->reader);
    st_trace_program_free(input->program);
    symtrail_free(input->symbolizer);
    input->reader = NULL;
    input->program = NULL;
    input->symbolizer = NULL;
}
