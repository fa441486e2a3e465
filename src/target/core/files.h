/* Private to target/core/: finding the files of a core, and refusing those of another build. */
#pragma once

#include "target/core/target.h"

/* What places a program or a library in memory. */
struct st_load_facts {
    struct st_build_id id;
    uint64_t entry; /* these four are ELF addresses */
    uint64_t lowest;
    uint64_t end;
    uint64_t dynamic; /* 0 in a static program */
};

/* Opens the program, from `exe` or else by its path, if it fits the auxiliary vector. */
struct st_file *st_core_open_program(struct st_core_target *target, struct st_error *err);

bool st_read_load_facts(const struct st_file *file, struct st_load_facts *facts,
                        struct st_error *err);

/* For st_file_opener.open, with a struct st_core_target as its context. */
struct st_file *st_core_open_mapped(void *context, const struct st_mapping *mapping,
                                    struct st_error *err);
