/* What a unit says about the text of one of its source files. */
#pragma once

#include "formats/dwarf/die_reader.h"

#define ST_MD5_SIZE 16

/* A function, parameter or variable, and where its name stands. */
struct st_declared_name {
    const char *name; /* in the facts' arena */
    uint32_t line;
    uint32_t column; /* from 1; 0 if unknown */
};

struct st_source_facts {
    bool has_md5; /* DWARF 5, 6.2.4.1; clang and rustc write it, and gcc does not */
    uint8_t md5[ST_MD5_SIZE];
    ST_VEC(struct st_declared_name) names; /* in no order; left empty if there is a checksum */
    struct st_arena arena;
};

void st_source_facts_init(struct st_source_facts *facts);
void st_source_facts_free(struct st_source_facts *facts);

/* `path` is as lookups give it. */
void st_collect_source_facts(struct st_die_reader *die_reader, uint64_t unit_offset,
                             struct st_slice path, struct st_source_facts *facts);
