/*
 * alone FILE < ADDRESSES: looks all addresses up as one batch, and then each alone, as the first
 * lookup of a fresh symbolizer, and its neighbour as the second. Prints those that then differ.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <symtrail/symtrail.h>

#include "read_addresses.h"

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_frames(const struct symtrail_frame *a, const struct symtrail_frame *b)
{
    for (; a && b; a = a->caller, b = b->caller) {
        if (!same_text(a->function, b->function) || !same_text(a->file, b->file) ||
            a->line != b->line || a->column != b->column || a->discriminator != b->discriminator) {
            return false;
        }
    }
    return a == b;
}

static void check(struct symtrail_source *source, uint64_t address,
                  const struct symtrail_result *expected)
{
    struct symtrail_result got;
    if (symtrail_lookup(source, &address, 1, 0, &got) != 0 || got.reason != expected->reason ||
        !same_text(got.symbol, expected->symbol) || got.offset != expected->offset ||
        !same_frames(&got.frame, &expected->frame)) {
        printf("%#" PRIx64 "\n", address);
    }
}

int main(int argc, char **argv)
{
    static struct symtrail_result together[MAX_ADDRESSES];
    struct symtrail *symbolizer = symtrail_new(NULL, NULL);
    struct symtrail_source *whole =
        argc == 2 ? symtrail_open_file(symbolizer, argv[1], NULL) : NULL;
    size_t count = read_addresses();
    if (!whole || count == 0 || symtrail_lookup(whole, addresses, count, 0, together) != 0) {
        return 2;
    }

    for (size_t i = 0; i < count; i++) {
        struct symtrail *fresh = symtrail_new(NULL, NULL);
        struct symtrail_source *source = symtrail_open_file(fresh, argv[1], NULL);
        check(source, addresses[i], &together[i]);
        check(source, addresses[(i + 1) % count], &together[(i + 1) % count]);
        symtrail_close(source);
        symtrail_free(fresh);
    }
    symtrail_close(whole);
    symtrail_free(symbolizer);
    return 0;
}
