/* llvm-symbolizer and llvm-addr2line: one program with two sets of defaults. */
#pragma once

enum st_llvm_tool {
    ST_LLVM_SYMBOLIZER,
    ST_LLVM_ADDR2LINE,
};

/* Returns an enum st_exit. */
int st_cli_run_llvm(enum st_llvm_tool tool, int argc, char **argv);
