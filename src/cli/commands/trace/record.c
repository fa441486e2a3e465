/* symtrail trace record */
#include "tools/trace/record/record.h"

#include "base/must.h"
#include "cli/shared/common.h"

#define MOST_HARTS 512 /* on QEMU's virt machine */

struct trace_record_args {
    struct st_record_options options;
    struct st_option_list qemu_arguments;
};

#define ST_OPTIONS_TYPE struct trace_record_args

static const struct st_option flags[] = {
    {"output", 'o', "LOG", "the trace file", ST_OUTPUT},
    {"limit", 0, "N", "stop after N instructions", ST_NUMBER(options.limit, 1, INT64_MAX)},
    {"user", 0, NULL, "run it as a Linux program", ST_SET(options.mode, ST_RECORD_USER)},
    {"bare", 0, NULL,
     "run it on a machine with no operating system (the default for a static program that starts "
     "at 0x80000000 or above)",
     ST_SET(options.mode, ST_RECORD_BARE)},
    {"harts", 0, "N", "give that machine N hardware threads (default: 1)",
     ST_NUMBER(options.harts, 1, MOST_HARTS)},
    {"qemu", 0, "PROGRAM", "the QEMU to run (default: the one on PATH that suits ELF)",
     ST_STRING(options.qemu)},
    {"qemu-arg", 'Q', "WORD", "pass one word to QEMU", ST_LIST(qemu_arguments, 0)},
    {0},
};

static bool run(struct st_cli *cli)
{
    static const char *const no_words[] = {NULL};
    struct trace_record_args args = {.options.warner = &(struct st_warner){st_cli_say_warning}};
    if (!st_cli_parse(cli, &args)) {
        return false;
    }

    struct st_record_options *options = &args.options;
    options->output_path = cli->common.output;
    options->command = (const char *const *)cli->operands;
    options->qemu_arguments = args.qemu_arguments.count ? args.qemu_arguments.items : no_words;
    if (cli->operand_count == 0) {
        return st_cli_usage(cli, "name the ELF file to run");
    }
    if (!options->output_path || strcmp(options->output_path, "-") == 0) {
        return st_cli_usage(cli, "name the trace file with -o, before the ELF file");
    }

    struct st_recording recording;
    if (!st_cli_spares_all(cli, options->command, cli->operand_count) ||
        !st_record(options, &recording, &cli->err)) {
        return false;
    }
    st_put_counted(&cli->out, recording.count, "instruction");
    st_cli_say("%s: %s; %s %s in %s", options->command[0], recording.verdict,
               st_must(st_buffer_string(&cli->out)), recording.count == 1 ? "is" : "are",
               options->output_path);
    return true;
}

const struct st_command st_command_trace_record = {
    .name = "trace record",
    .summary = "run a program under QEMU, and write its trace",
    .usage = "[FLAGS] -o LOG ELF [ARGUMENTS...]",
    .description = "Runs an RV32 or RV64 program under QEMU, and records each instruction and "
                   "memory access until it ends or you press Ctrl-C.",
    .examples = "symtrail trace record -o run.trace -Q -m -Q 1G kernel.elf",
    .options = flags,
    .grammar = ST_GRAMMAR_WRAPPER,
    .run = run,
};
