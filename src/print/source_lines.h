/*
 * The text of frames' lines. Debug data can name any path, and a file may have been edited since.
 * So a line is shown only from a file that the debug data proves it has seen. Any thread may ask.
 */
#pragma once

#include <pthread.h>
#include <symtrail/symtrail.h>

#include "base/buffer.h"
#include "base/dict.h"
#include "locate/settings.h"
#include "module/module.h"

#define ST_LARGEST_SOURCE (16 * ST_MIB)

struct st_source_options {
    bool is_off;
    st_paths folders; /* of --source-path */
};

struct st_source_lines {
    const struct st_source_options *options;

    /* The rest is private. */
    pthread_mutex_t lock;
    struct st_dict texts_by_path;
    struct st_dict sources_by_unit;
    struct st_dict sources_by_address;
    ST_VEC(struct st_source_text *) texts;
    ST_VEC(struct st_unit_source *) sources;
    size_t size;
};

/* The options must outlive them. */
void st_source_lines_init(struct st_source_lines *sources, const struct st_source_options *options);
void st_source_lines_free(struct st_source_lines *sources);

/*
 * Appends the line of `function`, which is in the inline chain at `elf_addr`, escaped and without
 * its indent. False if it cannot be shown, as when `module` is NULL.
 */
bool st_put_source_line(struct st_buffer *out, struct st_source_lines *sources,
                        struct st_module *module, uint64_t elf_addr,
                        const struct symtrail_frame *function);
