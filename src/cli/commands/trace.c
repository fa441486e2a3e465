/* symtrail trace: its commands are in the folder of that name. */
#include "cli/program.h"

const struct st_command st_command_trace = {
    .name = "trace",
    .summary = "record, read and compare RISC-V instruction traces",
    .usage = ST_GROUP_USAGE,
    .examples = "symtrail trace calls --elf app.elf nemu-log.txt",
};
