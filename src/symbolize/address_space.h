/*
 * An address space: files mapped at runtime addresses. It is a source, so symtrail_lookup takes
 * &space->source, and symtrail_close frees it.
 *
 * Any thread may look addresses up while another changes the mappings. Files are opened on first
 * use, through the symbolizer's cache, and stay open until the space is closed or trimmed.
 */
#pragma once

#include "symbolize/published.h"
#include "symbolize/source.h"
#include "symbolize/vma.h"

struct st_address_space {
    struct symtrail_source source;

    /* The rest is private. */
    struct st_published snapshot;
    pthread_mutex_t lock; /* for changes */
    struct st_file_set files;
    struct st_map names;
};

/* With no opener, files are found by path and build id, as locate/program_files.h does it. */
struct st_address_space *st_address_space_new(struct symtrail *symbolizer,
                                              const struct st_file_opener *opener,
                                              struct st_error *err);

/* These two copy what they need, and return false when memory is out. */

/* Replaces all mappings. They may come in any order; of two that overlap, the lower one is cut. */
bool st_address_space_set(struct st_address_space *space, const struct st_mapping *mappings,
                          size_t count);

/* Adds one mapping over whatever was there, as mmap does. */
bool st_address_space_add(struct st_address_space *space, const struct st_mapping *mapping);

/* A file that need not be mapped. It lasts until a close or a trim. NULL when memory is out. */
struct st_mapped_file *st_address_space_file(struct st_address_space *space,
                                             const struct st_mapping *mapping);

/* The VMA at an address, or a zero one. It opens no file. */
struct st_vma st_address_space_vma(struct st_address_space *space, uint64_t runtime_addr);

/* What is at a runtime address. Its pointers last until the space is closed or trimmed. */
struct st_location {
    struct st_query query; /* the module and ELF address, or the reason why there are none */
    struct st_vma vma;     /* zero if nothing is mapped; see vma.file->problem for a failure */
};

/* Whether it found a module and an ELF address in it. */
bool st_address_space_locate(struct st_address_space *space, uint64_t runtime_addr,
                             struct st_location *out);

/* The mappings as they are now. They last until st_address_space_leave. */
const struct st_vmas *st_address_space_enter(struct st_address_space *space);
void st_address_space_leave(struct st_address_space *space);
