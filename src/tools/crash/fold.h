/* Threads that a report shows as one, since they have the same stack and wait for the same lock. */
#pragma once

#include "tools/crash/model.h"

/* Their frames have the same variables, perhaps with other values. */
struct st_thread_fold {
    const struct st_crash_thread **threads;
    size_t count;
};

struct st_thread_folds {
    ST_VEC(struct st_thread_fold) list; /* in the order of a report, by their first threads */
    const struct st_crash_thread **threads;
};

/* A thread that crashed stays alone. Where locals were asked for, the values must be equal too. */
struct st_thread_folds st_fold_threads(const struct st_crash *crash);
void st_thread_folds_free(struct st_thread_folds *folds);
