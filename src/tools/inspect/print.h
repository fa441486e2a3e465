/* The output of `symtrail inspect`. */
#pragma once

#include "base/buffer.h"
#include "tools/inspect/inspection.h"

/* These take a scanned file. The JSON is one object on one line. */
void st_put_inspection_text(struct st_buffer *out, const struct st_inspection *inspection);
void st_put_inspection_json(struct st_buffer *out, const struct st_inspection *inspection);

/* One line for each symbol of this name, or one that says that there is none. */
void st_put_named_symbols(struct st_buffer *out, const struct st_inspection *inspection,
                          const char *name, bool as_json);
