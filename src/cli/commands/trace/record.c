/* symtrail trace record */
#include "tools/trace/record/record.h"

#include "cli/cli.h"
#include "cli/command.h"

#define COMMAND "trace record"
#define MOST_HARTS 512 /* on QEMU's virt machine */

static const char help[] =
    "usage: symtrail trace record [FLAGS] -o LOG ELF [ARGUMENTS...]\n"
    "\n"
    "Runs an RV32 or RV64 program under QEMU, and records each instruction and memory access\n"
    "until it ends or you press Ctrl-C.\n"
    "\n"
    "  -o, --output LOG    the trace file\n"
    "      --limit N       stop after N instructions\n"
    "      --user          run it as a Linux program\n"
    "      --bare          run it on a machine with no operating system (the default for a\n"
    "                      static program that starts at 0x80000000 or above)\n"
    "      --harts N       give that machine N harts (default: 1)\n"
    "      --qemu PROGRAM  the QEMU to run (default: the one on PATH that suits ELF)\n"
    "  -Q, --qemu-arg WORD pass WORD to QEMU; repeat it for each word\n"
    "  -h, --help          show this text\n"
    "\n"
    "Example:\n"
    "  symtrail trace record -o run.trace -Q -m -Q 1G kernel.elf\n";

enum {
    FLAG_LIMIT = ST_FLAG_FIRST_FREE,
    FLAG_USER,
    FLAG_BARE,
    FLAG_HARTS,
    FLAG_QEMU,
};

static const struct option long_flags[] = {
    {"help", no_argument, NULL, 'h'},
    {"output", required_argument, NULL, 'o'},
    {"limit", required_argument, NULL, FLAG_LIMIT},
    {"user", no_argument, NULL, FLAG_USER},
    {"bare", no_argument, NULL, FLAG_BARE},
    {"harts", required_argument, NULL, FLAG_HARTS},
    {"qemu", required_argument, NULL, FLAG_QEMU},
    {"qemu-arg", required_argument, NULL, 'Q'},
    {0},
};

static bool take_flag(int flag, struct st_record_options *options)
{
    uint64_t harts = 0;
    switch (flag) {
    case FLAG_LIMIT:
        return st_cli_number(COMMAND, "--limit", optarg, 1, INT64_MAX, &options->limit);
    case FLAG_HARTS:
        st_cli_number(COMMAND, "--harts", optarg, 1, MOST_HARTS, &harts);
        options->harts = (unsigned)harts;
        return harts >= 1 && harts <= MOST_HARTS;
    case FLAG_QEMU:
        options->qemu = optarg;
        return true;
    default:
        options->mode = flag == FLAG_USER ? ST_RECORD_USER : ST_RECORD_BARE;
        return true;
    }
}

/* False if the command is over, with line->exit_code set. */
static bool parse(struct st_command_line *line, struct st_record_options *options,
                  const char **qemu_arguments)
{
    for (int flag; (flag = st_cli_next_flag(line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return false;
        }
        if (flag == 'Q') {
            *qemu_arguments++ = optarg;
        } else if (!take_flag(flag, options)) {
            line->exit_code = ST_EXIT_USAGE;
            return false;
        }
    }

    line->exit_code = ST_EXIT_USAGE;
    options->output_path = line->common.output;
    options->command = (const char *const *)line->argv + optind;
    if (optind == line->argc) {
        st_cli_usage(COMMAND, "name the ELF file to run");
        return false;
    }
    if (!options->output_path || strcmp(options->output_path, "-") == 0) {
        st_cli_usage(COMMAND, "name the trace file with -o, before the ELF file");
        return false;
    }
    bool is_spared = true;
    for (const char *const *word = options->command; is_spared && *word; word++) {
        is_spared = st_cli_output_spares(line, *word);
    }
    return is_spared;
}

static int record(const struct st_record_options *options)
{
    struct st_error err;
    struct st_recording recording;
    if (!st_record(options, &recording, &err)) {
        return st_cli_fail(&err);
    }

    struct st_buffer count = {0};
    st_put_counted(&count, recording.count, "instruction");
    st_cli_say("%s: %s; %s %s in %s", options->command[0], recording.verdict,
               st_buffer_string(&count) ?: "its instructions", recording.count == 1 ? "is" : "are",
               options->output_path);
    st_buffer_free(&count);
    return ST_EXIT_DONE;
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = COMMAND,
        .help = help,
        .short_flags = "+:Q:" ST_COMMON_SHORT_FLAGS, /* the rest is the program's */
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    const char **qemu_arguments = (const char **)calloc((size_t)argc, sizeof *qemu_arguments);
    if (!qemu_arguments) {
        st_cli_say("out of memory");
        return ST_EXIT_FAILED;
    }

    struct st_record_options options = {
        .qemu_arguments = qemu_arguments,
        .warner = &(struct st_warner){st_cli_say_warning, NULL},
    };
    int exit_code = parse(&line, &options, qemu_arguments) ? record(&options) : line.exit_code;
    free((void *)qemu_arguments);
    return exit_code;
}

const struct st_command st_command_trace_record = {
    .name = "record",
    .summary = "run a program under QEMU, and write its trace",
    .run = run_command,
};
