/* Running a line program (DWARF 5, 6.2.5). */
#pragma once

#include "formats/dwarf/line_header.h"
#include "table/reader.h"

/* Adds the program's rows and sequences to the builder, as far as job->layout holds their code. */
bool st_line_run(struct st_line_header *header, const struct st_cu_job *job,
                 const struct st_module_code *code, bool skips_line_zero, struct st_error *err);
