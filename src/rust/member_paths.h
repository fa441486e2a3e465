/*
 * The private parts of a crate's types, reached by their names. Not thread-safe.
 *
 * A path is a string literal such as "inner*state". Its steps are:
 *
 *     name    the nearest member of that name, at any depth of structs; a dot separates two
 *     ?       the first field of an enum's live variant; any other value stays as it is
 *     *       what a pointer, an Arc or a slice points at, also from inside an Option
 *
 * Structs that only wrap a value need no step, so a path survives most changes of a crate's
 * layout. One that does not fit gives a value with no type, as does any step from such a value.
 */
#pragma once

#include "rust/values.h"

/* Set `reader`, and zero the rest. */
struct st_member_paths {
    struct st_value_reader *reader;
    enum st_fault fault; /* the last that a step has met; it stays until the caller clears it */

    /* The rest is private. */
    struct st_map runs;
    st_rust_values parts;
};

void st_member_paths_free(struct st_member_paths *paths);

struct st_rust_value st_follow(struct st_member_paths *paths, struct st_rust_value value,
                               const char *path);

/* Reads what is at the end of a path as a number of up to 64 bits. *number is 0 on failure. */
bool st_follow_number(struct st_member_paths *paths, struct st_rust_value value, const char *path,
                      uint64_t *number);

/* The same, where a failure may count as 0. */
ST_INLINE uint64_t st_follow_peek(struct st_member_paths *paths, struct st_rust_value value,
                                  const char *path)
{
    uint64_t number;
    st_follow_number(paths, value, path, &number);
    return number;
}

/* Reads the std::time::Instant at the end of a path, as nanoseconds of CLOCK_MONOTONIC. */
bool st_follow_instant(struct st_member_paths *paths, struct st_rust_value value, const char *path,
                       uint64_t *ns);

/* What a value is behind any number of references. */
struct st_rust_value st_dereference(struct st_member_paths *paths, struct st_rust_value value);

/* A suspended coroutine's local or argument, dereferenced. */
struct st_rust_value st_coroutine_variable(struct st_member_paths *paths,
                                           struct st_rust_value coroutine, const char *name);
