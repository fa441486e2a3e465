/*
 * Values of Rust, C and C++ as people read them, much as Rust's {:?} writes them. What is long or
 * deep is cut.
 */
#pragma once

#include "rust/values.h"

#define ST_OPTIMIZED_OUT_TEXT "<optimized out>"
#define ST_UNREADABLE_TEXT "<unreadable>"

void st_put_rust_value(struct st_buffer *out, struct st_value_reader *reader,
                       struct st_rust_value value);
