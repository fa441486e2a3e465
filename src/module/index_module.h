/* An index as a module, or in front of one. */
#pragma once

#include "formats/index/reader.h"

bool st_index_module_load(struct st_module *module, struct st_error *err);

/* Makes a module that no lookup has used answer from an index that lives in its arena. */
void st_index_overlay(struct st_module *module, struct st_index *index);
