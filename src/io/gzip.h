/* Writing gzip. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

/* Writes the content as one gzip member. */
bool st_write_gzip(int fd, struct st_slice content, struct st_error *err);
