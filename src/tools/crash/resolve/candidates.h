/* Choosing the file of an image: which names are tried, in which order, and where --exe comes in.
 */
#pragma once

#include "tools/crash/resolve/libraries.h"

/* The module for an image; or NULL, with the reason and an account of it. */
struct st_module *st_choose_module(struct st_libraries *libraries, const struct st_crash_file *file,
                                   const struct st_file_validator *validator,
                                   enum symtrail_reason *reason, struct st_error *why);
