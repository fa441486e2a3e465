/* Lines of source files, for those that are on this machine. Any thread may ask. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "base/map.h"

#define ST_LARGEST_SOURCE (16 * ST_MIB)

struct st_source_lines {
    pthread_mutex_t lock;
    struct st_map by_path; /* to an index in `files`, plus one */
    ST_VEC(struct st_source_file) files;
    size_t size;
};

void st_source_lines_init(struct st_source_lines *sources);
void st_source_lines_free(struct st_source_lines *sources);

/* Appends the line, escaped and without its indent. False if there is no such line. */
bool st_put_source_line(struct st_buffer *out, struct st_source_lines *sources, const char *path,
                        uint32_t line);
