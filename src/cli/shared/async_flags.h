/* The flags that choose what is traced. */
#pragma once

#include "cli/cli.h"
#include "tools/async/tracing/whitelist.h"

/* A command numbers its own flags from ST_FLAG_FIRST_WHITELIST_FREE. */
enum {
    ST_FLAG_CRATE = ST_FLAG_FIRST_FREE,
    ST_FLAG_HELPERS,
    ST_FLAG_WHITELIST,
    ST_FLAG_FIRST_WHITELIST_FREE,
};

#define ST_WHITELIST_LONG_FLAGS                                                                    \
    {"crate", required_argument, NULL, ST_FLAG_CRATE},                                             \
        {"helpers", required_argument, NULL, ST_FLAG_HELPERS},                                     \
    {                                                                                              \
        "whitelist", required_argument, NULL, ST_FLAG_WHITELIST                                    \
    }
#define ST_WHITELIST_HELP                                                                          \
    "      --crate NAME    put this crate's futures on the whitelist (default: your own crates)\n" \
    "      --helpers NAME  put this crate's sync functions on it too\n"                            \
    "      --whitelist FILE\n"                                                                     \
    "                      put on it what FILE lists, as `async list --format whitelist` writes\n"

/* st_cli_next_flag, but it handles the flags above too. Each may be repeated. */
int st_whitelist_next_flag(struct st_command_line *line, struct st_whitelist *whitelist);
