/* An output file that appears whole or not at all. */
#pragma once

#include "base/error.h"

struct st_output {
    int fd;
    const char *name; /* for messages */

    /* The rest is private. */
    char *path;      /* where the file goes; NULL if fd is written in place */
    char *temporary; /* its name until then; NULL while it has none */
};

/*
 * Opens `path`, which must outlive the output; NULL and "-" mean standard output. A device, a
 * pipe and an open descriptor are written in place. A file has no name until it is finished, where
 * the file system allows, so even a killed process leaves nothing behind. Opening and finishing
 * both refuse a file that has turned out to be an input (io/overwrite.h).
 */
bool st_output_open(struct st_output *output, const char *path, struct st_error *err);

/* The open descriptor of a regular file that `path` stands for, as /dev/stdout may; else -1. */
int st_output_descriptor(const char *path);

/* Closes the output and puts the file in its place. */
bool st_output_finish(struct st_output *output, struct st_error *err);

/* Closes the output and leaves the path as it was. It does nothing after st_output_finish. */
void st_output_discard(struct st_output *output);

/* Whether the descriptor is a terminal whose user has not asked for plain text. */
bool st_wants_colour(int fd);
