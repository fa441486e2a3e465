/* symtrail llvm-symbolizer */
#include "cli/shared/llvm.h"

static bool run(struct st_cli *cli)
{
    struct st_llvm_args args = {
        .options.style = {.layout = ST_LLVM_LAYOUT_LLVM,
                          .names = ST_LLVM_NAMES_LINKAGE,
                          .inlines = true},
        .demangles = true,
    };
    return st_cli_run_llvm(cli, &args);
}

const struct st_command st_command_llvm_symbolizer = {
    .name = "llvm-symbolizer",
    .summary = "symbolize, as llvm-symbolizer takes and prints it",
    .usage = "[FLAGS] [REQUEST...]",
    .description =
        "Takes llvm-symbolizer's flags and speaks its protocol. With no requests it reads them "
        "from standard input, one a line: [CODE|DATA|FRAME] [FILE] ADDRESS or SYMBOL[+OFFSET]. "
        "Numbers are decimal unless they begin with 0x. By default it prints the LLVM style, and "
        "has -f, -i and -C on.\n\n"
        "@FILE takes more arguments from FILE. A link named llvm-symbolizer runs this command.",
    .examples = "symtrail llvm-symbolizer -e ./app 0x1262 'DATA 0x4020'",
    .options = st_llvm_flags,
    .grammar = ST_GRAMMAR_LLVM,
    .run = run,
    .link_name = "llvm-symbolizer",
    .flags_variable = "LLVM_SYMBOLIZER_OPTS",
    .takes_response_files = true,
    .has_no_usage_status = true,
};
