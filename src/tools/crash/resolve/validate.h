/* Holding a candidate for an image against all that the crash says of that image. */
#pragma once

#include "tools/crash/resolve/libraries.h"

/* It takes the clues from `first` on. Unless the fit is confirmed, `why` says what stands against.
 */
enum st_fit st_validate(struct st_parsed_crash *parsed, const struct st_crash_file *file,
                        const struct st_library_candidate *candidate, size_t first,
                        struct st_error *why);
