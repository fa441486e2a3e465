/* symtrail trace blame */
#include "tools/trace/blame/blame.h"

#include <unistd.h>

#include "base/scan.h"
#include "cli/options/values.h"
#include "cli/shared/common.h"

#define VIRT_UART 0x10000000
#define NEMU_UART 0xa00003f8
#define RAM_BASE 0x80000000
#define MOST_SECONDS 86400
#define DETAIL_LINES 40

struct trace_blame_args {
    struct st_blame_options options;
    struct st_option_list libraries;
    struct st_option_list includes;
    struct st_option_list defines;
};

static bool refuse_blank(const struct st_option_use *use)
{
    return st_slice_trim(st_slice_of(use->value)).length > 0 ||
           st_cli_usage(use->cli, "a flag's value is empty");
}

static bool take_address(const struct st_option_use *use)
{
    return refuse_blank(use) &&
           (st_parse_hex(use->value, use->member) ||
            st_cli_usage(use->cli, "'%s' is no hexadecimal address", use->value));
}

#define ST_OPTIONS_TYPE struct trace_blame_args

static const struct st_option flags[] = {
    {"library", 'l', "PATH", "a C file of your library, or a folder of them", ST_LIST(libraries, 0),
     .take = refuse_blank, .is_input = true},
    {NULL, 'I', "DIR", "a folder of headers, as for a compiler", ST_LIST(includes, 0),
     .take = refuse_blank},
    {NULL, 'D', "NAME[=VALUE]", "a macro, as for a compiler", ST_LIST(defines, 0),
     .take = refuse_blank},
    {"am", 0, "DIR", "use this AbstractMachine's klib and headers, NEMU's UART, and {bin}",
     ST_STRING(options.am_home), .take = refuse_blank},
    {"input", 0, "FILE", "what getch and the system's stdin read", ST_STRING(options.input),
     .take = refuse_blank, .is_input = true},
    {"args", 0, "TEXT", "argv[1], or with --am the parameter of main", ST_STRING(options.args)},
    {"march", 0, "ISA", "what the emulator runs (default: rv32im)", ST_STRING(options.march),
     .take = refuse_blank},
    {"base", 0, "ADDR", "where its RAM starts (default: 0x80000000)",
     ST_CALL_ON(options.base, take_address)},
    {"uart", 0, "ADDR", "where a stored byte is printed (default: 0x10000000)",
     ST_CALL_ON(options.uart, take_address)},
    {"cc", 0, "COMMAND", "the native compiler and its flags (default: cc)", ST_STRING(options.cc),
     .take = refuse_blank},
    {"cross-cc", 0, "COMMAND", "the one for RISC-V (default: riscv64-unknown-elf-gcc or the like)",
     ST_STRING(options.cross_cc), .take = refuse_blank},
    {"reference", 0, "COMMAND", "an emulator that you trust, to rule out code that is not portable",
     ST_STRING(options.reference), .take = refuse_blank},
    {"timeout", 0, "SECONDS", "the time limit of each run (default: 10)",
     ST_NUMBER(options.timeout_seconds, 1, MOST_SECONDS)},
    {"keep", 0, "DIR", "leave what was built in DIR, which must be new", ST_STRING(options.keep),
     .take = refuse_blank},
    {"format", 0, "NAME", "", ST_FORMAT(st_text_or_json)},
    {ST_COMMON(st_output_options)},
    {0},
};

static st_words words_of(const void *items, size_t count)
{
    return (st_words){.items = (const char **)items, .count = count};
}

static bool report(struct st_cli *cli, const struct st_blame_options *options)
{
    struct st_blame blame;
    struct st_buffer details = {0};
    bool ok = st_blame_run(options, &blame, &details, &cli->err);
    if (ok) {
        (st_cli_is_json(cli) ? st_put_blame_json : st_put_blame_text)(&cli->out, &blame);
        cli->exit_code = blame.verdict == ST_NO_FAULT ? ST_EXIT_DONE : ST_EXIT_DIFFERENT;
    } else {
        st_cli_fail(cli);
        st_put_quoted_lines(&cli->out, st_buffer_slice(&details), DETAIL_LINES);
        st_buffer_flush(&cli->out, STDERR_FILENO, &cli->err);
    }
    st_buffer_free(&details);
    st_blame_free(&blame);
    return ok && st_cli_finish(cli);
}

static bool run(struct st_cli *cli)
{
    struct trace_blame_args args = {
        .options = {.march = "rv32im", .base = RAM_BASE, .args = "", .timeout_seconds = 10},
    };
    struct st_blame_options *options = &args.options;

    /* The words after "--" are the emulator's. */
    for (int i = 0; i < cli->argc; i++) {
        if (strcmp(cli->argv[i], "--") == 0) {
            options->emulator = words_of(cli->argv + i + 1, (size_t)(cli->argc - i - 1));
            cli->argc = i;
        }
    }
    if (!st_cli_parse(cli, &args)) {
        return false;
    }
    if (cli->operand_count == 0 || options->emulator.count == 0) {
        return st_cli_usage(cli, "name the test's C files, then -- and the emulator");
    }

    options->sources = words_of(cli->operands, cli->operand_count);
    options->libraries = words_of(args.libraries.items, args.libraries.count);
    options->includes = words_of(args.includes.items, args.includes.count);
    options->defines = words_of(args.defines.items, args.defines.count);
    if (!options->uart) {
        options->uart = options->am_home ? NEMU_UART : VIRT_UART;
    }
    return st_cli_spares_all(cli, options->sources.items, options->sources.count) &&
           report(cli, options);
}

const struct st_command st_command_trace_blame = {
    .name = "trace blame",
    .summary = "whether a test, your C library or your emulator is at fault",
    .usage = "[FLAGS] TEST.c... -- EMULATOR [ARGUMENT...]",
    .description =
        "Says which layer is at fault: the test, your C library or your emulator. It runs the test "
        "under UBSan and ASan, then natively with the system's libc, natively with your library, "
        "and on the emulator with your library. The exit status is 3 if it finds a fault.\n\n"
        "The library may use putch, getch, halt and heap. In the emulator's arguments, {elf} or "
        "{bin} stands for the built program; without either, the ELF file is appended.",
    .examples = "symtrail trace blame --am $AM_HOME -I include tests/string.c -- nemu -b",
    .options = flags,
    .run = run,
};
