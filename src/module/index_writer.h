/* A module's tables as the bytes of an index. docs/symbolize/index.md describes the format. */
#pragma once

#include "base/buffer.h"
#include "module/module.h"

/*
 * Appends to an empty buffer. The units of both tiers must have been built. Only an index for the
 * cache has the files' stamps, which mean nothing on another machine.
 */
bool st_index_write(struct st_module *module, bool is_for_cache, struct st_buffer *out,
                    struct st_error *err);
