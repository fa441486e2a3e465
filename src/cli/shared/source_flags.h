/* The flags that say which source text a crash report shows. */
#pragma once

#include "cli/cli.h"
#include "tools/crash/output/source_lines.h"

/* A command numbers its own flags from ST_FLAG_FIRST_SOURCE_FREE. */
enum {
    ST_FLAG_SOURCE_PATH = ST_FLAG_FIRST_FREE,
    ST_FLAG_NO_SOURCE,
    ST_FLAG_FIRST_SOURCE_FREE,
};

#define ST_SOURCE_LONG_FLAGS                                                                       \
    {"source-path", required_argument, NULL, ST_FLAG_SOURCE_PATH},                                 \
    {                                                                                              \
        "no-source", no_argument, NULL, ST_FLAG_NO_SOURCE                                          \
    }
#define ST_SOURCE_HELP                                                                             \
    "      --source-path DIRS\n"                                                                   \
    "                      look for source files under DIRS (a,b or a:b)\n"                        \
    "      --no-source     show no lines of source text\n"

/* st_cli_next_flag, but it handles the flags above too. The caller frees options->folders. */
int st_source_next_flag(struct st_command_line *line, struct st_source_options *options);
