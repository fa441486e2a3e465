/*
 * A simulator that only replays its input: "i PC BITS", "t MCAUSE MEPC", "h HART 0", "c CYCLE 0",
 * "l 0 0" for a look, and "f 0 0" for a failure and an abort. Its arguments are ELF, RING_SIZE and
 * perhaps FILE. It is valid as C99 and as C++.
 */
#include <stdlib.h>
#include <string.h>
#include <symtrail/trace.h>

int main(int argc, char **argv)
{
    const char *elves[] = {argv[1], NULL};
    struct symtrail_error error;
    struct symtrail_trace_options options;
    memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.elf_paths = elves;
    options.ring_size = (size_t)atol(argv[2]);
    options.output_path = argc > 3 ? argv[3] : NULL;

    struct symtrail_trace *trace = symtrail_trace_open(&options, &error);
    if (!trace) {
        puts(error.message); /* and all that follows must do nothing */
    }

    char kind;
    unsigned long first, second;
    while (scanf(" %c %lx %lx", &kind, &first, &second) == 3) {
        if (kind == 'i') {
            symtrail_trace_instruction(trace, first, (uint32_t)second);
            symtrail_trace_memory(trace, SYMTRAIL_LOAD, first, 2, second);
            symtrail_trace_device(trace, SYMTRAIL_STORE, 16, 1, 0);
            symtrail_trace_register(trace, 31, first);
        } else if (kind == 't') {
            symtrail_trace_trap(trace, first, second, 0);
        } else if (kind == 'c') {
            symtrail_trace_cycle(trace, first);
        } else if (kind == 'h') {
            symtrail_trace_hart(trace, (unsigned)first);
        } else {
            symtrail_trace_report(trace, stdout, kind == 'f' ? "it failed" : NULL);
        }
        if (kind == 'f' && trace) {
            abort();
        }
    }
    return !symtrail_trace_close(trace, &error);
}
