/* Private to index.c: the units of .dwp and .dwo files, kept for as long as an index. */
#pragma once

#include "rust/index.h"

/*
 * The split unit of a skeleton, or NULL if no file has it. Offsets repeat from one .dwo file to the
 * next, so its DIEs are numbered from `first_ref` on.
 */
const struct st_unit *st_rust_keep_split_unit(struct st_rust_index *index,
                                              const struct st_unit *skeleton, st_die_ref first_ref);

void st_rust_close_split_files(struct st_rust_index *index);
