/* The symbolizer behind the public handle. */
#pragma once

#include <pthread.h>
#include <symtrail/symtrail.h>

#include "module/cache.h"

struct symtrail {
    struct st_settings settings; /* a command may change these before it opens a source */
    struct st_cache cache;

    ST_VEC(struct symtrail_source *) sources; /* those that have something to do in a trim */
    pthread_mutex_t sources_lock;

    /* The user's callback, which settings.warner calls one thread at a time. */
    struct st_warner user_warner;
    pthread_mutex_t warn_lock;
};

/* Copies an error out to a caller who may have passed NULL. */
void st_export_error(const struct st_error *err, struct symtrail_error *out);

/*
 * Copies a caller's options, which may be NULL, or of an older or a newer size. A newer field must
 * be zero, as we cannot honour it.
 */
bool st_copy_options(const char *type, const void *given, void *options, size_t size,
                     struct st_error *err);
