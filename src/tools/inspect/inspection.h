/* What `symtrail inspect` learns of one file: where its debug data is, and how far that reaches. */
#pragma once

#include "module/module.h"
#include "symbolize/symbolizer.h"

#define ST_INSPECTED_REASONS 32

/* One place that a search tried. */
struct st_attempt {
    enum st_file_kind kind;
    enum st_verdict verdict;
    const char *place;
    const char *why; /* of a refusal; or NULL */
    size_t number;
};

/* The functions whose first address has one reason. */
struct st_inspection_tally {
    uint64_t count;
    const char *example; /* or NULL */
};

struct st_inspection {
    struct symtrail *symbolizer;
    struct symtrail_source *source;
    struct st_module *module;

    /* Of an ELF file. The strings are NULL where there is no such thing. */
    const char *symbols; /* "full", "mini", "go", "exports" or "none" */
    const char *symbols_from;
    const char *debug_link;
    const char *supplement_link;
    const char *files[ST_KIND_SPLIT_FILE]; /* those in use, by kind */

    uint64_t function_count;
    struct st_inspection_tally tallies[ST_INSPECTED_REASONS];
    ST_VEC(struct st_attempt) attempts; /* by kind, and then in order */
    ST_VEC(const char *) advice;        /* sentences */

    pthread_mutex_t lock; /* for the attempts */
    struct st_arena arena;
};

/* The symbolizer must have no other user meanwhile. Close the inspection also after a failure. */
bool st_inspection_open(struct st_inspection *self, struct symtrail *symbolizer, const char *path,
                        struct st_error *err);
void st_inspection_close(struct st_inspection *self);

/* Looks up every function, which also makes all the searches, and fills the rest of the fields. */
void st_inspection_scan(struct st_inspection *self);
