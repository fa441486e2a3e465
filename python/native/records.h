/* The library's results as Python objects. The GIL must be held. */
#pragma once

#include <Python.h>

#include "symbolize/normalized.h"

/* Adds the types Frame, Result and Normalized. False with an exception. */
bool st_python_add_records(PyObject *module);

/* New lists, or NULL with an exception. Equal strings and frames are made once. */
PyObject *st_python_results(const uint64_t *addresses, const struct symtrail_result *results,
                            size_t count);
PyObject *st_python_normalized(const uint64_t *addresses, const struct symtrail_normalized *records,
                               size_t count);

/*
 * Adds a Normalized, or a line of `symtrail normalize`, to a normalized source. Returns 1, 0 for a
 * line that holds no record, or -1 with an exception.
 */
int st_python_add_normalized(struct symtrail_source *source, PyObject *item);

/* Raises OSError, or MemoryError, and returns NULL. */
PyObject *st_python_fail(int code, const char *message);
