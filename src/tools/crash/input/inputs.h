/* The files of a run: those that are named, and all below the folders that are named. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

#define ST_DEEPEST_INPUT 64 /* levels of folders */

struct st_input {
    const char *path; /* "-" for standard input */
    bool is_named;    /* and not just found in a folder */
    int error;        /* an errno value, for a folder that cannot be listed or holds no file */
};

struct st_inputs {
    ST_VEC(struct st_input) list;
    struct st_arena arena;
};

void st_inputs_init(struct st_inputs *inputs);
void st_inputs_free(struct st_inputs *inputs);

/*
 * Adds a file, or a folder's files in order of name. Within a folder, links to folders are not
 * followed. A path that is missing is added, and fails when it is opened.
 */
void st_inputs_add(struct st_inputs *inputs, const char *path);

/*
 * Opens an input and returns its descriptor, or -1 with the cause in err, without the path. A pipe
 * or a device is opened only if it was named.
 */
int st_input_open(const struct st_input *input, struct st_error *err);
