/* The flags of every `trace` command that reads a log, and opening what they name. */
#pragma once

#include "cli/cli.h"
#include "tools/trace/reader.h"

#define ST_MOST_PROGRAM_FILES 64

/* Zero it first. */
struct st_trace_input {
    /* The flags fill these. Set wants_accesses and wants_writes before opening a log. */
    struct st_trace_options options;
    const char *elves[ST_MOST_PROGRAM_FILES];
    size_t elf_count;
    const char *symbol_lists[ST_MOST_PROGRAM_FILES];
    size_t symbol_list_count;

    /* Set by the functions below. The program is there even if no flag names a file. */
    struct symtrail *symbolizer;
    struct st_trace_program *program;
    struct st_trace_reader *reader;
};

/* A command numbers its own flags from ST_FLAG_FIRST_TRACE_FREE. */
enum {
    ST_FLAG_ELF = ST_FLAG_FIRST_FREE,
    ST_FLAG_SYMBOLS,
    ST_FLAG_XLEN,
    ST_FLAG_LOG_FORMAT,
    ST_FLAG_HART,
    ST_FLAG_FROM,
    ST_FLAG_TO,
    ST_FLAG_FIRST_TRACE_FREE,
};

/* For a command that compares logs, and so takes them whole. They include the common flags. */
#define ST_TRACE_PROGRAM_LONG_FLAGS                                                                \
    {"elf", required_argument, NULL, ST_FLAG_ELF},                                                 \
        {"symbols", required_argument, NULL, ST_FLAG_SYMBOLS},                                     \
        {"xlen", required_argument, NULL, ST_FLAG_XLEN},                                           \
        {"hart", required_argument, NULL, ST_FLAG_HART}, ST_COMMON_LONG_FLAGS
#define ST_TRACE_PROGRAM_HELP                                                                      \
    "      --elf FILE      the program that ran; repeat it for firmware, kernel and user code\n"   \
    "      --symbols FILE  take names from a list such as nm prints\n"                             \
    "      --xlen N        32 or 64 (default: what the log or the ELF says)\n"                     \
    "      --hart N        read only this hart's instructions\n"

/* For all other commands. They include the common flags too; the help texts do not. */
#define ST_TRACE_LONG_FLAGS                                                                        \
    {"log-format", required_argument, NULL, ST_FLAG_LOG_FORMAT},                                   \
        {"from", required_argument, NULL, ST_FLAG_FROM},                                           \
        {"to", required_argument, NULL, ST_FLAG_TO}, ST_TRACE_PROGRAM_LONG_FLAGS
#define ST_TRACE_HELP                                                                              \
    ST_TRACE_PROGRAM_HELP                                                                          \
    "      --from INDEX    start at this instruction; the log's first is 0\n"                      \
    "      --to INDEX      stop after this instruction\n"                                          \
    "      --log-format NAME\n"                                                                    \
    "                      symtrail, nemu, spike, qemu, ibex or riscv-dv (default: by content)\n"

/* st_cli_next_flag, but it handles the flags above too. */
int st_trace_input_next_flag(struct st_trace_input *input, struct st_command_line *line);

/*
 * Opens the program, and the one log that the arguments left over name. Returns ST_EXIT_DONE, or
 * another exit code after a message. Close the input in either case.
 */
int st_trace_input_open(struct st_trace_input *input, const struct st_command_line *line);

/* Opens the program alone and completes `options`, for a command that calls st_trace_open. */
int st_trace_input_open_program(struct st_trace_input *input, const struct st_command_line *line);

void st_trace_input_close(struct st_trace_input *input);
