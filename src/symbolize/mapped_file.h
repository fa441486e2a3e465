/* A mapped file: a file as one address space knows it. It is found and opened on first use. */
#pragma once

#include "base/dict.h"
#include "locate/program_files.h"
#include "module/cache.h"
#include "procfs/maps.h"

/* How an address space gets at its files. */
struct st_file_opener {
    /*
     * Opens the file behind a mapping, whose path is a C string. Several threads may call it, for
     * different files. Fail with ENOENT if it is nowhere, and ESTALE if only another build is.
     * If this is NULL, st_find_mapped_file serves.
     */
    struct st_file *(*open)(void *context, const struct st_mapping *mapping, struct st_error *err);
    void *context;
    bool warns;           /* of each file that cannot be used, once */
    bool follows_changes; /* a file that is written to changes in the address space too */
};

/* What the mapped files of one address space share. */
struct st_file_set {
    struct st_file_opener opener;
    struct st_cache *cache;
    struct st_arena arena;
    struct st_dict by_key;
    ST_VEC(struct st_mapped_file *) files;
};

struct st_mapped_file_segment {
    uint64_t file_offset; /* as mappings count it: in an APK, from the start of the archive */
    uint64_t file_size;
    uint64_t memory_size;
    uint64_t elf_addr;
};

struct st_mapped_file {
    _Atomic bool is_settled; /* opening was tried; what follows `mapping` is then fixed */
    struct st_file_set *file_set;
    struct st_mapping mapping; /* one of its own; the path is a text of base/text.h */

    struct st_cached *cached;                /* NULL if it could not be opened */
    struct st_mapped_file_segment *segments; /* code first; none if the file has only debug data */
    size_t segment_count;
    uint64_t lowest_elf_addr;
    const char *path;          /* a text: that of the file that was opened */
    const char *build_id_text; /* or NULL */
    enum symtrail_reason reason;
    const char *problem;            /* with a reason: the error's message */
    bool is_needed;                 /* see st_file_set_sweep */
    _Atomic uint64_t code_checksum; /* with bit 32 set; 0 until it is asked for */
    pthread_mutex_t lock;
};

/* These four are for one thread at a time. The opener may be NULL. */
void st_file_set_init(struct st_file_set *file_set, struct st_cache *cache,
                      const struct st_file_opener *opener);
void st_file_set_free(struct st_file_set *file_set);

/* The mapped file behind a mapping. NULL when memory is out. */
struct st_mapped_file *st_mapped_file_for(struct st_file_set *file_set,
                                          const struct st_mapping *mapping);

/* Closes the mapped files that are not marked as needed, and clears the marks. */
void st_file_set_sweep(struct st_file_set *file_set);

/* Finds a mapping's file by its path and build id, as locate/program_files.h does. */
struct st_file *st_find_mapped_file(const struct st_settings *settings,
                                    const struct st_mapping *mapping, enum st_index_use index_use,
                                    struct st_error *err);

/* Opens the file and reads its headers, but no debug data. False when memory is out. */
bool st_mapped_file_settle(struct st_mapped_file *mapped);

/* Why the mapped file has no open file, or 0. Any thread may call it. */
ST_INLINE enum symtrail_reason st_mapped_file_open(struct st_mapped_file *mapped)
{
    return ST_LIKELY(mapped->is_settled) || st_mapped_file_settle(mapped) ? mapped->reason
                                                                          : SYMTRAIL_OUT_OF_MEMORY;
}

/* See symtrail_normalized. The mapped file must be open. Any thread may call it. */
uint32_t st_mapped_file_code_checksum(struct st_mapped_file *mapped);

/* Whether its file, or a debug file in use, was written to. */
bool st_mapped_file_is_outdated(const struct st_mapped_file *mapped);

/* The ELF address of an offset in the file, or past its end in .bss. */
ST_INLINE bool st_mapped_file_addr_of_offset(const struct st_mapped_file *mapped,
                                             uint64_t file_offset, uint64_t *elf_addr)
{
    const struct st_mapped_file_segment *end = mapped->segments + mapped->segment_count;
    for (const struct st_mapped_file_segment *segment = mapped->segments; segment < end;
         segment++) {
        if (ST_LIKELY(file_offset - segment->file_offset < segment->file_size)) {
            *elf_addr = file_offset - segment->file_offset + segment->elf_addr;
            return true;
        }
    }
    for (const struct st_mapped_file_segment *segment = end; segment-- > mapped->segments;) {
        if (file_offset - segment->file_offset < segment->memory_size) {
            *elf_addr = file_offset - segment->file_offset + segment->elf_addr;
            return true;
        }
    }
    return false;
}
