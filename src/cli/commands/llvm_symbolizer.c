/* symtrail llvm-symbolizer */
#include "cli/command.h"
#include "cli/shared/llvm.h"

static int run_command(int argc, char **argv)
{
    return st_cli_run_llvm(ST_LLVM_SYMBOLIZER, argc, argv);
}

const struct st_command st_command_llvm_symbolizer = {
    .name = "llvm-symbolizer",
    .summary = "symbolize, as llvm-symbolizer takes and prints it",
    .run = run_command,
    .link_name = "llvm-symbolizer",
};
