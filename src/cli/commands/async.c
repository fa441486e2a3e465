/* symtrail async: its commands are in the folder of that name. */
#include "cli/program.h"

const struct st_command st_command_async = {
    .name = "async",
    .summary = "the logical call tree of async Rust",
    .usage = ST_GROUP_USAGE,
    .examples = "symtrail async tree --pid $(pidof app)",
};
