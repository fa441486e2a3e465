/* A target's memory, read once and in blocks. Not thread-safe. */
#pragma once

#include "arch/memory.h"
#include "base/map.h"
#include "base/must.h"

/* Values that a frame keeps in registers get addresses from here on, which no machine maps. */
#define ST_SCRATCH_ADDR (1ULL << 63)

#define ST_CACHED_PAGE 4096
#define ST_RECENT_PAGES 256

/* Gives a page that is in our own memory already, or NULL. It takes the source's context. */
typedef const uint8_t *st_page_finder(void *context, uint64_t runtime_addr);

struct st_memory_cache {
    struct st_memory source;
    size_t block_size;
    st_page_finder *page_at; /* optional: with it, nothing is copied */
    st_bytes scratch;

    /* The rest is private. */
    struct st_recent_page {
        uint64_t last; /* address; 0 if the entry is vacant */
        const uint8_t *bytes;
    } recent[ST_RECENT_PAGES];
    void *spare;
    struct st_map blocks;
    struct st_arena arena;
};

/* Blocks are aligned, and their size is a power of two. With 0, nothing is cached. */
void st_memory_cache_init(struct st_memory_cache *memory, struct st_memory source,
                          size_t block_size);
void st_memory_cache_free(struct st_memory_cache *memory);

/* For st_memory.read, with a struct st_memory_cache as its context. */
enum st_memory_status st_memory_cache_read(void *context, uint64_t runtime_addr, void *to,
                                           size_t size);

/* Reads a number of 1 to 8 bytes. *value is 0 on failure. */
ST_INLINE bool st_cached_read(struct st_memory_cache *memory, uint64_t runtime_addr, unsigned size,
                              uint64_t *value)
{
    const struct st_recent_page *page =
        &memory->recent[runtime_addr / ST_CACHED_PAGE % ST_RECENT_PAGES];
    uint64_t offset = runtime_addr % ST_CACHED_PAGE;
    if (ST_LIKELY(page->last == (runtime_addr | (ST_CACHED_PAGE - 1)) &&
                  offset + size <= ST_CACHED_PAGE)) {
        *value = st_load_sized(page->bytes + offset, size, false);
        return true;
    }
    uint8_t bytes[sizeof *value] = {0};
    bool ok = st_memory_cache_read(memory, runtime_addr, bytes, size) == ST_MEMORY_READ;
    *value = ok ? st_load64(bytes, false) : 0;
    return ok;
}

/* The same, where a failure may count as 0. */
ST_INLINE uint64_t st_cached_peek(struct st_memory_cache *memory, uint64_t runtime_addr,
                                  unsigned size)
{
    uint64_t value;
    st_cached_read(memory, runtime_addr, size, &value);
    return value;
}

/* Asks the processor for bytes that are in our own memory, and will soon be read. */
void st_cached_prefetch(struct st_memory_cache *memory, uint64_t runtime_addr, size_t size);

ST_INLINE bool st_is_scratch(uint64_t runtime_addr)
{
    return runtime_addr - ST_SCRATCH_ADDR <= UINT32_MAX;
}
