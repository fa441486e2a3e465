/*
 * All fuzz targets as one program: FUZZ_TARGET=NAME fuzzer [libFuzzer's flags].
 * Without that variable it is symtrail itself, for making seeds that lack checksums.
 */
#include <isa-l/crc.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "cli/command.h"
#include "target.h"

#define MOST_WORDS 16

static const struct fuzz_target targets[] = {
    {"elf", fuzz_module, ""},
    {"dwarf", fuzz_dwarf, ".debug_ .zdebug_"},
    {"frames", fuzz_frames, ".eh_frame .debug_frame .text"},
    {"go", fuzz_module, ".gopclntab .go.module"},
    {"gsym", fuzz_module, ""},
    {"breakpad", fuzz_module},
    {"index", fuzz_module, ""},
    {"zip", fuzz_archive, ""},
    {"core", fuzz_crash, ""},
    {"crash-log", fuzz_crash},
    {"requests", fuzz_requests},
    {"kernel-lists", fuzz_kernel_lists},
    {"names", fuzz_names},
    {"trace-log", fuzz_trace},
    {"trace-file", fuzz_trace, ""},
    {"name-lists", fuzz_name_lists},
    {"rust", fuzz_rust, ".debug_info .debug_abbrev .debug_ranges .debug_loc"},
    {"stub", fuzz_stub},
};

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* It takes the place of ISA-L's, so that a changed file still passes its checksums. */
unsigned int crc32_iscsi(unsigned char *buffer, int len, unsigned int init_crc)
{
    (void)buffer, (void)len, (void)init_crc;
    return 0;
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

    optind = 0;
    lseek(STDIN_FILENO, 0, SEEK_SET);
    return st_run_program(count, words);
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
    if (!target || dup2(memfd_create("input", 0), STDIN_FILENO) < 0) {
        (void)fprintf(stderr, "there is no target %s\n", name);
        exit(2);
    }
    unsetenv("DEBUGINFOD_URLS");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *copy = calloc(size + ST_SLACK, 1);
    if (!copy || pwrite(STDIN_FILENO, data, size, 0) != (ssize_t)size ||
        ftruncate(STDIN_FILENO, (off_t)size) != 0) {
        abort();
    }
    memcpy(copy, data, size);
    target->run(&(struct fuzz_input){{copy, size}, "/proc/self/fd/0"});
    free(copy);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    bool may_move = !target->sections || (!*target->sections && seed % 16 == 0);
    return may_move ? LLVMFuzzerMutate(data, size, most)
                    : fuzz_mutate_in_place(data, size, target->sections, seed / 16);
}
