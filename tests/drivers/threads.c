/*
 * threads FILE < ADDRESSES: eight threads share one source from its first lookup on. Each goes
 * through all the addresses from a start of its own, in batches of its own size. Prints the frames
 * as llvm-symbolizer would, and fails if any two threads got different ones.
 */
#include <pthread.h>
#include <string.h>
#include <symtrail/symtrail.h>

#include "read_addresses.h"

#define THREADS 8

static struct symtrail_source *source;
static size_t count;

static struct job {
    pthread_t thread;
    size_t number;
    char *text;
} jobs[THREADS];

static char *describe(const struct symtrail_result *results)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0; i < count; i++) {
        for (const struct symtrail_frame *frame = &results[i].frame; frame; frame = frame->caller) {
            (void)fprintf(out, "%s\n%s:%u:%u\n", frame->function ? frame->function : "??",
                          frame->file ? frame->file : "??", frame->line, frame->column);
        }
        (void)fputc('\n', out);
    }
    (void)fclose(out);
    return text;
}

static void *work(void *argument)
{
    struct job *job = argument;
    struct symtrail_result *results = calloc(count, sizeof *results);
    size_t batch = (size_t)1 << (2 * job->number);
    size_t batches = (count + batch - 1) / batch;
    for (size_t i = 0; i < batches; i++) {
        size_t first = (batches - 1 - (i + job->number * batches / THREADS) % batches) * batch;
        size_t size = count - first < batch ? count - first : batch;
        if (symtrail_lookup(source, addresses + first, size, 0, results + first) != 0) {
            abort();
        }
    }
    job->text = describe(results);
    free(results);
    return NULL;
}

int main(int argc, char **argv)
{
    struct symtrail *symbolizer = symtrail_new(NULL, NULL);
    source = argc == 2 ? symtrail_open_file(symbolizer, argv[1], NULL) : NULL;
    count = read_addresses();
    if (!source || count == 0) {
        return 2;
    }

    for (size_t i = 0; i < THREADS; i++) {
        jobs[i].number = i;
        pthread_create(&jobs[i].thread, NULL, work, &jobs[i]);
    }
    int differ = 0;
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(jobs[i].thread, NULL);
        differ |= strcmp(jobs[i].text, jobs[0].text) != 0;
    }

    (void)fputs(jobs[0].text, stdout);
    symtrail_close(source);
    symtrail_free(symbolizer);
    return differ;
}
