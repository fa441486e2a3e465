/* A profile's distinct frames with all that is known of each, for viewers that do their own sums.
 */
#pragma once

#include "profile_data/labels.h"

enum st_frame_kind {
    ST_FRAME_OF_USER,
    ST_FRAME_OF_LIBRARY,
    ST_FRAME_OF_KERNEL,
    ST_FRAME_OF_NOBODY, /* [incomplete], a state or a command */
    ST_FRAME_KINDS,
};

extern const char *const st_frame_kind_names[ST_FRAME_KINDS];

struct st_table_frame {
    uint32_t name; /* these three are numbers of strings; string 0 is empty */
    uint32_t module;
    uint32_t file;
    uint32_t line;
    enum st_frame_kind kind;
    bool is_inlined;
    bool has_namesake;
};

struct st_frame_table {
    struct st_labels labels;
    ST_VEC(struct st_table_frame) frames; /* by label */
    struct st_interner strings;           /* printable */
};

void st_frame_table_build(struct st_frame_table *table, const struct st_profile *profile);
void st_frame_table_free(struct st_frame_table *table);
