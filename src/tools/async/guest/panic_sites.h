/* The records of file, line and column that rustc puts in a program's constants for its panics. */
#pragma once

#include "tools/async/guest/program.h"

/*
 * Appends the runtime address of the one with the highest line in each of the program's own files,
 * which have relative paths. It stops at a few dozen files.
 */
void st_list_last_panic_sites(struct st_guest_image image, st_u64s *runtime_addrs);
