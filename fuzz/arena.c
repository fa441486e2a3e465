/*
 * It takes the place of base/arena.c, whose pieces lie side by side in pages that ASan knows
 * nothing of. Here each piece is a heap block of its own, and its slack must stay untouched.
 */
#include "base/arena.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LARGEST_RESERVED_ON_HEAP (16 * ST_MIB)

struct st_arena_block {
    struct st_arena_block *older;
    size_t size;
    bool is_mapped;
    _Alignas(uint64_t) uint8_t bytes[];
};

static size_t whole_size(size_t size)
{
    return sizeof(struct st_arena_block) + size + ST_SLACK;
}

void st_arena_init(struct st_arena *arena)
{
    *arena = (struct st_arena){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void st_arena_free(struct st_arena *arena)
{
    static const uint8_t untouched[ST_SLACK];
    while (arena->blocks) {
        struct st_arena_block *block = arena->blocks;
        arena->blocks = block->older;
        if (memcmp(block->bytes + block->size, untouched, ST_SLACK) != 0) {
            abort();
        }
        if (block->is_mapped) {
            munmap(block, whole_size(block->size));
        } else {
            free(block);
        }
    }
}

static void *map_zeros(size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static void *add_block(struct st_arena *arena, size_t size, bool is_mapped)
{
    size_t whole = whole_size(st_min(size, SIZE_MAX / 2));
    struct st_arena_block *block = is_mapped ? map_zeros(whole) : calloc(1, whole);
    if (!block) {
        return NULL;
    }

    pthread_mutex_lock(&arena->lock);
    *block = (struct st_arena_block){arena->blocks, size, is_mapped};
    arena->blocks = block;
    arena->size += is_mapped ? 0 : size;
    pthread_mutex_unlock(&arena->lock);
    return block->bytes;
}

void *st_arena_alloc(struct st_arena *arena, size_t size)
{
    return add_block(arena, size, false);
}

void *st_arena_reserve(struct st_arena *arena, size_t size)
{
    return add_block(arena, size, size > LARGEST_RESERVED_ON_HEAP);
}

void *st_arena_copy(struct st_arena *arena, const void *bytes, size_t size)
{
    void *copy = st_arena_alloc(arena, size);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

size_t st_arena_resident(const struct st_arena *arena)
{
    return arena->size;
}
