/* file PROGRAM ADDRESS: prints the inline chain at an address of a file. */
#include <stdio.h>
#include <stdlib.h>
#include <symtrail/symtrail.h>

int main(int argc, char **argv)
{
    if (argc != 3) {
        (void)fputs("usage: file PROGRAM ADDRESS\n", stderr);
        return 2;
    }

    struct symtrail_error error;
    struct symtrail *symbolizer = symtrail_new(NULL, &error);
    struct symtrail_source *file =
        symbolizer ? symtrail_open_file(symbolizer, argv[1], &error) : NULL;
    if (!file) {
        (void)fprintf(stderr, "%s\n", error.message);
        symtrail_free(symbolizer);
        return 1;
    }

    uint64_t address = strtoull(argv[2], NULL, 16);
    struct symtrail_result result;
    int status = symtrail_lookup(file, &address, 1, 0, &result);
    for (const struct symtrail_frame *frame = &result.frame; frame; frame = frame->caller) {
        printf("%s at %s:%u\n", frame->function ? frame->function : "??",
               frame->file ? frame->file : "??", frame->line);
    }
    if (result.reason != SYMTRAIL_COMPLETE) {
        printf("(%s)\n", symtrail_reason_text(result.reason));
    }

    symtrail_close(file);
    symtrail_free(symbolizer);
    return status != 0;
}
