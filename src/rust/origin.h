/* Whose code a source file is: the user's, or a library's. */
#pragma once

#include "rust/index.h"

/* Finds the program's own folder, and those of its dependencies. */
void st_rust_find_origins(struct st_rust_index *index);

/*
 * Whether a file is no Rust, or of the standard library, a runtime, or a crate that was fetched or
 * vendored. `index` is that of the module that names the file. Either may be NULL.
 */
bool st_rust_is_library(const struct st_rust_index *index, const char *file);

/*
 * Whether two types of one name in this namespace, which may be NULL, are surely the same. In
 * general they are not: macros repeat names, and a program may have two versions of a crate.
 */
bool st_rust_has_unique_names(const struct st_rust_index *index,
                              const struct st_rust_namespace *space);
