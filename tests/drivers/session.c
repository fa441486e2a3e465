/*
 * session map|read: drives the library by the lines of its input, and answers each with one line.
 *
 *     file PATH | process PID | id BUILD_ID    opens a source, for the lines that follow
 *     lookup ADDRESS | find NAME | normalize ADDRESS | trim BYTES | close
 *     race ADDRESS                             the names that threads saw there, over a while
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symtrail/symtrail.h>

#define MOST_SOURCES 2048
#define THREADS 3
#define ROUNDS 1500
#define MOST_NAMES 8

static struct symtrail *symbolizer;
static struct symtrail_source *sources[MOST_SOURCES];
static size_t source_count;
static uint64_t number;

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static void *race(void *seen)
{
    const char **names = seen;
    for (int round = 0; round < ROUNDS; round++) {
        struct symtrail_result result;
        symtrail_lookup(sources[source_count - 1], &number, 1, 0, &result);
        size_t i = 0;
        while (i < MOST_NAMES - 1 && names[i] && strcmp(names[i], or_dash(result.symbol)) != 0) {
            i++;
        }
        names[i] = or_dash(result.symbol);
    }
    return NULL;
}

static void race_threads(void)
{
    pthread_t threads[THREADS];
    const char *names[THREADS][MOST_NAMES] = {0};
    for (size_t i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, race, (void *)names[i]);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        for (size_t j = 0; j < MOST_NAMES && names[i][j]; j++) {
            printf("%s ", names[i][j]);
        }
    }
    puts("");
}

static void open_source(const char *kind, const char *word)
{
    struct symtrail_error error;
    struct symtrail_source *source;
    if (strcmp(kind, "file") == 0) {
        source = symtrail_open_file(symbolizer, word, &error);
    } else if (strcmp(kind, "id") == 0) {
        source = symtrail_open_build_id(symbolizer, word, NULL, &error);
    } else {
        source = symtrail_open_process(symbolizer, (int)number, &error);
    }
    if (source && source_count < MOST_SOURCES) {
        sources[source_count++] = source;
    }
    puts(source ? "ok" : error.message);
}

static void obey(const char *verb, const char *word)
{
    struct symtrail_source *source = source_count ? sources[source_count - 1] : NULL;
    number = strtoull(word, NULL, 0);
    if (strcmp(verb, "lookup") == 0) {
        struct symtrail_result result;
        int status = symtrail_lookup(source, &number, 1, 0, &result);
        printf("%d %s %u %u\n", status, or_dash(result.symbol), result.frame.line, result.reason);
    } else if (strcmp(verb, "normalize") == 0) {
        struct symtrail_normalized out = {0};
        int status = symtrail_normalize(source, &number, 1, &out);
        printf("%d %s %#" PRIx64 "\n", status, or_dash(out.build_id), out.elf_address);
    } else if (strcmp(verb, "find") == 0) {
        int status = symtrail_find_symbol(source, word, &number, NULL);
        printf("%d %#" PRIx64 "\n", status, number);
    } else if (strcmp(verb, "trim") == 0) {
        printf("%zu\n", symtrail_trim(symbolizer, (size_t)number));
    } else if (strcmp(verb, "race") == 0) {
        race_threads();
    } else if (strcmp(verb, "close") == 0) {
        symtrail_close(sources[--source_count]);
        puts("ok");
    } else {
        open_source(verb, word);
    }
}

int main(int argc, char **argv)
{
    struct symtrail_options options = {.size = sizeof options};
    options.flags = strcmp(argv[argc - 1], "map") == 0 ? SYMTRAIL_MAP_FILES : 0;
    symbolizer = symtrail_new(&options, NULL);
    for (char line[4200]; fgets(line, sizeof line, stdin); (void)fflush(stdout)) {
        char *rest;
        const char *verb = strtok_r(line, " \n", &rest);
        obey(or_dash(verb), or_dash(strtok_r(NULL, "\n", &rest)));
    }
    while (source_count > 0) {
        symtrail_close(sources[--source_count]);
    }
    symtrail_free(symbolizer);
    return 0;
}
