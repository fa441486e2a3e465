/* symtrail trace diff */
#include "arch/riscv/registers.h"
#include "base/scan.h"
#include "cli/command.h"
#include "cli/shared/trace_input.h"
#include "io/output.h"
#include "tools/trace/diff/print.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/ring.h"

#define MOST_DEVICES 256

static const char help[] =
    "usage: symtrail trace diff [FLAGS] DUT_LOG REF_LOG\n"
    "\n"
    "Finds the first instruction where two logs differ. They may be in any two formats. It aligns\n"
    "their starts, and compares what both have: pc, bits, register and CSR writes, privilege,\n"
    "accesses and traps. The verdict also names what was not compared.\n"
    "The exit status is 3 if they differ, or if the DUT's log ends first.\n"
    "\n" ST_TRACE_PROGRAM_HELP
    "      --device RANGE  skip accesses to START-END or START+SIZE, in hex; may be repeated\n"
    "      --skip-csr CSR  skip this CSR as the counters are; a name or a hex number; may be "
    "repeated\n"
    "      --start PLACE   begin where each log first reaches this symbol or hex address\n"
    "      --allow-short   the DUT's log may end before the reference's\n"
    "      --last N        show N instructions up to the difference (default: 16)\n"
    "      --format NAME   text (default) or json\n" ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail trace diff --elf app.elf --device 0x10000000+0x100 core.log spike.log\n";

enum {
    FLAG_DEVICE = ST_FLAG_FIRST_TRACE_FREE,
    FLAG_SKIP_CSR,
    FLAG_START,
    FLAG_ALLOW_SHORT,
    FLAG_LAST,
};

static const struct option long_flags[] = {
    {"device", required_argument, NULL, FLAG_DEVICE},
    {"skip-csr", required_argument, NULL, FLAG_SKIP_CSR},
    {"start", required_argument, NULL, FLAG_START},
    {"allow-short", no_argument, NULL, FLAG_ALLOW_SHORT},
    {"last", required_argument, NULL, FLAG_LAST},
    ST_TRACE_PROGRAM_LONG_FLAGS,
    {0},
};

struct job {
    struct st_command_line line;
    struct st_trace_input input;
    struct st_diff_options options;
    struct st_device_range devices[MOST_DEVICES];
    bool skips_csr[ST_CSR_COUNT];
    const char *start;
    bool is_json;
};

static bool parse_hex(const char *text, uint64_t *value)
{
    struct st_slice in = st_slice_of(text);
    return st_scan_hex(&in, value) && in.length == 0;
}

static bool add_device(struct job *job, const char *text)
{
    struct st_slice in = st_slice_of(text);
    uint64_t start;
    uint64_t end;
    bool is_valid = st_scan_hex(&in, &start) && (*in.text == '+' || *in.text == '-') &&
                    parse_hex(in.text + 1, &end);
    uint64_t size = !is_valid ? 0 : *in.text == '+' ? end : end > start ? end - start : 0;
    if (size == 0 || size - 1 > UINT64_MAX - start) {
        st_cli_usage(job->line.command, "--device takes START-END or START+SIZE, not '%s'", text);
        return false;
    }
    if (job->options.device_count == MOST_DEVICES) {
        st_cli_usage(job->line.command, "--device may be given %d times", MOST_DEVICES);
        return false;
    }
    job->devices[job->options.device_count++] = (struct st_device_range){start, start + size - 1};
    return true;
}

static bool add_csr(struct job *job, const char *text)
{
    uint64_t number = (uint64_t)st_rv_find_csr(st_slice_of(text));
    if (number >= ST_CSR_COUNT && (!parse_hex(text, &number) || number >= ST_CSR_COUNT)) {
        st_cli_usage(job->line.command, "'%s' is no CSR", text);
        return false;
    }
    job->skips_csr[number] = true;
    return true;
}

static bool take_flag(struct job *job, int flag)
{
    uint64_t count = 0;
    switch (flag) {
    case FLAG_DEVICE:
        return add_device(job, optarg);
    case FLAG_SKIP_CSR:
        return add_csr(job, optarg);
    case FLAG_START:
        job->start = optarg;
        return true;
    case FLAG_ALLOW_SHORT:
        job->options.allows_short = true;
        return true;
    default:
        if (!st_cli_number(job->line.command, "--last", optarg, 0, ST_MAX_RING, &count)) {
            return false;
        }
        job->options.ring_size = count;
        return true;
    }
}

static bool find_start(struct job *job)
{
    const struct st_trace_symbol *symbol = st_trace_symbol_named(job->input.program, job->start);
    job->options.has_start = true;
    job->options.start_pc = symbol ? symbol->start : 0;
    return symbol || parse_hex(job->start, &job->options.start_pc);
}

static bool print(const struct job *job, const struct st_diff_result *result, struct st_error *err)
{
    struct st_output output;
    if (!st_output_open(&output, job->line.common.output, err)) {
        return false;
    }
    struct st_buffer out = {0};
    (job->is_json ? st_put_diff_json : st_put_diff_text)(&out, result, job->input.program);
    bool ok = st_buffer_flush(&out, output.fd, err) && st_output_finish(&output, err);
    st_output_discard(&output);
    st_buffer_free(&out);
    return ok;
}

static int compare(struct job *job, char *const *paths)
{
    if (job->start && !find_start(job)) {
        return st_cli_usage(job->line.command, "'%s' is neither a symbol nor an address",
                            job->start);
    }
    job->options.program = job->input.program;
    job->options.ring_size = job->is_json ? 0 : job->options.ring_size;
    job->input.options.has_hart = true; /* harts take turns differently from run to run */

    struct st_error err;
    struct st_diff_result result = {0};
    struct st_trace_options of_dut = job->input.options;
    of_dut.may_misfetch = true;

    /* The reference comes first, as it is the better witness of which build ran. */
    struct st_trace_reader *ref = st_trace_open(paths[ST_REF], &job->input.options, &err);
    struct st_trace_reader *dut = ref ? st_trace_open(paths[ST_DUT], &of_dut, &err) : NULL;
    bool ok = dut &&
              st_diff_logs((struct st_trace_reader *[]){dut, ref}, &job->options, &result, &err) &&
              print(job, &result, &err);
    st_trace_close(dut);
    st_trace_close(ref);
    st_diff_result_free(&result);
    if (!ok) {
        return st_cli_fail(&err);
    }
    return result.difference.kind == ST_SAME ? ST_EXIT_DONE : ST_EXIT_DIFFERENT;
}

static int run_command(int argc, char **argv)
{
    struct job job = {
        .line = {"trace diff", help, ":" ST_COMMON_SHORT_FLAGS, long_flags, argc, argv},
        .input.options = {.wants_accesses = true, .wants_writes = true, .wants_all_state = true},
        .options = {.devices = job.devices, .skips_csr = job.skips_csr, .ring_size = 16},
    };
    for (int flag; (flag = st_trace_input_next_flag(&job.input, &job.line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return job.line.exit_code;
        }
        if (!take_flag(&job, flag)) {
            return ST_EXIT_USAGE;
        }
    }

    char *const *paths = argv + optind;
    if (argc - optind != 2) {
        return st_cli_usage(job.line.command, "name two logs: the DUT's, then the reference's");
    }
    if (strcmp(paths[ST_DUT], "-") == 0 && strcmp(paths[ST_REF], "-") == 0) {
        return st_cli_usage(job.line.command, "only one log can come from standard input");
    }
    int format = st_cli_choose_format(&job.line, (const char *[]){"text", "json", NULL});
    if (format < 0 || !st_cli_output_spares(&job.line, paths[ST_DUT]) ||
        !st_cli_output_spares(&job.line, paths[ST_REF])) {
        return ST_EXIT_USAGE;
    }
    job.is_json = format == 1;

    int status = st_trace_input_open_program(&job.input, &job.line);
    status = status == ST_EXIT_DONE ? compare(&job, paths) : status;
    st_trace_input_close(&job.input);
    return status;
}

const struct st_command st_command_trace_diff = {
    .name = "diff",
    .summary = "the first instruction where two logs differ",
    .run = run_command,
};
