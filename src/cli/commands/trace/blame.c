/* symtrail trace blame */
#include <unistd.h>

#include "base/scan.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "io/output.h"
#include "tools/trace/blame/blame.h"

#define VIRT_UART 0x10000000
#define NEMU_UART 0xa00003f8
#define RAM_BASE 0x80000000
#define MOST_SECONDS 86400
#define DETAIL_LINES 40

static const char help[] =
    "usage: symtrail trace blame [FLAGS] TEST.c... -- EMULATOR [ARGUMENT...]\n"
    "\n"
    "Says which layer is at fault: the test, your C library or your emulator. It runs the test\n"
    "under UBSan and ASan, then natively with the system's libc, natively with your library, and\n"
    "on the emulator with your library. The exit status is 3 if it finds a fault.\n"
    "\n"
    "The library may use putch, getch, halt and heap. In the emulator's arguments, {elf} or {bin}\n"
    "stands for the image; without either, the ELF file is appended.\n"
    "\n"
    "  -l, --library PATH  a C file of your library, or a folder of them; may be repeated\n"
    "  -I DIR, -D NAME[=VALUE]\n"
    "                      as for a compiler\n"
    "      --am DIR        use this AbstractMachine's klib and headers, NEMU's UART, and {bin}\n"
    "      --input FILE    what getch and the system's stdin read\n"
    "      --args TEXT     argv[1], or with --am the parameter of main\n"
    "      --march ISA     what the emulator runs (default: rv32im)\n"
    "      --base ADDR     where its RAM starts (default: 0x80000000)\n"
    "      --uart ADDR     where a stored byte is printed (default: 0x10000000)\n"
    "      --cc COMMAND    the native compiler and its flags (default: cc)\n"
    "      --cross-cc COMMAND\n"
    "                      the one for RISC-V (default: riscv64-unknown-elf-gcc or the like)\n"
    "      --reference COMMAND\n"
    "                      an emulator that you trust, to rule out code that is not portable\n"
    "      --timeout SECONDS\n"
    "                      for each run (default: 10)\n"
    "      --keep DIR      leave what was built in DIR, which must be new\n"
    "      --format NAME   text (default) or json\n"
    "  -o, --output FILE   write to FILE, which appears only when it is whole\n"
    "  -h, --help          show this text\n"
    "\n"
    "Example:\n"
    "  symtrail trace blame --am $AM_HOME -I include tests/string.c -- nemu -b\n";

enum {
    FLAG_AM = ST_FLAG_FIRST_FREE,
    FLAG_INPUT,
    FLAG_ARGS,
    FLAG_MARCH,
    FLAG_BASE,
    FLAG_UART,
    FLAG_CC,
    FLAG_CROSS_CC,
    FLAG_REFERENCE,
    FLAG_TIMEOUT,
    FLAG_KEEP,
};

static const struct option long_flags[] = {
    {"library", required_argument, NULL, 'l'},
    {"am", required_argument, NULL, FLAG_AM},
    {"input", required_argument, NULL, FLAG_INPUT},
    {"args", required_argument, NULL, FLAG_ARGS},
    {"march", required_argument, NULL, FLAG_MARCH},
    {"base", required_argument, NULL, FLAG_BASE},
    {"uart", required_argument, NULL, FLAG_UART},
    {"cc", required_argument, NULL, FLAG_CC},
    {"cross-cc", required_argument, NULL, FLAG_CROSS_CC},
    {"reference", required_argument, NULL, FLAG_REFERENCE},
    {"timeout", required_argument, NULL, FLAG_TIMEOUT},
    {"keep", required_argument, NULL, FLAG_KEEP},
    {"format", required_argument, NULL, ST_FLAG_FORMAT},
    {"output", required_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static bool take_address(const char *command, uint64_t *address)
{
    struct st_slice in = st_slice_of(optarg);
    if (st_scan_hex(&in, address) && in.length == 0) {
        return true;
    }
    st_cli_usage(command, "'%s' is no hexadecimal address", optarg);
    return false;
}

static const char **text_of(struct st_blame_options *options, int flag)
{
    switch (flag) {
    case FLAG_AM:
        return &options->am_home;
    case FLAG_INPUT:
        return &options->input;
    case FLAG_ARGS:
        return &options->args;
    case FLAG_MARCH:
        return &options->march;
    case FLAG_CC:
        return &options->cc;
    case FLAG_CROSS_CC:
        return &options->cross_cc;
    case FLAG_REFERENCE:
        return &options->reference;
    default:
        return &options->keep;
    }
}

static bool take_flag(struct st_blame_options *options, const char *command, int flag)
{
    uint64_t seconds = 0;
    if (flag != FLAG_ARGS && st_slice_trim(st_slice_of(optarg)).length == 0) {
        st_cli_usage(command, "a flag's value is empty");
        return false;
    }
    switch (flag) {
    case 'l':
        return st_vec_push(&options->libraries, optarg);
    case 'I':
        return st_vec_push(&options->includes, optarg);
    case 'D':
        return st_vec_push(&options->defines, optarg);
    case FLAG_BASE:
        return take_address(command, &options->base);
    case FLAG_UART:
        return take_address(command, &options->uart);
    case FLAG_TIMEOUT:
        if (!st_cli_number(command, "--timeout", optarg, 1, MOST_SECONDS, &seconds)) {
            return false;
        }
        options->timeout_seconds = (unsigned)seconds;
        return true;
    default:
        *text_of(options, flag) = optarg;
        return true;
    }
}

static bool print(const struct st_blame *blame, bool is_json, const char *path,
                  struct st_error *err)
{
    struct st_output output;
    if (!st_output_open(&output, path, err)) {
        return false;
    }
    struct st_buffer out = {0};
    (is_json ? st_put_blame_json : st_put_blame_text)(&out, blame);
    bool ok = st_buffer_flush(&out, output.fd, err) && st_output_finish(&output, err);
    st_output_discard(&output);
    st_buffer_free(&out);
    return ok;
}

static int judge(const struct st_blame_options *options, bool is_json, const char *output)
{
    struct st_error err;
    struct st_blame blame;
    struct st_buffer details = {0};
    struct st_buffer quoted = {0};
    bool ok = st_blame_run(options, &blame, &details, &err) && print(&blame, is_json, output, &err);
    int status = blame.verdict == ST_NO_FAULT ? ST_EXIT_DONE : ST_EXIT_DIFFERENT;
    if (!ok) {
        status = st_cli_fail(&err);
        st_put_quoted_lines(&quoted, st_buffer_slice(&details), DETAIL_LINES);
        st_buffer_flush(&quoted, STDERR_FILENO, &err);
    }
    st_buffer_free(&quoted);
    st_buffer_free(&details);
    st_blame_free(&blame);
    return status;
}

static int serve(struct st_blame_options *options, struct st_command_line *line)
{
    for (int flag; (flag = st_cli_next_flag(line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line->exit_code;
        }
        if (!take_flag(options, line->command, flag)) {
            return ST_EXIT_USAGE;
        }
    }
    if (optind == line->argc || options->emulator.count == 0) {
        return st_cli_usage(line->command, "name the test's C files, then -- and the emulator");
    }
    options->sources.items = (const char **)line->argv + optind;
    options->sources.count = (size_t)(line->argc - optind);
    if (!options->uart) {
        options->uart = options->am_home ? NEMU_UART : VIRT_UART;
    }

    int format = st_cli_choose_format(line, (const char *[]){"text", "json", NULL});
    bool ok = format >= 0 && (!options->input || st_cli_output_spares(line, options->input));
    ST_VEC_EACH (path, &options->sources) {
        ok = ok && st_cli_output_spares(line, *path);
    }
    ST_VEC_EACH (path, &options->libraries) {
        ok = ok && st_cli_output_spares(line, *path);
    }
    return ok ? judge(options, format == 1, line->common.output) : ST_EXIT_USAGE;
}

static int run_command(int argc, char **argv)
{
    int own = 0;
    while (own < argc && strcmp(argv[own], "--") != 0) {
        own++;
    }
    struct st_blame_options options = {
        .march = "rv32im",
        .base = RAM_BASE,
        .args = "",
        .timeout_seconds = 10,
    };
    if (own < argc) {
        options.emulator.items = (const char **)argv + own + 1;
        options.emulator.count = (size_t)(argc - own - 1);
    }

    struct st_command_line line = {"trace blame", help, ":l:I:D:" ST_COMMON_SHORT_FLAGS,
                                   long_flags,    own,  argv};
    int status = serve(&options, &line);
    st_vec_free(&options.libraries);
    st_vec_free(&options.includes);
    st_vec_free(&options.defines);
    return status;
}

const struct st_command st_command_trace_blame = {
    .name = "blame",
    .summary = "whether a test, your C library or your emulator is at fault",
    .run = run_command,
};
