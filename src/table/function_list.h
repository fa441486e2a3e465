/*
 * A reader for the formats that are a list of functions, each with its lines and inlined calls.
 *
 * The format lists the functions when it is opened, and describes one on demand. Runs of
 * neighbouring functions are the units.
 */
#pragma once

#include "base/map.h"
#include "table/reader.h"
#include "table/symbols.h"

/* Inlined calls may nest this deep. */
#define ST_FUNCTION_LIST_MAX_DEPTH 1024

struct st_listed_function {
    uint64_t elf_addr;
    uint32_t size;  /* 0 if it is not known */
    uint32_t name;  /* strings are offsets in the function list's `names` */
    uint64_t place; /* where the format has its description; 0 if it is only a symbol */
};

/* The description of one function under way. Addresses outside it are clamped to it. */
struct st_sketch {
    uint32_t scope;  /* the function's own */
    st_u64s work[4]; /* for the format's use; their content is undefined at first */

    /* The rest is private. */
    struct st_builder *builder;
    const struct st_listed_function *function;
    uint32_t offset; /* of the function in its unit */
    uint32_t size;
    size_t first_row;
    struct st_map files;
    struct st_map functions;
};

/* A format's own struct begins with this one. */
struct st_function_list {
    struct st_reader reader;
    ST_VEC(struct st_listed_function) functions;
    struct st_lazy_section *names;

    /* Any thread may call it. */
    bool (*describe)(const struct st_function_list *function_list,
                     const struct st_listed_function *function, struct st_sketch *sketch,
                     struct st_error *err);
    void (*close)(struct st_function_list *function_list); /* optional */
};

/* Makes a zeroed function list a reader, which must be closed from then on. */
void st_function_list_init(struct st_function_list *function_list, const char *path,
                           const struct st_module_code *code, struct st_arena *arena,
                           const struct st_warner *warner);

/* Sorts the functions. Of two that overlap the later wins, and at one address the first listed. */
void st_function_list_finish(struct st_function_list *function_list);

/* Adds the code that the functions span, for a format that has no sections. */
bool st_function_list_add_regions(const struct st_function_list *function_list,
                                  st_regions *regions);

/* Adds a symbol for each function. False when memory is out. */
bool st_function_list_add_symbols(const struct st_function_list *function_list, uint8_t source,
                                  st_symbols *symbols);

/* The number of a file. A directory of 0 is none. Running out of memory fails the unit later. */
uint32_t st_sketch_file(struct st_sketch *sketch, uint32_t directory, uint32_t name);

/* The position from this address on; file 0 for none. Addresses must not descend. */
void st_sketch_line(struct st_sketch *sketch, uint64_t elf_addr, uint32_t file, uint32_t line);

/* Adds a call that was inlined into `parent`, and returns its scope. */
uint32_t st_sketch_call(struct st_sketch *sketch, uint32_t parent, uint32_t name, uint32_t file,
                        uint32_t line);

/* Gives bytes to a scope. Where ranges overlap, the scope that was added last has them. */
void st_sketch_range(struct st_sketch *sketch, uint32_t scope, uint64_t elf_addr, uint64_t size);
