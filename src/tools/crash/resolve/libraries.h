/*
 * The programs and libraries that a run's crashes name. Each name is searched for once and each
 * file is read once; modules stay open as long as the symbolizer. A crash that is later than the
 * search, as on a live log, gets the file that has taken its place since. Any thread may ask.
 */
#pragma once

#include "symbolize/symbolizer.h"
#include "tools/crash/log/parsed_crash.h"
#include "tools/crash/resolve/code_files.h"

struct st_libraries {
    struct symtrail *symbolizer;
    struct st_module *program; /* the one that the user named, as it was at first; or NULL */
    struct st_code_files code_files;

    /* The rest is private. */
    pthread_mutex_t lock;
    struct st_dict by_name;
    ST_VEC(struct st_library *) all;
};

/* `program` may be NULL. Free the libraries also after a failure. */
bool st_libraries_init(struct st_libraries *libraries, struct symtrail *symbolizer,
                       const char *program, struct st_error *err);
void st_libraries_free(struct st_libraries *libraries);

/*
 * The module for one of a crash's files, under any name that it may have. Without one, why->code is
 * ENOENT if no file was found, ESTALE if there is only another build, and else EIO.
 */
struct st_module *st_choose_module(struct st_libraries *libraries, struct st_parsed_crash *parsed,
                                   const struct st_crash_file *file, struct st_error *why);
