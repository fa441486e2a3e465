/* Private to target/core/: the notes of a core. */
#pragma once

#include "target/core/core.h"

/* Fills the core from one PT_NOTE segment. Its mappings get the files, in the notes' order. */
bool st_core_read_notes(struct st_core *core, const struct st_elf_segment *segment,
                        struct st_error *err);
