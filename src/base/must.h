/*
 * Allocation in code that only the commands run. A command cannot go on without memory, so it stops
 * with a message, and its output file never appears. A library must not stop its host: it returns
 * ENOMEM (base/error.h), and so does code that allocates as much as an input asks for.
 */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/vec.h"

_Noreturn void st_die_of_memory(void) ST_COLD;

/* The value of an allocation, or of a call that is false or NULL only when memory is out. */
#define st_must(...)                                                                               \
    ({                                                                                             \
        __auto_type st_must_value = (__VA_ARGS__);                                                 \
        if (ST_UNLIKELY(!st_must_value)) {                                                         \
            st_die_of_memory();                                                                    \
        }                                                                                          \
        st_must_value;                                                                             \
    })

/* Appends one item. */
#define st_vec_add(vec, ...) (st_vec_push(vec, __VA_ARGS__) ? (void)0 : st_die_of_memory())

/* A zeroed object on the heap, or `count` of them. */
#define st_xnew(type) ((type *)st_xcalloc(1, sizeof(type)))
#define st_xnew_array(type, count) ((type *)st_xcalloc(count, sizeof(type)))
void *st_xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));

/* A C string in the arena, with ST_SLACK readable bytes after it. */
char *st_arena_string(struct st_arena *arena, struct st_slice content)
    __attribute__((returns_nonnull));
const char *st_arena_format(struct st_arena *arena, const char *format, ...) ST_PRINTF(2);
