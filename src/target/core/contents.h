/*
 * Private to target/core/: the bytes of a core, which may be compressed.
 *
 * A core can be larger than our memory, and most of it is zeros, such as the untouched parts of
 * stacks. So it is expanded into a sparse file that has no name.
 */
#pragma once

#include "formats/elf/elf.h"
#include "io/file.h"

#define ST_MAX_EXPANDED_CORE_GIB 256
#define ST_MAX_EXPANDED_MINIDUMP_MIB 512

/* Fails unless we can unwind the processes of the machine in this header. */
bool st_core_check_machine(const struct st_elf *elf, struct st_error *err);

/* Compressed data that is damaged or cut short gives a warning, and the core up to there. */
struct st_file *st_core_file_open(const char *path, bool map, const struct st_warner *warner,
                                  struct st_error *err);
