/* process: prints its own stack. Another pid in place of 0 gives another process's names. */
#include <execinfo.h>
#include <stdio.h>
#include <symtrail/symtrail.h>

#define DEPTH 64

__attribute__((noinline)) static int print_stack(struct symtrail_source *process)
{
    void *returns[DEPTH];
    uint64_t addresses[DEPTH];
    size_t count = (size_t)backtrace(returns, DEPTH);
    for (size_t i = 0; i < count; i++) {
        addresses[i] = (uintptr_t)returns[i] - 1; /* the call lies before where it returns to */
    }

    struct symtrail_result results[DEPTH];
    int status = symtrail_lookup(process, addresses, count, 0, results);
    for (size_t i = 0; i < count; i++) {
        for (const struct symtrail_frame *frame = &results[i].frame; frame; frame = frame->caller) {
            printf("%s at %s:%u in %s\n", frame->function ? frame->function : "??",
                   frame->file ? frame->file : "??", frame->line,
                   results[i].module ? results[i].module : "??");
        }
    }
    return status;
}

int main(void)
{
    struct symtrail_error error;
    struct symtrail *symbolizer = symtrail_new(NULL, &error);
    struct symtrail_source *process =
        symbolizer ? symtrail_open_process(symbolizer, 0, &error) : NULL;
    if (!process) {
        (void)fprintf(stderr, "%s\n", error.message);
        symtrail_free(symbolizer);
        return 1;
    }

    int status = print_stack(process);
    symtrail_close(process);
    symtrail_free(symbolizer);
    return status != 0;
}
