/* Errors as one line of text, built from the cause outwards. */
#pragma once

#include <errno.h>

#include "base/macros.h"

#define ST_ERROR_SIZE 1020

struct st_error {
    int code; /* an errno value; EINVAL for malformed input */
    char message[ST_ERROR_SIZE];
};

void st_error_set(struct st_error *err, int code, const char *format, ...) ST_PRINTF(3) ST_COLD;
void st_error_set_errno(struct st_error *err, int code, const char *format, ...)
    ST_PRINTF(3) ST_COLD;
void st_error_prefix(struct st_error *err, const char *format, ...) ST_PRINTF(2) ST_COLD;

ST_INLINE bool st_failed(void)
{
    return false;
}

/* Each of these fills err and is false, so that a function can `return st_fail(...)`. */

/* Malformed input. */
#define st_fail(err, ...) (st_error_set(err, EINVAL, __VA_ARGS__), st_failed())
/* Any other cause, under an errno value. */
#define st_fail_as(err, code, ...) (st_error_set(err, code, __VA_ARGS__), st_failed())
/* A failed system call: "TEXT: No such file or directory". */
#define st_fail_errno(err, ...) (st_error_set_errno(err, errno, __VA_ARGS__), st_failed())
#define st_fail_memory(err) st_fail_as(err, ENOMEM, "out of memory")
/* Puts "PLACE: " before the message that err already holds. */
#define st_fail_in(err, ...) (st_error_prefix(err, __VA_ARGS__), st_failed())

/*
 * How often memory has been out on this thread. Deep in a reader that can look like damage, or like
 * a file that is not there. So whoever keeps what was read compares the count before and after.
 */
unsigned st_memory_failures(void);

/* Counts one, as every error with ENOMEM does. Returns false. */
bool st_note_memory_failure(void) ST_COLD;

/* Where warnings go. Any thread may report one; `report` must allow for that. */
struct st_warner {
    void (*report)(void *context, const char *message);
    void *context;
};

void st_warn(const struct st_warner *warner, const char *format, ...) ST_PRINTF(2) ST_COLD;
