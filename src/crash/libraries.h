/*
 * The programs and libraries that a run's crashes name. Each name is searched for once and each
 * file is read once; modules stay open until the end. Any thread may ask.
 */
#pragma once

#include "crash/placement.h"
#include "symbolize/symbolizer.h"

struct st_libraries {
    struct symtrail *symbolizer;
    struct st_module *program; /* the one that the user named, or NULL */

    /* The rest is private. */
    pthread_mutex_t lock;
    struct st_map by_name;
    ST_VEC(struct st_library *) all;
    struct st_map held; /* entries of the symbolizer's cache */
};

/* `program` may be NULL. Free the libraries also after a failure. */
bool st_libraries_init(struct st_libraries *libraries, struct symtrail *symbolizer,
                       const char *program, struct st_error *err);
void st_libraries_free(struct st_libraries *libraries);

/* Judges a candidate that has no build id to go by. If it refutes it, it fills `why`. */
struct st_image_judge {
    enum st_fit (*judge)(void *context, struct st_module *module, struct st_error *why);
    void *context;
};

/* The module for an image; or NULL, with the reason and an account of it. */
struct st_module *st_libraries_find(struct st_libraries *libraries,
                                    const struct st_crash_image *image,
                                    const struct st_image_judge *judge,
                                    enum symtrail_reason *reason, struct st_error *why);
