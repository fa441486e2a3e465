/* Whether a program can call a function, as far as its debug data tells. */
#pragma once

#include "rust/index.h"

/*
 * True only if the method of a type that is not generic was compiled, and the linker has discarded
 * every copy. One that is not mentioned at all may have been inlined without a trace, as by LTO.
 */
bool st_rust_method_is_unused(struct st_rust_index *index, const char *space, const char *type,
                              const char *method);

/* Whether the debug data has a function of a namespace whose name starts like this. */
bool st_rust_has_function(struct st_rust_index *index, const char *space, const char *start);
