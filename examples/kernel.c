/* kernel NAME [KALLSYMS]: finds a kernel function, and names its last byte. */
#include <inttypes.h>
#include <stdio.h>
#include <symtrail/symtrail.h>

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        (void)fputs("usage: kernel NAME [KALLSYMS]\n", stderr);
        return 2;
    }

    struct symtrail_error error;
    struct symtrail_kernel_options options = {.size = sizeof options, .kallsyms = argv[2]};
    struct symtrail *symbolizer = symtrail_new(NULL, &error);
    struct symtrail_source *kernel =
        symbolizer ? symtrail_open_kernel(symbolizer, &options, &error) : NULL;
    if (!kernel) {
        (void)fprintf(stderr, "%s\n", error.message);
        symtrail_free(symbolizer);
        return 1;
    }

    uint64_t address;
    uint64_t size;
    struct symtrail_result result;
    int status = symtrail_find_symbol(kernel, argv[1], &address, &size);
    if (status == 0) {
        address += size - 1;
        status = symtrail_lookup(kernel, &address, 1, 0, &result);
        printf("%#" PRIx64 " is %s+%#" PRIx64 " in %s\n", address,
               result.symbol ? result.symbol : "??", result.offset,
               result.module ? result.module : "??");
    } else {
        (void)fprintf(stderr, "the kernel has no %s\n", argv[1]);
    }

    symtrail_close(kernel);
    symtrail_free(symbolizer);
    return status != 0;
}
