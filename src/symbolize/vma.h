/*
 * The mappings of an address space, as the kernel keeps them: sorted, and without overlaps. A VMA
 * (virtual memory area) is one of them. This list is for one thread, and changes in place;
 * symbolize/address_space.h shares one between threads, and opens its files.
 */
#pragma once

#include "symbolize/lookup.h"
#include "symbolize/mapped_file.h"

/* The list needs only `start` and `end`. Where it cuts a VMA's front, `file_offset` follows. */
struct st_vma {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t inode;
    uint64_t base;               /* where the file's first byte is mapped; 0 if it is not */
    struct st_mapped_file *file; /* NULL in anonymous memory, unless that can be the file's .bss */
    const char *name;            /* the `chars` of a text, or NULL */
    void *owner;                 /* for the list's user */
    uint32_t flags;              /* of its mapping */
    bool has_file;
};

/* A zeroed one is empty. */
struct st_vmas {
    size_t count;
    struct st_vma *items;
    uint64_t *ends; /* of each item, for searching */
    size_t capacity;
};

/* These three return false when memory is out, and leave the list as it was. */

/* Adds one over whatever was there, as mmap does. */
bool st_vmas_map(struct st_vmas *vmas, const struct st_vma *added);

/* Adds one in any order. Call st_vmas_sort before any other use. */
bool st_vmas_append(struct st_vmas *vmas, const struct st_vma *added);
bool st_vmas_copy(struct st_vmas *to, const struct st_vmas *from);

/* Of two that overlap, the lower one is cut. */
void st_vmas_sort(struct st_vmas *vmas);
void st_vmas_free(struct st_vmas *vmas);

/* The VMA at a place that a search of `ends` gave, if it holds the address; or NULL. */
ST_INLINE struct st_vma *st_vma_at(const struct st_vmas *vmas, size_t place, uint64_t runtime_addr)
{
    bool holds = place < vmas->count && vmas->items[place].start <= runtime_addr;
    return holds ? &vmas->items[place] : NULL;
}

/* The VMA that holds the address, or NULL. It lasts until the list changes. */
struct st_vma *st_vmas_find(const struct st_vmas *vmas, uint64_t runtime_addr);

/* Why a VMA, which may be NULL, has no open file; or 0. It opens the file on first use. */
ST_INLINE enum symtrail_reason st_vma_open(const struct st_vma *vma)
{
    return ST_LIKELY(vma && vma->file) ? st_mapped_file_open(vma->file) : SYMTRAIL_UNMAPPED;
}

/* The ELF address of an address in a VMA whose file is open. */
ST_INLINE bool st_vma_elf_addr(const struct st_vma *vma, uint64_t runtime_addr, uint64_t *elf_addr)
{
    const struct st_mapped_file *mapped = vma->file;
    if (ST_LIKELY(mapped->segment_count > 0 && !(vma->flags & ST_MAPPING_WHOLE_MODULE))) {
        return st_mapped_file_addr_of_offset(mapped, runtime_addr - vma->start + vma->file_offset,
                                             elf_addr);
    }
    *elf_addr = runtime_addr - vma->base + mapped->lowest_elf_addr;
    return vma->base != 0 || (vma->start == 0 && (vma->flags & ST_MAPPING_WHOLE_MODULE));
}

/* The module and ELF address at an offset in a file, which it opens; or why there are none. */
struct st_query st_query_of_file_offset(struct st_mapped_file *mapped, uint64_t file_offset);

/* The query that stands for an address with no module. */
struct st_query st_vma_miss(const struct st_vma *vma, enum symtrail_reason reason);

/* The module and ELF address at an address of a VMA, which may be NULL; or why there are none. */
ST_INLINE struct st_query st_vma_query(const struct st_vma *vma, uint64_t runtime_addr)
{
    struct st_query query = {.reason = st_vma_open(vma)};
    if (ST_LIKELY(!query.reason)) {
        query.reason = st_vma_elf_addr(vma, runtime_addr, &query.elf_addr)
                           ? st_cached_use(vma->file->cached, &query.module)
                           : SYMTRAIL_OUTSIDE_FILE;
    }
    return ST_LIKELY(!query.reason) ? query : st_vma_miss(vma, query.reason);
}
