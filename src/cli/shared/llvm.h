/* llvm-symbolizer and llvm-addr2line: one program with two sets of defaults. */
#pragma once

#include "cli/command.h"
#include "tools/compat/llvm/server.h"

struct st_llvm_args {
    struct st_llvm_options options;
    bool demangles;
    bool no_debuginfod;
    bool filters_markup;
    bool no_gsym;
    struct st_option_list gsym_dirs;
    const char *package;
};

extern const struct st_option st_llvm_flags[];

/* `args` holds the tool's defaults. */
bool st_cli_run_llvm(struct st_cli *cli, struct st_llvm_args *args);
