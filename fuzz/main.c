/*
 * All fuzz targets as one program: FUZZ_TARGET=NAME fuzzer [libFuzzer's flags].
 * Without that variable it is symtrail itself, for making seeds that lack checksums.
 *
 * With FUZZ_EVERY_CHOICE set, an input goes to each of its target's commands, and not only to one.
 * With FUZZ_BLIND, the inputs follow from the seeds and from -seed alone.
 */
#include <isa-l/crc.h>
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "cli/program.h"
#include "target.h"

#define MOST_WORDS 16
#define INPUTS_PER_LEAK_SEARCH 20000
#define MOST_SECONDS 10 /* of processor time for one input; libFuzzer goes by the clock */

static const struct fuzz_target targets[] = {
    {"elf", fuzz_module, ""},
    {"dwarf", fuzz_dwarf, ".debug_ .zdebug_"},
    {"split", fuzz_split, ".debug_"},
    {"frames", fuzz_frames, ".eh_frame .debug_frame .ARM.exidx .ARM.extab .text"},
    {"go", fuzz_module, ".gopclntab .go.module"},
    {"gsym", fuzz_module, ""},
    {"breakpad", fuzz_breakpad},
    {"index", fuzz_module, ""},
    {"zip", fuzz_archive, ""},
    {"core", fuzz_core, "", "\177ELF"},
    {"minidump", fuzz_minidump, "", "MDMP\x93\xa7"},
    {"crash-log", fuzz_crash_log},
    {"crash-archive", fuzz_crash_log, ""},
    {"group-rules", fuzz_group_rules},
    {"analyze", fuzz_analyze},
    {"requests", fuzz_requests},
    {"answers", fuzz_answers},
    {"kernel-lists", fuzz_kernel_lists},
    {"names", fuzz_names},
    {"trace-log", fuzz_trace},
    {"trace-file", fuzz_trace, "", "\x89symtrc\n"},
    {"diff", fuzz_diff, ""},
    {"check", fuzz_check},
    {"log-pattern", fuzz_log_pattern},
    {"blame", fuzz_blame},
    {"settings", fuzz_settings},
    {"name-lists", fuzz_name_lists},
    {"rust", fuzz_rust, ".debug_info .debug_abbrev .debug_ranges .debug_loc"},
    {"instructions", fuzz_instructions},
    {"snapshot", fuzz_snapshot},
    {"stub", fuzz_stub},
    {"replay", fuzz_replay},
    {"script", fuzz_script},
    {"perf-record", fuzz_perf_record},
    {"profile-json", fuzz_profile},
    {"pprof", fuzz_profile},
    {"perf-data", fuzz_profile, ""},
    {"jitdump", fuzz_jit_dump},
};

static const struct fuzz_target *target;
static bool takes_every_choice;
static bool is_blind;
static FILE *messages; /* libFuzzer closes standard error */

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* It takes the place of ISA-L's, so that a changed file still passes its checksums. */
unsigned int crc32_iscsi(unsigned char *buffer, int len, unsigned int init_crc)
{
    (void)buffer, (void)len, (void)init_crc;
    return 0;
}

void fuzz_ignore(void *context, const char *message)
{
    (void)context, (void)message;
}

void fuzz_give_up(const char *message)
{
    (void)fprintf(messages, "%s\n", message);
    (void)fflush(messages);
    _exit(2);
}

int fuzz_command(const char *word, ...)
{
    char *words[MOST_WORDS + 1] = {"symtrail"};
    int count = 1;
    va_list rest;
    va_start(rest, word);
    for (; word && count < MOST_WORDS; word = va_arg(rest, const char *)) {
        words[count++] = (char *)word;
    }
    va_end(rest);

    lseek(STDIN_FILENO, 0, SEEK_SET);
    return st_run_program(count, words);
}

static void end_slow_input(int number)
{
    (void)number;
    abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("FUZZ_TARGET");
    if (!name) {
        exit(st_run_program(*argc, *argv));
    }
    for (size_t i = 0; i < ST_COUNT(targets); i++) {
        target = strcmp(targets[i].name, name) == 0 ? &targets[i] : target;
    }
    messages = fdopen(dup(STDERR_FILENO), "w");
    if (!target || dup2(memfd_create("input", 0), STDIN_FILENO) < 0) {
        fuzz_give_up("there is no such target");
    }
    is_blind = getenv("FUZZ_BLIND");
    takes_every_choice = getenv("FUZZ_EVERY_CHOICE");
    (void)signal(SIGPROF, end_slow_input);
    unsetenv("DEBUGINFOD_URLS");
    return 0;
}

/* What an input covers depends on addresses and on random hashes, and steers all later inputs. */
static void hide_coverage(void)
{
    extern uint8_t first_counter[] __asm__("__start___sancov_cntrs");
    extern uint8_t end_of_counters[] __asm__("__stop___sancov_cntrs");
    extern _Thread_local uintptr_t lowest_stack __asm__("__sancov_lowest_stack");
    memset(first_counter, 0, (uintptr_t)end_of_counters - (uintptr_t)first_counter);
    lowest_stack = (uintptr_t)__builtin_frame_address(0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct st_slice bytes = {(const char *)data, size};
    if (target->magic && !takes_every_choice && !st_slice_starts(bytes, target->magic)) {
        return -1; /* it stays out of the corpus */
    }
    char *copy = calloc(size + ST_SLACK, 1);
    if (!copy || pwrite(STDIN_FILENO, data, size, 0) != (ssize_t)size ||
        ftruncate(STDIN_FILENO, (off_t)size) != 0) {
        abort();
    }
    memcpy(copy, data, size);

    struct fuzz_input input = {{copy, size}, "/proc/self/fd/0"};
    uint32_t hash = crc32_gzip_refl(0, data, size);
    for (unsigned i = 0; i < (takes_every_choice ? FUZZ_CHOICES : 1); i++) {
        input.choice = (hash % FUZZ_CHOICES + i) % FUZZ_CHOICES;
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_SECONDS}, NULL);
        target->run(&input);
    }
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    free(copy);

    static unsigned count;
    if (++count % INPUTS_PER_LEAK_SEARCH == 0 && __lsan_do_recoverable_leak_check()) {
        abort();
    }
    if (is_blind) {
        hide_coverage();
    }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    bool may_move = !target->sections || (!*target->sections && seed % 16 == 0);
    return may_move ? LLVMFuzzerMutate(data, size, most)
                    : fuzz_mutate_in_place(data, size, target->sections, seed / 16);
}
