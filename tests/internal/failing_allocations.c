/*
 * usage: failing_allocations file|process|kernel PATH [DEBUG_DIR] < ADDRESSES
 *
 * Repeats one use of the library, and fails each of its allocations in turn: once alone, and once
 * with all that follow. Each run must give the usual results or say that memory is out, and leave
 * no mapping or descriptor behind. ASan finds what is left on the heap. Prints how many there were.
 */
#include <execinfo.h>
#include <fcntl.h>
#include <symtrail/symtrail.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../drivers/read_addresses.h"
#include "base/arena.h"
#include "print/result.h"

#define MOST_RESULTS 512

static long allocations;
static long first_failure = -1;
static bool keeps_failing;
static bool is_watching;
static size_t mapped;
static void *failed_stack[10];
static int failed_depth;

static bool fails(void)
{
    long number = is_watching ? allocations++ : -1;
    if (first_failure < 0 || number < first_failure || (number > first_failure && !keeps_failing)) {
        return false;
    }
    if (number == first_failure) {
        failed_depth = backtrace(failed_stack, ST_COUNT(failed_stack));
    }
    errno = ENOMEM;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names
#define WRAP(type, name, parameters, arguments)                                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails() ? NULL : __real_##name arguments;                                           \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *text), (text))
WRAP(char *, strndup, (const char *text, size_t most), (text, most))
WRAP(void *, st_arena_alloc, (struct st_arena * arena, size_t size), (arena, size))
WRAP(void *, st_arena_reserve, (struct st_arena * arena, size_t size), (arena, size))
WRAP(void *, st_arena_copy, (struct st_arena * arena, const void *bytes, size_t size),
     (arena, bytes, size))

void *__real_mmap64(void *at, size_t size, int access, int flags, int fd, off_t offset);
void *__wrap_mmap64(void *at, size_t size, int access, int flags, int fd, off_t offset);
int __real_munmap(void *at, size_t size);
int __wrap_munmap(void *at, size_t size);

void *__wrap_mmap64(void *at, size_t size, int access, int flags, int fd, off_t offset)
{
    void *start = fails() ? MAP_FAILED : __real_mmap64(at, size, access, flags, fd, offset);
    bool is_new = start != MAP_FAILED && !(flags & MAP_FIXED);
    mapped += is_new ? st_align_up(size, (size_t)getpagesize()) : 0;
    return start;
}

int __wrap_munmap(void *at, size_t size)
{
    mapped -= st_align_up(size, (size_t)getpagesize());
    return __real_munmap(at, size);
}
// NOLINTEND(bugprone-reserved-identifier)

static struct symtrail_source *open_source(struct symtrail *symbolizer, char **argv,
                                           struct symtrail_error *error)
{
    struct symtrail_kernel_options kernel = {sizeof kernel, argv[2], argv[3]};
    if (strcmp(argv[1], "kernel") == 0) {
        return symtrail_open_kernel(symbolizer, &kernel, error);
    }
    if (strcmp(argv[1], "process") == 0) {
        return symtrail_open_process(symbolizer, (int)strtol(argv[2], NULL, 10), error);
    }
    return symtrail_open_file(symbolizer, argv[2], error);
}

/* Writes the results. False if the library said that memory is out. */
static bool use_library(char **argv, size_t count, struct st_buffer *out)
{
    static struct symtrail_result results[MOST_RESULTS];
    const char *debug_dirs[] = {argv[3], NULL};
    struct symtrail_options options = {.size = sizeof options, .jobs = 1, .debug_dirs = debug_dirs};
    struct symtrail_error error = {0};
    uint64_t found = 0;
    allocations = 0;
    is_watching = true;
    struct symtrail *symbolizer = symtrail_new(&options, &error);
    struct symtrail_source *source = symbolizer ? open_source(symbolizer, argv, &error) : NULL;
    int status = source ? symtrail_lookup(source, addresses, count, 0, results) : -error.code;
    if (source && status == -ENOMEM && !keeps_failing) { /* nothing half made may have been kept */
        status = symtrail_lookup(source, addresses, count, 0, results);
    }
    int found_status = status ? 0 : symtrail_find_symbol(source, "main", &found, NULL);

    is_watching = false;
    st_buffer_clear(out);
    st_put_format(out, "%d %d %jx %s\n", status, found_status, (uintmax_t)found, error.message);
    for (size_t i = 0; source && i < count; i++) {
        st_put_result_json(out, addresses[i], &results[i]);
        st_put_char(out, '\n');
    }
    is_watching = true;
    symtrail_close(source);
    symtrail_free(symbolizer);
    is_watching = false;
    return status != -ENOMEM && found_status != -ENOMEM;
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 64; fd++) {
        count += fcntl(fd, F_GETFD) >= 0;
    }
    return count;
}

int main(int argc, char **argv)
{
    size_t count = st_min(read_addresses(), MOST_RESULTS);
    struct st_buffer usual = {0};
    struct st_buffer out = {0};
    int faults = argc < 3 || !use_library(argv, count, &usual);
    int descriptors = open_descriptors();
    long total = allocations;
    for (long run = 0; run < 2 * total; run++) {
        first_failure = run / 2;
        keeps_failing = run % 2;
        bool differs = use_library(argv, count, &out) &&
                       strcmp(st_buffer_string(&out), st_buffer_string(&usual)) != 0;
        if (differs || mapped != 0 || open_descriptors() != descriptors) {
            (void)fprintf(stderr, "allocation %ld%s: %s\n", first_failure, run % 2 ? " and on" : "",
                          differs ? "other results, and no error" : "a leak");
            backtrace_symbols_fd(failed_stack, failed_depth, STDERR_FILENO);
            mapped = 0;
            descriptors = open_descriptors();
            faults++;
        }
    }
    printf("%ld\n", total);
    st_buffer_free(&usual);
    st_buffer_free(&out);
    return faults != 0;
}
