/* The modules that requests of llvm-symbolizer's protocol name, each opened once a build. */
#pragma once

#include "base/dict.h"
#include "base/text.h"
#include "locate/watch.h"
#include "symbolize/aliases.h"
#include "symbolize/source.h"
#include "symbolize/variables.h"

struct st_llvm_module {
    const struct st_text *name;
    bool is_build_id;
    const char *recorded_path;      /* of such a one, if a log tells it */
    struct symtrail_source *source; /* NULL until it is opened */
    struct st_variables variables;  /* these two are set with it */
    struct st_aliases aliases;
    const char *error; /* once opening has failed: the cause, without the name */
    struct st_watch watch;
    size_t pending; /* requests for it in the batch under way */
};

struct st_llvm_modules {
    struct symtrail *symbolizer;
    ST_VEC(struct st_llvm_module *) all;
    struct st_dict by_name;
    struct st_llvm_module *recent;
    struct st_arena arena;
};

void st_llvm_modules_init(struct st_llvm_modules *modules, struct symtrail *symbolizer);
void st_llvm_modules_free(struct st_llvm_modules *modules);

/* The module of this path, PATH:ARCH or build id, open or not. */
struct st_llvm_module *st_llvm_module_named(struct st_llvm_modules *modules, struct st_slice name,
                                            bool is_build_id);

/* Opens a module that has neither a source nor an error. */
bool st_llvm_module_open(struct st_llvm_modules *modules, struct st_llvm_module *module,
                         struct st_error *err);

/* Leaves it with neither a source nor an error. */
void st_llvm_module_close(struct st_llvm_module *module);
