/* symtrail llvm-addr2line */
#include "cli/shared/llvm.h"

static bool run(struct st_cli *cli)
{
    struct st_llvm_args args = {
        .options.style = {.layout = ST_LLVM_LAYOUT_GNU, .names = ST_LLVM_NAMES_NONE},
        .options.is_hex = true,
    };
    return st_cli_run_llvm(cli, &args);
}

const struct st_command st_command_llvm_addr2line = {
    .name = "llvm-addr2line",
    .summary = "symbolize, as llvm-addr2line takes and prints it",
    .usage = "[FLAGS] [REQUEST...]",
    .description =
        "This is `symtrail llvm-symbolizer` with other defaults: it reads hexadecimal numbers, "
        "prints the GNU style, and has -f, -i and -C off.\n\n"
        "@FILE takes more arguments from FILE. A link named llvm-addr2line runs this command.",
    .examples = "symtrail llvm-addr2line -e ./app -Cfi 1262",
    .options = st_llvm_flags,
    .grammar = ST_GRAMMAR_LLVM,
    .run = run,
    .link_name = "llvm-addr2line",
    .flags_variable = "LLVM_ADDR2LINE_OPTS",
    .takes_response_files = true,
    .has_no_usage_status = true,
};
