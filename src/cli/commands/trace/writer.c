/* symtrail trace writer */
#include "arch/riscv/registers.h"
#include "base/scan.h"
#include "cli/options/values.h"
#include "cli/shared/trace.h"
#include "tools/trace/replay/last_write.h"

struct trace_writer_args {
    struct st_trace_input input;
    const char *reg;
    const char *address;
    uint32_t size;
};

#define ST_OPTIONS_TYPE struct trace_writer_args

static const struct st_option options[] = {
    {"register", 'r', "NAME", "an integer or floating-point register, such as a0 or x10",
     ST_STRING(reg)},
    {"address", 'a', "PLACE", "a hex address, a variable, or VARIABLE+0xOFFSET",
     ST_STRING(address)},
    {"size", 0, "N", "the bytes at that place (default: all of a variable, or else 1)",
     ST_NUMBER(size, 1, UINT32_MAX)},
    {"format", 0, "NAME", "", ST_FORMAT(st_text_or_json)},
    {ST_GROUP(input, st_trace_input_options)},
    {0},
};

/* A trace file names its ELF files in its first chunks, so it is opened for their symbols. */
static bool find_span(struct st_cli *cli, const struct trace_writer_args *args,
                      struct st_replay_span *span)
{
    struct st_trace_options quiet = args->input.options;
    quiet.warner = &(struct st_warner){0};
    struct st_trace_reader *reader = st_trace_open(cli->operands[0], &quiet, &cli->err);
    if (!reader) {
        return false;
    }
    st_trace_close(reader);

    const char *plus = strrchr(args->address, '+');
    char *name = st_cli_keep(cli, strdup(args->address));
    if (plus) {
        name[plus - args->address] = '\0';
    }
    const struct st_trace_symbol *symbol = st_trace_symbol_named(args->input.walk.program, name);
    uint64_t offset = 0;
    span->address = symbol ? symbol->start : 0;
    if ((!symbol && !st_parse_hex(name, &span->address)) ||
        (plus && (strncasecmp(plus + 1, "0x", 2) != 0 || !st_parse_hex(plus + 1, &offset)))) {
        return st_cli_usage(cli, "'%s' is not an address, a variable or VARIABLE+0xOFFSET",
                            args->address);
    }

    span->address += offset;
    span->size = args->size
                     ?: symbol && symbol->is_sized && !plus ? symbol->end - symbol->start
                                                            : 1;
    return true;
}

static bool run(struct st_cli *cli)
{
    struct trace_writer_args args = {0};
    if (!st_cli_parse(cli, &args) || !st_trace_input_check(cli, &args.input)) {
        return false;
    }
    if (!args.reg == !args.address || (args.reg && args.size)) {
        return st_cli_usage(cli, "give either --register, or --address and perhaps --size");
    }

    struct st_write_question question = {
        .reg = args.reg ? st_rv_find_register(st_slice_of(args.reg)) : -1,
        .is_json = st_cli_is_json(cli),
    };
    if (args.reg && question.reg <= 0) {
        return st_cli_usage(cli, "'%s' is no register that can be written", args.reg);
    }
    if (!st_replay_needs_file(cli->operands[0], "this command", &cli->err) ||
        !st_trace_input_open_program(cli, &args.input) ||
        (args.address && !find_span(cli, &args, &question.span))) {
        return false;
    }

    struct st_replay_source source = {cli->operands[0], args.input.options};
    return st_put_last_write(&cli->out, &source, &question, &cli->err) && st_cli_finish(cli);
}

const struct st_command st_command_trace_writer = {
    .name = "trace writer",
    .summary = "the last instruction that wrote a register or an address",
    .usage = "--register NAME [FLAGS] LOG\n--address PLACE [FLAGS] LOG",
    .description =
        "Finds the last instruction that wrote a register or some memory, up to the "
        "trace's end or --to. Prints it with the value and the call stack. Addresses and "
        "values that the log lacks are recomputed by the RISC-V model.",
    .examples = "symtrail trace writer --address counter --elf app.elf nemu-log.txt\n"
                "symtrail trace writer --register a5 --to 81234 run.trace",
    .options = options,
    .run = run,
};
