/*
 * The table that Go's runtime prints stack traces from, which stripping leaves in place.
 * Go's runtime/symtab.go and runtime/runtime2.go define it.
 */
#pragma once

#include "formats/elf/elf.h"
#include "table/function_list.h"

/* The layouts, by the release that brought them. */
enum st_go_version {
    ST_GO_1_16,
    ST_GO_1_18,
    ST_GO_1_20,
};

struct st_pclntab {
    struct st_function_list function_list; /* its names are the table's whole section */

    /* The rest is private to formats/go/. Offsets are in that section. */
    struct st_elf *elf;
    const struct st_elf_section *section;
    struct st_cursor content;
    enum st_go_version version;
    uint8_t quantum; /* the size of the smallest instruction */
    uint8_t word_size;
    uint64_t start; /* of the header */
    uint64_t function_count;
    uint64_t names;
    uint64_t units;
    uint64_t files;
    uint64_t runs;
    uint64_t functions;
    uint64_t text_addr; /* what functions' addresses count from */

    /* The section of the inline trees, if they were found; and what their places count from. */
    struct st_lazy_section *trees;
    uint64_t tree_base;
};

/* A function's record. Its tables are offsets from `runs`, and 0 if it has none. */
struct st_go_function {
    uint32_t name;
    uint32_t sp_table;
    uint32_t file_table;
    uint32_t line_table;
    uint32_t call_table;
    uint32_t unit;
    uint8_t flags;
    bool has_tree;
    uint64_t tree;
};

/* Whether the file may have the table. It reads only headers. */
bool st_pclntab_may_be_in(const struct st_elf *elf);

/*
 * Lists the functions into a function list that st_function_list_init has prepared. The ELF file
 * must outlive it. If there is no table, it fails with ENOENT.
 */
bool st_pclntab_read(struct st_pclntab *table, struct st_elf *elf, struct st_error *err);

/* Finds the table, which is all that formats/go/frames.h needs. It leaves nothing to free. */
bool st_pclntab_open(struct st_pclntab *table, struct st_elf *elf, struct st_error *err);

/* The rest is private to formats/go/. */

/* Of the addresses in the list of functions and in their records. */
ST_INLINE unsigned st_pclntab_field_size(const struct st_pclntab *table)
{
    return table->version >= ST_GO_1_18 ? 4 : table->word_size;
}

/* A function's table gives a value to each run of its instructions. */
struct st_go_runs {
    struct st_cursor in;
    uint8_t quantum;
    bool has_begun;
    uint32_t value;
    uint64_t start; /* these two are offsets in the function */
    uint64_t end;
};

struct st_go_runs st_go_runs_at(const struct st_pclntab *table, uint32_t place);
bool st_go_next_run(struct st_go_runs *runs);

/* A cursor at `base + offset` in the table's section. */
struct st_cursor st_pclntab_at(const struct st_pclntab *table, uint64_t base, uint64_t offset);

bool st_go_read_function(const struct st_pclntab *table, uint64_t place,
                         struct st_go_function *function);

/* Whether `trees` and `tree_base` lead to sound calls for the functions that are tried. */
bool st_go_trees_are_sound(const struct st_pclntab *table);

/* See st_function_list.describe. */
bool st_go_describe(const struct st_function_list *function_list,
                    const struct st_listed_function *function, struct st_sketch *sketch,
                    struct st_error *err);
