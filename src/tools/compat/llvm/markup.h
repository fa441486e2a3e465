/*
 * llvm-symbolizer --filter-markup: a log with elements such as {{{bt:0:0x1234}}} becomes one with
 * names. LLVM's "Symbolizer Markup Format" specifies the elements.
 */
#pragma once

#include "base/buffer.h"
#include "tools/compat/llvm/modules.h"

struct st_markup_module {
    uint64_t id;
    const char *name;
    struct st_llvm_module *file;
};

struct st_markup_segment {
    uint64_t start; /* runtime addresses */
    uint64_t last;
    uint64_t elf_addr;
    const struct st_markup_module *module;
    char mode[4];
};

typedef ST_VEC(struct st_markup_segment) st_markup_segments;

/* All of it is private. */
struct st_markup {
    struct st_buffer out; /* filtered, and not yet written */
    struct st_llvm_modules files;
    struct st_map by_id;         /* to a struct st_markup_module */
    st_markup_segments segments; /* by address */

    /* A module and the segments that follow it make one line, which ends when other text comes. */
    const struct st_markup_module *line_module; /* NULL if no such line is open */
    st_markup_segments line_segments;
};

void st_markup_init(struct st_markup *markup, struct symtrail *symbolizer);
void st_markup_free(struct st_markup *markup);

/*
 * In these two, `context` is the filter. The first is false if there is something to say of the
 * line. It is filtered all the same, and an element that could not be used stays in it, in square
 * brackets.
 */
bool st_markup_filter(void *context, struct st_slice line, struct st_error *err);
bool st_markup_write(void *context, struct st_error *err); /* to standard output */

/* Call it after the last line, and before the last write. */
void st_markup_finish(struct st_markup *markup);
