/* What `async status` prints. Its JSON drives the controls of editors: docs/async/editors.md. */
#pragma once

#include "tools/async/gdb/engine.h"

bool st_gdb_put_status(struct st_gdb_engine *engine, bool as_json, struct st_buffer *out,
                       struct st_error *err);

/* The root that was set, or those that are inferred, for people. */
bool st_gdb_put_root(struct st_gdb_engine *engine, struct st_buffer *out, struct st_error *err);
