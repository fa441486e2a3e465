/* symtrail trace diff */
#include "arch/riscv/registers.h"
#include "base/scan.h"
#include "cli/options/values.h"
#include "cli/shared/trace.h"
#include "tools/trace/diff/compare.h"
#include "tools/trace/ring.h"

struct trace_diff_args {
    struct st_trace_input input;
    struct st_diff_options options;
    const char *start;
    const char *stop;
    const char *ignored;
};

/* In the order of enum st_trace_field. */
static const char *const field_names[] = {
    "bits",          "registers",     "vector-registers", "csrs",        "privilege", "accesses",
    "stored-values", "loaded-values", "trap-causes",      "trap-values", "verdicts",  NULL,
};

static bool ignore_field(const struct st_option_use *use)
{
    struct trace_diff_args *args = use->args;
    for (unsigned i = 0; field_names[i]; i++) {
        args->options.ignored_fields |= strcmp(field_names[i], use->value) == 0 ? 1U << i : 0;
    }
    return true;
}

static bool add_device(const struct st_option_use *use)
{
    struct st_diff_options *options = use->member;
    struct st_slice in = st_slice_of(use->value);
    uint64_t start;
    uint64_t end;
    bool is_valid = st_scan_hex(&in, &start) && (*in.text == '+' || *in.text == '-') &&
                    st_parse_hex(in.text + 1, &end);
    uint64_t size = !is_valid ? 0 : *in.text == '+' ? end : end > start ? end - start : 0;
    if (size == 0 || size - 1 > UINT64_MAX - start) {
        return st_option_refuse(use, "START-END or START+SIZE");
    }
    if (options->device_count == ST_DIFF_MOST_DEVICES) {
        return st_cli_usage(use->cli, "--device may be given %d times", ST_DIFF_MOST_DEVICES);
    }
    options->devices[options->device_count++] = (struct st_device_range){start, start + size - 1};
    return true;
}

static bool add_csr(const struct st_option_use *use)
{
    struct trace_diff_args *args = use->args;
    uint64_t number = (uint64_t)st_rv_find_csr(st_slice_of(use->value));
    if (number >= ST_CSR_COUNT && (!st_parse_hex(use->value, &number) || number >= ST_CSR_COUNT)) {
        return st_cli_usage(use->cli, "'%s' is no CSR", use->value);
    }
    args->options.skips_csr[number] = true;
    return true;
}

#define ST_OPTIONS_TYPE struct trace_diff_args

static const struct st_option flags[] = {
    {ST_GROUP(input, st_trace_program_options)},
    {"device", 0, "RANGE", "skip accesses to START-END or START+SIZE, in hex",
     ST_CALL_ON(options, add_device), .repeats = true},
    {"skip-csr", 0, "CSR", "skip this CSR, by name or hex number, as the counters are skipped",
     ST_CALL(add_csr), .repeats = true},
    {"start", 0, "PLACE", "begin where each log first reaches this symbol or hex address",
     ST_STRING(start)},
    {"stop", 0, "PLACE", "end where the run first reaches this symbol or hex address",
     ST_STRING(stop)},
    {"ignore", 0, "FIELD", "do not compare this", ST_STRING(ignored), .choices = field_names,
     .take = ignore_field, .repeats = true},
    {"isa", 0, "STRING",
     "with one log: the DUT's extensions, such as rv32imac (default: those that it runs)",
     ST_STRING(options.isa)},
    {"allow-short", 0, NULL, "the DUT's log may end before the reference's",
     ST_SWITCH(options.allows_short)},
    {"last", 0, "N", "show N instructions up to the difference (default: 16)",
     ST_NUMBER(options.ring_size, 0, ST_MAX_RING)},
    {"format", 0, "NAME", "", ST_FORMAT(st_text_or_json)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool check_logs(struct st_cli *cli, const struct trace_diff_args *args)
{
    char *const *paths = cli->operands;
    if (cli->operand_count == 1) {
        return st_cli_spares(cli, paths[ST_DUT]);
    }
    if (cli->operand_count != 2) {
        return st_cli_usage(cli, "name the DUT's log, and perhaps then the reference's");
    }
    if (args->options.isa) {
        return st_cli_usage(cli, "--isa is for the model, so name only the DUT's log");
    }
    if (strcmp(paths[ST_DUT], "-") == 0 && strcmp(paths[ST_REF], "-") == 0) {
        return st_cli_usage(cli, "only one log can come from standard input");
    }
    return st_cli_spares(cli, paths[ST_DUT]) && st_cli_spares(cli, paths[ST_REF]);
}

static bool find_place(struct st_cli *cli, const struct st_trace_program *program, const char *name,
                       bool *is_given, uint64_t *pc)
{
    const struct st_trace_symbol *symbol = name ? st_trace_symbol_named(program, name) : NULL;
    *is_given = name;
    *pc = symbol ? symbol->start : 0;
    return !name || symbol || st_parse_hex(name, pc) ||
           st_cli_usage(cli, "'%s' is neither a symbol nor an address", name);
}

/* A trace file names its own ELF files, so this comes after the logs are open. */
static bool find_places(struct st_cli *cli, struct trace_diff_args *args)
{
    struct st_diff_options *options = &args->options;
    const struct st_trace_symbol *tohost = st_trace_symbol_named(options->program, "tohost");
    options->tohost = tohost ? tohost->start : 0;
    return find_place(cli, options->program, args->start, &options->has_start,
                      &options->start_pc) &&
           find_place(cli, options->program, args->stop, &options->has_stop, &options->stop_pc);
}

static bool compare(struct st_cli *cli, struct trace_diff_args *args)
{
    bool is_json = st_cli_is_json(cli);
    args->options.program = args->input.walk.program;
    args->options.ring_size = is_json ? 0 : args->options.ring_size;
    args->input.options.has_hart = true; /* harts interleave differently from run to run */

    struct st_trace_options of_dut = args->input.options;
    of_dut.may_misfetch = true;

    /* The reference comes first, as its instructions tell more reliably which build ran. */
    struct st_trace_reader *logs[2] = {NULL, NULL};
    for (size_t side = (size_t)cli->operand_count; side-- > 0;) {
        logs[side] = st_cli_open_log(cli, cli->operands[side],
                                     side == ST_DUT ? &of_dut : &args->input.options);
        if (!logs[side]) {
            return false;
        }
    }

    ST_CLEANUP(st_diff_result_free) struct st_diff_result result = {0};
    if (!find_places(cli, args) ||
        !(logs[ST_REF] ? st_diff_logs(logs, &args->options, &result, &cli->err)
                       : st_check_log(logs[ST_DUT], &args->options, &result, &cli->err))) {
        return false;
    }

    (is_json ? st_put_diff_json : st_put_diff_text)(&cli->out, &result, args->input.walk.program);
    cli->exit_code = result.difference.kind == ST_SAME ? ST_EXIT_DONE : ST_EXIT_DIFFERENT;
    return st_cli_finish(cli);
}

static bool run(struct st_cli *cli)
{
    struct trace_diff_args args = {
        .input.options = {.wants_accesses = true,
                          .wants_writes = true,
                          .wants_timings = true,
                          .wants_all_state = true},
        .options.ring_size = 16,
    };
    return st_cli_parse(cli, &args) && check_logs(cli, &args) &&
           st_trace_input_open_program(cli, &args.input) && compare(cli, &args);
}

const struct st_command st_command_trace_diff = {
    .name = "trace diff",
    .summary = "the first wrong instruction in a log, by a model or a second log",
    .usage = "[FLAGS] DUT_LOG [REF_LOG]",
    .description =
        "Finds the first instruction where the log of a design under test (DUT) differs from a "
        "reference. It compares pc, instruction bits, register and CSR writes, privilege, accesses "
        "and traps, as far as the logs have them. The verdict also names what was not compared.\n\n"
        "With one log, the reference is symtrail's own RISC-V model. It follows the log's "
        "interrupts and device values, and learns memory from the log if there is no ELF file. "
        "Two logs may be in any two formats.\n\n"
        "The exit status is 3 if they differ, or if the DUT's log ends first.",
    .examples = "symtrail trace diff --elf app.elf core.log\n"
                "symtrail trace diff --elf app.elf --device 0x10000000+0x100 core.log spike.log",
    .options = flags,
    .run = run,
};
