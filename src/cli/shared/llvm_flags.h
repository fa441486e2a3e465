/* The command line of llvm-symbolizer and llvm-addr2line, whose grammar getopt does not have. */
#pragma once

#include "cli/cli.h"
#include "cli/shared/llvm.h"
#include "tools/compat/llvm/server.h"

struct st_llvm_flags {
    const char *command;
    struct st_llvm_options options;
    struct st_common_flags common;
    bool no_debuginfod;
    bool filters_markup;
    bool no_gsym;
    struct st_folder_flags gsym_dirs;
    const char *package;
    int request_count; /* the other arguments have moved to argv[1] and on */
    int exit_code;
};

/* False if the command is over, with exit_code set. The words must outlive the flags. */
bool st_llvm_flags_parse(struct st_llvm_flags *flags, enum st_llvm_tool tool, int argc,
                         char **argv);
