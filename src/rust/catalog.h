/*
 * What one ELF file's DWARF says of Rust types, statics and vtables.
 *
 * Opening makes one pass over the units. Types are read when they are first asked for: see
 * rust/types.h. A catalog belongs to one thread at a time.
 */
#pragma once

#include "module/module.h"

struct st_rust_index;

/*
 * The module must outlive the result. If it has no Rust types, the code in err is ENODATA, and the
 * message names the Cargo setting to add. A program with no async function is no failure.
 */
struct st_rust_index *st_rust_index_open(struct st_module *module, struct st_error *err);
void st_rust_index_close(struct st_rust_index *catalog);
