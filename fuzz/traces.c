/* Targets for what `trace` and `async` read. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/path.h"
#include "base/scan.h"
#include "target.h"
#include "tools/async/tracing/whitelist.h"
#include "tools/trace/blame/capture.h"
#include "tools/trace/lib/program/program.h"

/* A few bytes of a trace file may stand for any number of instructions. */
void fuzz_trace(const struct fuzz_input *input)
{
    static const char *const commands[FUZZ_CHOICES][2] = {
        {"show", "--format=json"},       {"show", "--last=4"},
        {"calls", "--format=text"},      {"calls", "--elf=riscv"},
        {"profile", "--format=text"},    {"mem", "--summary"},
        {"mem", "--elf=riscv"},          {"cache", "--dcache=1k"},
        {"branch", "--predictor=ras"},   {"export", "--format=perfetto"},
        {"export", "--format=champsim"}, {"export", "--format=dinero"},
    };
    const char *const *words = commands[input->choice];
    fuzz_command("trace", words[0], "--jobs=1", "--to=2000", words[1], input->path, NULL);
}

/* One log against the model. Its first line may be an ISA string instead. */
void fuzz_check(const struct fuzz_input *input)
{
    struct st_slice rest = input->bytes;
    struct st_slice line = st_scan_until(&rest, '\n');
    char isa[256];
    (void)snprintf(isa, sizeof isa, "--isa=%.*s", (int)st_min(line.length, 200), line.text);
    const char *format = input->choice % 2 ? "--format=json" : "--format=text";
    if (!st_slice_starts(input->bytes, "\x89")) {
        fuzz_command("trace", "diff", "--jobs=1", st_slice_starts(line, "rv") ? isa : format,
                     input->path, NULL);
    }
}

/* The first line is a pattern for all of them. */
void fuzz_log_pattern(const struct fuzz_input *input)
{
    struct st_slice rest = input->bytes;
    struct st_slice line = st_scan_until(&rest, '\n');
    char pattern[256];
    (void)snprintf(pattern, sizeof pattern, "--log-pattern=%.*s", (int)st_min(line.length, 200),
                   line.text);
    fuzz_command("trace", input->choice % 2 ? "show" : "profile", "--jobs=1", "--to=2000", pattern,
                 input->path, NULL);
}

/* Two logs, the first half against the second. A trace file may be endless, so it stays out. */
void fuzz_diff(const struct fuzz_input *input)
{
    struct st_error err;
    struct st_path paths[2];
    int files[2];
    size_t half = input->bytes.length / 2;
    for (size_t i = 0; i < ST_COUNT(files); i++) {
        struct st_slice log = {input->bytes.text + i * half, half};
        files[i] = memfd_create("log", 0);
        st_path_format(&paths[i], "/proc/self/fd/%d", files[i]);
        st_write_all(files[i], log.text, st_slice_starts(log, "\x89") ? 0 : half, &err);
    }
    const char *format = input->choice % 2 ? "--format=json" : "--format=text";
    fuzz_command("trace", "diff", "--jobs=1", format, paths[0].text, paths[1].text, NULL);
    close(files[0]);
    close(files[1]);
}

/* A list of symbols, and a whitelist. */
void fuzz_name_lists(const struct fuzz_input *input)
{
    struct st_error err;
    struct symtrail *symbolizer = symtrail_new(NULL, NULL);
    struct st_trace_program *program = st_trace_program_new(symbolizer);
    if (st_trace_program_add_symbols(program, input->path, &err)) {
        uint64_t pc = strtoull(input->bytes.text, NULL, 16);
        st_trace_lookup(program, (struct st_code_owner){0}, pc);
        st_trace_data_at(program, pc);
        st_trace_symbol_named(program, "main");
    }
    st_trace_program_free(program);
    symtrail_free(symbolizer);

    struct st_whitelist whitelist = {0};
    st_whitelist_load(&whitelist, input->path, &err);
    st_whitelist_free(&whitelist);
}

void fuzz_rust(const struct fuzz_input *input)
{
    fuzz_command("async", "list", "--jobs=1", input->path, NULL);
}

/* What the runs of `trace blame` print: each one's output and messages, between form feeds. */
void fuzz_blame(const struct fuzz_input *input)
{
    struct st_blame blame = {0};
    struct st_slice rest = input->bytes;
    for (size_t way = 0; way < ST_RUN_COUNT; way++) {
        struct st_outcome *run = &blame.runs[way];
        struct st_slice output = st_scan_until(&rest, '\f');
        struct st_slice messages = st_scan_until(&rest, '\f');
        run->ending = (enum st_ending)(ST_EXITED + (input->choice + way) % ST_UNFINISHED);
        st_put_bytes(&run->output, output.text, output.length);
        st_put_bytes(&run->messages, messages.text, messages.length);
        st_unframe(run);
    }

    struct st_buffer out = {0};
    for (blame.verdict = ST_NO_FAULT; blame.verdict <= ST_FAULTY_EMULATOR; blame.verdict++) {
        st_put_blame_text(&out, &blame);
        st_put_blame_json(&out, &blame);
    }
    st_buffer_free(&out);
    st_blame_free(&blame);
}
