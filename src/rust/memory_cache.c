#include "rust/memory_cache.h"

#define PAGE ST_CACHED_PAGE
#define LARGEST_BLOCK (64 * (size_t)PAGE)

struct cached_block {
    uint64_t missing; /* a bit for each page */
    uint8_t bytes[];
};

void st_memory_cache_init(struct st_memory_cache *memory, struct st_memory source,
                          size_t block_size)
{
    *memory = (struct st_memory_cache){source, st_min(block_size, LARGEST_BLOCK)};
    st_arena_init(&memory->arena);
}

void st_memory_cache_free(struct st_memory_cache *memory)
{
    st_vec_free(&memory->scratch);
    st_map_free(&memory->blocks);
    st_arena_free(&memory->arena);
}

/* Reads a block into `to`, and gives its missing pages. */
static uint64_t fill(const struct st_memory_cache *memory, uint64_t start, uint8_t *to)
{
    if (st_memory_read(&memory->source, start, to, memory->block_size) == ST_MEMORY_READ) {
        return 0;
    }
    uint64_t missing = UINT64_MAX;
    for (size_t at = 0; memory->block_size > PAGE && at < memory->block_size; at += PAGE) {
        if (st_memory_read(&memory->source, start + at, to + at, PAGE) == ST_MEMORY_READ) {
            missing &= ~(1ULL << at / PAGE);
        }
    }
    return missing;
}

/* Wild pointers lead to many blocks with nothing in them, so those share one. */
static const struct cached_block *load(struct st_memory_cache *memory, uint64_t start)
{
    static const struct cached_block unmapped = {UINT64_MAX};
    const struct cached_block *known = st_map_get_pointer(&memory->blocks, start);
    if (known) {
        return known;
    }

    struct cached_block *block = memory->spare;
    block = block ?: st_must(st_arena_alloc(&memory->arena, sizeof *block + memory->block_size));
    block->missing = fill(memory, start, block->bytes);
    memory->spare = block->missing == UINT64_MAX ? block : NULL;
    known = memory->spare ? &unmapped : block;
    st_must(st_map_put(&memory->blocks, start, (uintptr_t)known));
    return known;
}

/* The byte at an address, which the rest of its page or block follows; or NULL. */
static const uint8_t *find(struct st_memory_cache *memory, uint64_t runtime_addr)
{
    if (memory->page_at) {
        size_t offset = runtime_addr % PAGE;
        const uint8_t *page = memory->page_at(memory->source.context, runtime_addr - offset);
        return page ? page + offset : NULL;
    }
    size_t offset = runtime_addr & (memory->block_size - 1);
    const struct cached_block *block = load(memory, runtime_addr - offset);
    return block->missing >> offset / PAGE & 1 ? NULL : block->bytes + offset;
}

enum st_memory_status st_memory_cache_read(void *context, uint64_t runtime_addr, void *to,
                                           size_t size)
{
    struct st_memory_cache *memory = context;
    if (st_is_scratch(runtime_addr)) {
        struct st_memory scratch = {ST_SCRATCH_ADDR, memory->scratch.count, memory->scratch.items};
        return st_memory_read(&scratch, runtime_addr, to, size);
    }
    if (memory->block_size == 0) {
        return st_memory_read(&memory->source, runtime_addr, to, size);
    }

    for (uint8_t *next = to; size > 0;) {
        size_t offset = runtime_addr & (memory->block_size - 1);
        size_t piece = st_min(size, st_min(memory->block_size - offset, PAGE - offset % PAGE));
        const uint8_t *bytes = find(memory, runtime_addr);
        if (!bytes) {
            /* The core of a firmware has its sections and its stack, which end anywhere. */
            return memory->block_size < PAGE
                       ? st_memory_read(&memory->source, runtime_addr, next, size)
                       : ST_MEMORY_UNMAPPED;
        }
        if (memory->block_size >= PAGE) {
            memory->recent[runtime_addr / PAGE % ST_RECENT_PAGES] =
                (struct st_recent_page){runtime_addr | (PAGE - 1), bytes - offset % PAGE};
        }
        memcpy(next, bytes, piece);
        next += piece;
        runtime_addr += piece;
        size -= piece;
    }
    return ST_MEMORY_READ;
}

void st_cached_prefetch(struct st_memory_cache *memory, uint64_t runtime_addr, size_t size)
{
    const uint8_t *bytes = memory->page_at ? find(memory, runtime_addr) : NULL;
    size = st_min(size, PAGE - runtime_addr % PAGE);
    for (size_t at = 0; bytes && at < size; at += ST_CACHE_LINE) {
        __builtin_prefetch(bytes + at);
    }
}
