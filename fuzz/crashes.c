/* Targets whose input is a crash: a log or a core. */
#include <glob.h>
#include <unistd.h>

#include "base/scan.h"
#include "target.h"
#include "tools/crash/asys/core.h"
#include "tools/crash/asys/layouts.h"
#include "tools/crash/group/rules.h"
#include "tools/crash/run.h"

#define INPUTS_PER_LISTING 1000

/* So that each is read once, and not for each input. */
static void hold_programs(struct symtrail *symbolizer)
{
    glob_t paths = {0};
    struct st_error err;
    glob("crashed/*/*", 0, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        st_cache_open(&symbolizer->cache, paths.gl_pathv[i], &err);
    }
    globfree(&paths);
}

/* It finds the programs that the tests crashed, or none; and none of this machine's libraries. */
static struct symtrail *symbolizer(bool has_programs)
{
    static struct symtrail *kept[2];
    struct symtrail_options options = {
        .size = sizeof options,
        .jobs = 1,
        .symbol_paths = (const char *[]){has_programs ? "crashed" : "empty", NULL},
        .debug_dirs = (const char *[]){"empty", NULL},
        .sysroot = "empty",
    };
    if (!kept[has_programs]) {
        kept[has_programs] = symtrail_new(&options, NULL);
        if (has_programs) {
            hold_programs(kept[true]);
        }
    }
    return kept[has_programs];
}

/* Listing the programs' code takes longer than most inputs, but each sought name is kept. */
static struct st_libraries *kept_libraries(bool has_programs)
{
    static struct st_libraries kept[2];
    static size_t uses[2];
    struct st_libraries *libraries = &kept[has_programs];
    struct st_error err;
    if (uses[has_programs]++ % INPUTS_PER_LISTING > 0) {
        return libraries;
    }
    if (uses[has_programs] > 1) {
        st_libraries_free(libraries);
    }
    if (!st_libraries_init(libraries, symbolizer(has_programs), NULL, &err)) {
        fuzz_give_up(err.message);
    }
    return libraries;
}

/* With the programs, most of the time goes to their debug data. So only some inputs get them. */
static void report(const struct fuzz_input *input, enum st_crash_style style)
{
    struct st_error err;
    struct st_inputs inputs;
    size_t failure_count;
    struct st_crash_run run = {
        .inputs = &inputs,
        .libraries = kept_libraries(input->choice <= ST_CRASH_HTML),
        .wants_locals = true,
        .style = style,
        .sources = &(struct st_source_options){0},
        .fd = STDOUT_FILENO,
        .output_name = "output",
        .failure = fuzz_ignore,
    };
    st_inputs_init(&inputs);
    st_inputs_add(&inputs, input->path);
    st_run_crashes(&run, &failure_count, &err);
    st_inputs_free(&inputs);
}

void fuzz_crash_log(const struct fuzz_input *input)
{
    report(input, input->choice % (ST_CRASH_HTML + 1));
}

void fuzz_minidump(const struct fuzz_input *input)
{
    report(input, input->choice % (ST_CRASH_HTML + 1));
}

void fuzz_core(const struct fuzz_input *input)
{
    unsigned choice = input->choice % (ST_CRASH_HTML + 2);
    if (choice <= ST_CRASH_HTML) {
        report(input, choice);
        return;
    }

    uint64_t pid;
    struct st_error err;
    struct st_buffer out = {0};
    struct st_analyze_request request = {
        .core = input->path, .symbolizes = true, .registers = ST_REGISTERS_PER_FRAME};
    st_asys_write_core(symbolizer(true), &request, &out, &pid, &err);
    st_buffer_free(&out);
}

void fuzz_group_rules(const struct fuzz_input *input)
{
    struct st_error err;
    struct st_group_rules rules = {0};
    struct st_crash_frame frame = {.result.module = "/lib/libc.so.6"};
    struct symtrail_frame function = {.function = "store::put(int*)", .file = "src/store.cc"};
    if (st_group_rules_read(&rules, input->path, &err)) {
        st_rule_for_function(&rules, &frame, &function);
        st_merging_rule(&rules, &(struct st_crash){.cause = "out of memory"});
    }
    st_group_rules_free(&rules);
}

/* The layouts of `analyze`, without its folders and its refusal of empty files. */
void fuzz_analyze(const struct fuzz_input *input)
{
    struct st_error err;
    struct st_libraries libraries;
    struct st_hints hints;
    struct st_buffer out = {0};
    struct st_analyze_request request = {.mode = input->choice % 2};
    st_hints_init(&hints, &symbolizer(true)->settings.warner);
    if (st_libraries_init(&libraries, symbolizer(true), NULL, &err)) {
        st_asys_rewrite(&request, &libraries, &hints, input->bytes, &out, &err);
    }
    st_hints_free(&hints);
    st_libraries_free(&libraries);
    st_buffer_free(&out);
}
