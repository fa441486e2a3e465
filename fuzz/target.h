/*
 * A fuzz target. fuzz/main.c lists them, and fuzz/seeds.py says where their seeds come from. Their
 * working folder holds the files of fuzz/fixtures.py.
 */
#pragma once

#include "base/cursor.h"

#define FUZZ_CHOICES 12

struct fuzz_input {
    struct st_slice bytes; /* slack follows them */
    const char *path;      /* a file with the same bytes, which is standard input too */
    unsigned choice;       /* below FUZZ_CHOICES: it picks a target's command or format */
};

struct fuzz_target {
    const char *name;
    void (*run)(const struct fuzz_input *input);

    /*
     * For files whose parts point at each other, so that bytes must not move: what the names of
     * the ELF sections to change begin with, between blanks; or "" for any part of the file.
     */
    const char *sections;

    /* Optional. An input that has lost this start would be read as a log, which is another's job.
     */
    const char *magic;
};

/* Runs symtrail in this process, with the words up to NULL. Returns its exit code. */
int fuzz_command(const char *word, ...) __attribute__((sentinel));

/* For warnings. */
void fuzz_ignore(void *context, const char *message);

/* For a fixture that is missing or unfit. */
_Noreturn void fuzz_give_up(const char *message);

void fuzz_module(const struct fuzz_input *input);
void fuzz_dwarf(const struct fuzz_input *input);
void fuzz_split(const struct fuzz_input *input);
void fuzz_breakpad(const struct fuzz_input *input);
void fuzz_frames(const struct fuzz_input *input);
void fuzz_archive(const struct fuzz_input *input);

void fuzz_core(const struct fuzz_input *input);
void fuzz_minidump(const struct fuzz_input *input);
void fuzz_crash_log(const struct fuzz_input *input);
void fuzz_group_rules(const struct fuzz_input *input);
void fuzz_analyze(const struct fuzz_input *input);

void fuzz_requests(const struct fuzz_input *input);
void fuzz_answers(const struct fuzz_input *input);
void fuzz_kernel_lists(const struct fuzz_input *input);
void fuzz_names(const struct fuzz_input *input);

void fuzz_trace(const struct fuzz_input *input);
void fuzz_diff(const struct fuzz_input *input);
void fuzz_check(const struct fuzz_input *input);
void fuzz_log_pattern(const struct fuzz_input *input);
void fuzz_blame(const struct fuzz_input *input);
void fuzz_settings(const struct fuzz_input *input);
void fuzz_name_lists(const struct fuzz_input *input);
void fuzz_rust(const struct fuzz_input *input);
void fuzz_instructions(const struct fuzz_input *input);
void fuzz_snapshot(const struct fuzz_input *input);

void fuzz_stub(const struct fuzz_input *input);
void fuzz_replay(const struct fuzz_input *input);
void fuzz_script(const struct fuzz_input *input);
void fuzz_perf_record(const struct fuzz_input *input);
void fuzz_profile(const struct fuzz_input *input);
void fuzz_jit_dump(const struct fuzz_input *input);

size_t fuzz_mutate_in_place(uint8_t *data, size_t size, const char *sections, unsigned seed);

/* libFuzzer's. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
