/* Telling formats apart. st_module_open is the main user; see module/module.h. */
#pragma once

#include "formats/elf/elf.h"

/* Whether the file is an index, GSYM or Breakpad file with a build id. It reads only headers. */
bool st_format_build_id(const struct st_file *file, struct st_build_id *id);
