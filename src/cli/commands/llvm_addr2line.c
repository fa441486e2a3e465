/* symtrail llvm-addr2line */
#include "cli/command.h"
#include "cli/shared/llvm.h"

static int run_command(int argc, char **argv)
{
    return st_cli_run_llvm(ST_LLVM_ADDR2LINE, argc, argv);
}

const struct st_command st_command_llvm_addr2line = {
    .name = "llvm-addr2line",
    .summary = "symbolize, as llvm-addr2line takes and prints it",
    .run = run_command,
    .link_name = "llvm-addr2line",
};
