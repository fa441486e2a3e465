/*
 * An address space: files mapped at runtime addresses. It is a source, so symtrail_lookup takes
 * &space->source, and symtrail_close frees it.
 *
 * Any thread may look addresses up while another changes the mappings. Files are opened on first
 * use, through the symbolizer's cache, and stay open until the space is closed or trimmed.
 */
#pragma once

#include "symbolize/mapped_file.h"
#include "symbolize/published.h"
#include "symbolize/source.h"

/* A mapping as the space keeps it. */
struct st_vma {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t inode;
    uint64_t base;                /* where the file's first byte is mapped; 0 if it is not */
    struct st_mapped_file *image; /* NULL in anonymous memory, unless that can be the file's .bss */
    const char *name;             /* a text, or NULL */
    uint32_t flags;               /* of its mapping */
    bool has_file;
};

/* The mappings at one moment. */
struct st_vmas {
    struct st_version version;
    size_t count;
    uint64_t *ends; /* of each area, for searching */
    struct st_vma items[];
};

struct st_address_space {
    struct symtrail_source source;
    struct st_published areas; /* a struct st_vmas */

    /* The rest is private. */
    pthread_mutex_t lock; /* for changes */
    struct st_file_set home;
    struct st_map names;
};

/* With no host, files are found by path and build id, as locate/finder.h does it. */
struct st_address_space *st_address_space_new(struct symtrail *symbolizer,
                                              const struct st_file_opener *host,
                                              struct st_error *err);

/* These two copy what they need, and return false when memory is out. */

/* Replaces all mappings. They may come in any order; of two that overlap, the lower one is cut. */
bool st_address_space_set(struct st_address_space *space, const struct st_mapping *mappings,
                          size_t count);

/* Adds one mapping over whatever was there, as mmap does. */
bool st_address_space_add(struct st_address_space *space, const struct st_mapping *mapping);

/* The area at an address, or a zero one. It opens no file. */
struct st_vma st_address_space_vma(struct st_address_space *space, uint64_t runtime_addr);

/* What is at a runtime address. Its pointers last until the space is closed or trimmed. */
struct st_location {
    struct st_query query; /* the module and ELF address, or the reason why there are none */
    struct st_vma area;    /* zero if nothing is mapped; see area.image->problem for a failure */
};

/* Whether it found a module and an ELF address in it. */
bool st_address_space_locate(struct st_address_space *space, uint64_t runtime_addr,
                             struct st_location *out);

/* The area at a place that a search of `ends` gave, if it holds the address; or NULL. */
ST_INLINE const struct st_vma *st_vma_at(const struct st_vmas *areas, size_t place,
                                         uint64_t runtime_addr)
{
    bool holds = place < areas->count && areas->items[place].start <= runtime_addr;
    return holds ? &areas->items[place] : NULL;
}

/* The ELF address of an address in an area whose image is settled and open. */
ST_INLINE bool st_vma_elf_addr(const struct st_vma *area, uint64_t runtime_addr, uint64_t *elf_addr)
{
    const struct st_mapped_file *image = area->image;
    if (ST_LIKELY(image->segment_count > 0 && !(area->flags & ST_MAPPING_WHOLE_MODULE))) {
        return st_mapped_file_addr_of_offset(image, runtime_addr - area->start + area->file_offset,
                                             elf_addr);
    }
    *elf_addr = runtime_addr - area->base + image->lowest_elf_addr;
    return area->base != 0;
}
