/* A batch's results as arrays of numbers, with no object for an address or a frame. */
#pragma once

#include <Python.h>

#include "symbolize/batch.h"

struct st_python_columns;

/* For a batch of this size; or NULL with an exception. */
struct st_python_columns *st_python_columns_new(size_t count);

/* Looks the batch up. It needs no GIL, and returns as symtrail_lookup does. */
int st_python_columns_fill(struct st_python_columns *self, const struct st_lookup_batch *batch);

/*
 * A tuple of the strings and then each column, as a bytearray; or NULL with an exception. The
 * strings of the batch's source must still be there.
 */
PyObject *st_python_columns_take(struct st_python_columns *columns);

void st_python_columns_free(struct st_python_columns *columns);
