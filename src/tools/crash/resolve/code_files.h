/*
 * The files that bare addresses may lie in, and where their calls end. A loader moves a file by
 * whole pages, so an address keeps its offset in the page, and only the calls that end at that
 * offset matter. They are found on first use. Any thread may ask.
 */
#pragma once

#include "base/dict.h"
#include "symbolize/symbolizer.h"

#define ST_PAGE_BITS 12
#define ST_PAGE_SIZE (1U << ST_PAGE_BITS)
#define ST_MOST_CODE_FILES 4096 /* of the symbol paths */
#define ST_LARGEST_CODE (1024 * ST_MIB)

struct st_code_file {
    struct st_elf *elf;
    uint64_t code_start; /* ELF addresses: the first page with code, and the end of the last code */
    uint64_t code_end;
    uint64_t image_start; /* of all that is loaded */
    uint64_t image_end;
    size_t page_count; /* of the code */

    /* The rest is private. */
    struct symtrail *symbolizer;
    struct st_file *own_file; /* NULL if `elf` is a module's */
    struct st_arena arena;
    pthread_mutex_t lock;
    bool has_tried_module;
    struct st_module *module;
    bool has_slots;
    struct st_map slots;
    _Atomic(uint64_t *) calls_by_offset[ST_PAGE_SIZE];
};

typedef ST_VEC(struct st_code_file *) st_code_file_list;

/* All of it is private. */
struct st_code_files {
    struct symtrail *symbolizer;
    pthread_mutex_t lock;
    struct st_dict by_module;
    st_code_file_list all;
    bool has_listed;
    st_code_file_list listed;
    bool has_sought_libc;
    struct st_code_file *libc;
};

void st_code_files_init(struct st_code_files *files, struct symtrail *symbolizer);
void st_code_files_free(struct st_code_files *files);

/* These two are NULL for a file without code, or of a machine whose calls we do not know. */
struct st_code_file *st_code_file_of(struct st_code_files *files, struct st_module *module);
struct st_code_file *st_installed_libc(struct st_code_files *files);

/* The programs and libraries in the symbol paths, one for each build id. */
const st_code_file_list *st_listed_code_files(struct st_code_files *files);

/* It is opened on first use, since that may start a search for debug data. NULL on failure. */
struct st_module *st_code_file_module(struct st_code_file *file);

/* A bit for each page of the code: whether a call ends at this offset in it. */
const uint64_t *st_calls_at_offset(struct st_code_file *file, unsigned offset);

/* The function that the loader puts in a slot of the file's own; or 0, as for an import. */
uint64_t st_code_file_slot(struct st_code_file *file, uint64_t elf_addr);
