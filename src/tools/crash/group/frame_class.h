/* The machinery of dying: functions that are on a crash's stack without being where it is wrong. */
#pragma once

#include "tools/crash/model.h"

enum st_frame_class {
    ST_CLASS_PROGRAM,
    ST_CLASS_RUNTIME,          /* the C library, a sanitizer, the scheduler */
    ST_CLASS_STANDARD_LIBRARY, /* generic code, which may fail a check on its caller's behalf */
    ST_CLASS_MAYBE_LIBC,       /* "raise" or "abort", with nothing to say whose it is */
    ST_CLASS_REPORTER,         /* it reports a failure, whose handlers may be the program's own */
    ST_CLASS_TRACER,           /* likewise, but never the failure of code that was interrupted */
    ST_CLASS_CHECK,            /* its caller has failed */
    ST_CLASS_TRAP, /* its caller was interrupted, by a signal, a fault or an interrupt */
};

/* For the functions of one stack. */
struct st_classifier {
    bool is_kernel;
    const char *runtime_library; /* the last module that was found to be one, or NULL */
};

/* `function` is in the frame's inline chain. */
enum st_frame_class st_classify(struct st_classifier *classifier,
                                const struct st_crash_frame *frame,
                                const struct symtrail_frame *function);

/* Likewise, but ST_CLASS_RUNTIME stands for all that cannot tell two crashes apart. It is faster.
 */
enum st_frame_class st_classify_coarsely(struct st_classifier *classifier,
                                         const struct st_crash_frame *frame,
                                         const struct symtrail_frame *function);

/* Whether this is the path of a shared C library. */
bool st_is_libc(const char *path);

/*
 * Whether the name is in a list that ends with NULL. In an entry, * stands for any text. After an
 * entry, the name may go on with parameters, a version or a clone's suffix.
 */
bool st_is_listed(const char *name, const char *const *list);
