/* An index as a module, or in front of one. */
#pragma once

#include "formats/index/reader.h"
#include "module/module.h"

bool st_index_module_load(struct st_module *module, struct st_error *err);

/* Puts the index with a new module's build id in front of it, if it is of that very build. */
void st_index_use_cached(struct st_module *module);

/* Whether the index was made from an ELF module's files. */
bool st_index_fits_module(const struct st_index *index, const struct st_module *module);

/* The most that a module's debug data can give, as far as its headers tell. */
ST_INLINE enum st_grade st_module_grade(const struct st_module *module)
{
    if (!module->reader) {
        return ST_GRADE_NONE;
    }
    return module->reader->is_partial ? ST_GRADE_PARTIAL : ST_GRADE_WHOLE;
}
