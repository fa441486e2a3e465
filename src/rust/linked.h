/* Whether a program can call a function, as far as its debug data tells. */
#pragma once

#include "rust/index.h"

enum st_rust_use {
    ST_RUST_MAY_BE_USED,
    ST_RUST_USED_IN_ITS_CRATE, /* it is inlined there, and no other copy is left */
    ST_RUST_UNUSED,
};

/*
 * Of the method of a type that is not generic. Only copies that the linker has discarded prove
 * anything: a method that is not mentioned at all may have been inlined without a trace, as by LTO.
 */
enum st_rust_use st_rust_method_use(struct st_rust_index *index, const char *space,
                                    const char *type, const char *method);

/* Whether the debug data has a function of a namespace whose name starts like this. */
bool st_rust_has_function(struct st_rust_index *index, const char *space, const char *start,
                          bool must_be_out_of_line);
