/*
 * The types of C and C++, as the Rust types that have their layout, so that one printer serves all
 * three languages. They come from an index that `is_for_c`, and are never classified.
 *
 * Typedefs and qualifiers are looked through. The members of base classes and of anonymous structs
 * and unions count as the type's own.
 */
#pragma once

#include "rust/types.h"

/* What a type's kind does not say. */
enum st_c_role {
    ST_C_PLAIN,
    ST_C_CHAR,       /* the integer that text is made of */
    ST_C_ENUM,       /* an integer with `variants` */
    ST_C_REFERENCE,  /* a pointer */
    ST_C_X87,        /* a float of 80 bits */
    ST_C_INCOMPLETE, /* a struct that is only declared */
};

/* For st_rust_type_at. */
void st_c_describe(struct st_rust_type *type, struct st_die die);

/* As st_rust_load. */
struct st_rust_type *st_c_load(struct st_rust_type *type);

/* The number of items in one dimension of an array. False unless that is a constant. */
bool st_c_dimension(const struct st_die *subrange, uint64_t *count);
