/* Rust's names as people write them. */
#pragma once

#include "base/buffer.h"

/*
 * Appends a path of DWARF without its generic arguments and its "{async_fn#0}" parts. The symbol,
 * which may be empty, gives the type that an "{impl#0}" stands for.
 */
void st_put_rust_name(struct st_buffer *out, struct st_slice path, struct st_slice symbol);

/* Whether a source file, or NULL, is Rust's own or a dependency's. */
bool st_is_library_file(const char *file);

/* Fills err for a program that describes no Rust types, and returns false. */
bool st_fail_without_types(const char *path, struct st_error *err);
