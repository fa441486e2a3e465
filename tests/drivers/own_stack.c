/*
 * Samples its own stack as a profiler would, and prints what each way of naming it gives: a line
 * with the way's name, its status, and the functions. glibc's backtrace is the witness.
 */
#include <execinfo.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symtrail/symtrail.h>

#define MOST 64
#define FRAME __attribute__((noinline))

static struct symtrail *symbolizer;
static struct symtrail_mapping mappings[MOST];
static size_t mapping_count;
static char program[4096];
extern void *__libc_stack_end; /* NOLINT: it is glibc's name */

static int add_mappings(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    for (const ElfW(Phdr) *in = info->dlpi_phdr; in < info->dlpi_phdr + info->dlpi_phnum; in++) {
        uint64_t start = info->dlpi_addr + in->p_vaddr;
        if (in->p_type == PT_LOAD && (in->p_flags & PF_X) && mapping_count < MOST) {
            const char *path = *info->dlpi_name ? info->dlpi_name : program;
            mappings[mapping_count++] =
                (struct symtrail_mapping){start, start + in->p_memsz, in->p_offset, path};
        }
    }
    return 0;
}

static void show(const char *way, int status, const struct symtrail_result *results, size_t count)
{
    printf("%s %d", way, status);
    for (size_t i = 0; i < count; i++) {
        printf(" %s+%ju", results[i].frame.function ? results[i].frame.function : "?",
               (uintmax_t)results[i].offset);
    }
    putchar('\n');
}

static void unwind(const char *way, struct symtrail_source *source, struct symtrail_sample sample,
                   size_t count)
{
    uint64_t addresses[MOST];
    struct symtrail_result results[MOST];
    int status = symtrail_unwind(source, &sample, addresses, &count);
    symtrail_lookup(source, addresses, count, 0, results);
    show(way, status, results, count);
}

/* Only the program's own frames have a build id, as if BPF had failed to read the others'. */
static void name_bpf_frames(const char *way, struct symtrail_source *source,
                            const struct symtrail_result *known, const uint64_t *addresses,
                            size_t count)
{
    struct symtrail_bpf_frame frames[MOST] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = addresses[i] - mappings->start;
        bool is_own = offset <= mappings->end - mappings->start;
        frames[i].status = is_own ? 1 : 2;
        frames[i].offset = is_own ? offset + mappings->file_offset : addresses[i];
        for (size_t at = 0; is_own && known[i].build_id[2 * at]; at++) {
            char digits[3] = {known[i].build_id[2 * at], known[i].build_id[2 * at + 1]};
            frames[i].build_id[at] = (unsigned char)strtoul(digits, NULL, 16);
        }
    }

    struct symtrail_result results[MOST];
    int status =
        symtrail_lookup_bpf_frames(source, frames, count, SYMTRAIL_RETURN_ADDRESSES, results);
    show(way, status, results, count);
}

static void name_in_all_ways(struct symtrail_sample sample, const uint64_t *addresses, size_t count)
{
    struct symtrail_result results[MOST];
    struct symtrail_source *process = symtrail_open_process(symbolizer, 0, NULL);
    struct symtrail_source *mapped =
        symtrail_open_mappings(symbolizer, mappings, mapping_count, NULL);
    struct symtrail_source *empty = symtrail_open_mappings(symbolizer, NULL, 0, NULL);
    show("plain", symtrail_lookup(mapped, addresses, count, 0, results), results, count);
    show("returns", symtrail_lookup(mapped, addresses, count, SYMTRAIL_RETURN_ADDRESSES, results),
         results, count);
    name_bpf_frames("bpf", mapped, results, addresses, count);
    name_bpf_frames("bpf-search", empty, results, addresses, count);

    unwind("process", process, sample, MOST);
    unwind("mappings", mapped, sample, MOST);
    unwind("full", mapped, sample, 2);

    mappings->build_id = "0123456789abcdef";
    struct symtrail_source *other = symtrail_open_mappings(symbolizer, mappings, 1, NULL);
    show("other-build", symtrail_lookup(other, addresses, 1, 0, results), results, 1);
    sample.stack_size = 0;
    unwind("no-copy", mapped, sample, MOST);

    struct symtrail_source *all[] = {process, mapped, empty, other};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        symtrail_close(all[i]);
    }
}

/* It gives the registers as they are in its caller after the return. */
static FRAME struct symtrail_sample take_sample(void)
{
    const uint64_t *record = __builtin_frame_address(0);
    return (struct symtrail_sample){.pc = (uintptr_t)__builtin_return_address(0),
                                    .sp = (uintptr_t)__builtin_dwarf_cfa(),
                                    .fp = record[0]};
}

static FRAME __attribute__((noreturn, no_sanitize_address)) void never_returns(void)
{
    static uint64_t copy[1 << 16];
    static void *chain[MOST];
    int count = backtrace(chain, MOST);
    struct symtrail_sample sample = take_sample();
    sample.stack = copy;
    sample.stack_size = (uintptr_t)__libc_stack_end - sample.sp;
    for (size_t i = 0; i < sample.stack_size / sizeof *copy; i++) {
        copy[i] = ((const volatile uint64_t *)sample.sp)[i];
    }

    /* A sanitizer's own backtrace comes first. */
    int first = 0;
    while ((uintptr_t)chain[first] - (uintptr_t)never_returns > 4096) {
        first++;
    }
    name_in_all_ways(sample, (const uint64_t *)chain + first, (size_t)(count - first));
    symtrail_free(symbolizer);
    exit(0);
}

/* Its return address is past its end. */
static FRAME void ends_in_a_call(void)
{
    never_returns();
}

int main(int argc, char **argv)
{
    struct symtrail_options options = {.size = sizeof options,
                                       .symbol_paths = (const char *const *)argv + 1};
    symbolizer = symtrail_new(&options, NULL);
    if (argc < 1 || !realpath("/proc/self/exe", program)) {
        return 1;
    }
    dl_iterate_phdr(add_mappings, NULL);
    ends_in_a_call();
}
