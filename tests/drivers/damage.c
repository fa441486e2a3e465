/*
 * damage FILE ROUNDS (OFFSET SIZE)... < ADDRESSES: looks the addresses up in copies of the file
 * with seeded damage in the given parts. Prints how many copies opened, and how many warnings came.
 */
#include <string.h>
#include <symtrail/symtrail.h>
#include <sys/mman.h>
#include <unistd.h>

#include "read_addresses.h"

#define MAX_FILE_SIZE (4 << 20)
#define MAX_RESULTS 4096

static unsigned short seed[3] = {1, 2, 3};
static unsigned long warnings;
static volatile size_t characters_read;

static size_t random_below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

static void count_warning(void *context, const char *message)
{
    (void)context;
    warnings += strlen(message) > 0;
}

static void damage(int fd, size_t part_count, char **parts)
{
    static const uint8_t telling[] = {0, 1, 0x7f, 0x80, 0xff};
    for (size_t left = 1 + random_below(3); left > 0; left--) {
        char **part = parts + 2 * random_below(part_count);
        size_t at = strtoul(part[0], NULL, 10) + random_below(strtoul(part[1], NULL, 10) + 1);
        uint8_t bytes[8];
        memset(bytes,
               random_below(2) ? telling[random_below(sizeof telling)] : (int)random_below(256),
               sizeof bytes);
        if (pwrite(fd, bytes, (size_t)1 << random_below(4), (off_t)at) < 0) {
            abort();
        }
    }
}

static int look_up(const char *path, size_t count, uint32_t flags)
{
    static struct symtrail_result results[MAX_RESULTS];
    struct symtrail_options options = {
        .size = sizeof options, .flags = flags, .warn = count_warning};
    struct symtrail *symbolizer = symtrail_new(&options, NULL);
    struct symtrail_source *source = symtrail_open_file(symbolizer, path, NULL);
    count = source && count < MAX_RESULTS ? count : 0;
    if (source && symtrail_lookup(source, addresses, count, 0, results) != 0) {
        abort(); /* memory can only be out if a claimed size was believed */
    }
    for (size_t i = 0; i < count; i++) {
        for (const struct symtrail_frame *frame = &results[i].frame; frame; frame = frame->caller) {
            characters_read += strlen(frame->function ? frame->function : "");
            characters_read += strlen(frame->file ? frame->file : "");
        }
    }

    symtrail_close(source);
    symtrail_free(symbolizer);
    return source != NULL;
}

int main(int argc, char **argv)
{
    static uint8_t original[MAX_FILE_SIZE];
    FILE *file = argc > 4 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        return 2;
    }
    size_t size = fread(original, 1, sizeof original, file);
    (void)fclose(file);

    char path[64];
    int fd = memfd_create("damaged", 0);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    size_t count = read_addresses();
    int opened = 0;
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
        if (pwrite(fd, original, size, 0) != (ssize_t)size) {
            return 1;
        }
        damage(fd, (size_t)(argc - 3) / 2, argv + 3);
        opened += look_up(path, count, round % 2 ? SYMTRAIL_MAP_FILES : 0);
    }
    printf("%d %lu\n", opened, warnings);
    return 0;
}
