#include "cli/shared/trace_analysis.h"

#include "base/parallel.h"
#include "io/output.h"

#define USUAL_TOP 10

int st_analysis_next_flag(struct st_analysis_command *command)
{
    struct st_command_line *line = &command->line;
    for (;;) {
        int flag = st_trace_input_next_flag(&command->input, line);
        uint64_t top = 0;
        bool ok = true;
        if (flag == ST_FLAG_TABLE) {
            command->study.table = optarg;
            ok = st_cli_choose(line->command, "--table", optarg, command->tables) >= 0;
        } else if (flag == ST_FLAG_TOP) {
            ok = st_cli_number(line->command, "--top", optarg, 0, UINT32_MAX, &top);
            command->study.top = top ? top : SIZE_MAX;
        } else {
            return flag;
        }
        if (!ok) {
            line->exit_code = ST_EXIT_USAGE;
            return ST_FLAGS_EXIT;
        }
    }
}

static bool write_study(struct st_analysis_command *command, st_analysis_runner *run, void *context,
                        struct st_error *err)
{
    struct st_output output;
    if (!st_output_open(&output, command->line.common.output, err)) {
        return false;
    }
    struct st_buffer out = {0};
    bool ok = run(context, &command->study, output.fd, &out, err) &&
              st_buffer_flush(&out, output.fd, err) && st_output_finish(&output, err);
    st_buffer_free(&out);
    st_output_discard(&output);
    return ok;
}

int st_analysis_serve(struct st_analysis_command *command, st_analysis_runner *run, void *context)
{
    static const char *const formats[] = {"text", "json", "csv", "svg", NULL};
    int format = st_cli_choose_format(&command->line, formats);
    if (format < 0) {
        return ST_EXIT_USAGE;
    }

    int exit_code = st_trace_input_open(&command->input, &command->line);
    if (exit_code == ST_EXIT_DONE) {
        struct st_analysis *study = &command->study;
        unsigned jobs = command->line.common.jobs;
        study->reader = command->input.reader;
        study->program = command->input.program;
        study->warner = command->input.options.warner;
        study->jobs = jobs ? jobs : st_processor_count();
        study->format = (enum st_analysis_format)format;
        study->top = study->top ? study->top : USUAL_TOP;

        struct st_error err;
        exit_code = write_study(command, run, context, &err) ? ST_EXIT_DONE : st_cli_fail(&err);
    }
    st_trace_input_close(&command->input);
    return exit_code;
}
