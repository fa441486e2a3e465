#include "cli/shared/call_walk.h"

#include <unistd.h>

int st_cli_run_walk(struct st_trace_input *input, const struct st_command_line *line,
                    bool is_binary, st_walk_writer *write, const void *options)
{
    struct st_error err;
    struct st_output output;
    int status = st_trace_input_open(input, line);
    if (status == ST_EXIT_DONE && !st_output_open(&output, line->common.output, &err)) {
        status = st_cli_fail(&err);
    } else if (status == ST_EXIT_DONE) {
        struct st_call_walk walk = {input->reader, input->program, input->options.warner};
        if (is_binary && isatty(output.fd)) {
            status = st_cli_usage(line->command, "this format is binary; name a file with -o");
        } else if (!write(&walk, options, &output, &err) || !st_output_finish(&output, &err)) {
            status = st_cli_fail(&err);
        }
        st_output_discard(&output);
    }
    st_trace_input_close(input);
    return status;
}
