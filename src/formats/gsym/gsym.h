/* GSYM, version 1, as llvm-gsymutil writes it. */
#pragma once

#include "formats/elf/elf.h"
#include "table/function_list.h"

struct st_gsym {
    struct st_function_list function_list;
    struct st_build_id build_id;

    /* The rest is private. */
    struct st_lazy_section content;
    struct st_lazy_section strings;
    struct st_cursor files;
};

bool st_gsym_has_magic(const uint8_t *bytes, size_t size);

/* Whether these first bytes of a file are a GSYM header with a build id. */
bool st_gsym_build_id(const uint8_t *bytes, size_t size, struct st_build_id *id);

/* Lists the functions into a function list that st_function_list_init has prepared. */
bool st_gsym_read(struct st_gsym *gsym, const struct st_file *file, struct st_error *err);
