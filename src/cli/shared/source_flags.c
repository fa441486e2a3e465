#include "cli/shared/source_flags.h"

int st_source_next_flag(struct st_command_line *line, struct st_source_options *options)
{
    for (;;) {
        int flag = st_cli_next_flag(line);
        if (flag == ST_FLAG_NO_SOURCE) {
            options->is_off = true;
        } else if (flag != ST_FLAG_SOURCE_PATH) {
            return flag;
        } else if (!st_cli_split_folders("--source-path", optarg, &options->folders)) {
            st_cli_say("out of memory");
            line->exit_code = ST_EXIT_FAILED;
            return ST_FLAGS_EXIT;
        }
    }
}
