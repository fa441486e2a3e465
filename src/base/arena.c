#include "base/arena.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 * ST_MIB)
#define FIRST_BLOCK (256 * ST_KIB) /* small modules never get past it */
#define LANE_RUN (16 * ST_KIB)
#define FIRST_RUN (4 * ST_KIB) /* from the heap: a mapping costs more than most crashes do */
#define LARGEST_IN_LANE (LANE_RUN / 8)
#define ALIGNMENT 8
#define PAGES_ASKED_AT_ONCE 4096

struct st_arena_block {
    struct st_arena_block *older;
    uint8_t *bytes;
    size_t size;
};

void st_arena_init(struct st_arena *arena)
{
    memset(arena, 0, sizeof *arena);
    pthread_mutex_init(&arena->lock, NULL);
}

void st_arena_free(struct st_arena *arena)
{
    while (arena->blocks) {
        struct st_arena_block *block = arena->blocks;
        arena->blocks = block->older;
        munmap(block->bytes, block->size);
        free(block);
    }
    free(arena->first_run);
    pthread_mutex_destroy(&arena->lock);
}

/* Maps `size` bytes and their slack, on huge pages if asked. The caller holds the lock. */
static uint8_t *map_block(struct st_arena *arena, size_t size, bool huge)
{
    struct st_arena_block *block = malloc(sizeof *block);
    if (!block) {
        return NULL;
    }

    block->size = size + ST_SLACK + (huge ? HUGE_PAGE : 0);
    block->bytes = mmap(NULL, block->size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->bytes == MAP_FAILED) {
        free(block);
        return NULL;
    }
    block->older = arena->blocks;
    arena->blocks = block;

    uint8_t *start = block->bytes;
    if (huge) {
        start += st_align_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
        madvise(start, size, MADV_HUGEPAGE);
    }
    return start;
}

static uint8_t *take_locked(struct st_arena *arena, size_t size)
{
    if (size > arena->left) {
        bool small = arena->size == 0 && size <= FIRST_BLOCK / 2;
        size_t block_size = small ? FIRST_BLOCK : st_align_up(size, HUGE_PAGE);
        uint8_t *block = map_block(arena, block_size, !small);
        if (!block) {
            return NULL;
        }
        arena->size += block_size;
        if (block_size - size < arena->left) {
            return block; /* the old block has more room left than the new one */
        }
        arena->next = block;
        arena->left = block_size;
    }

    uint8_t *taken = arena->next;
    arena->next += size;
    arena->left -= size;
    return taken;
}

static uint8_t *take(struct st_arena *arena, size_t size)
{
    pthread_mutex_lock(&arena->lock);
    uint8_t *taken = take_locked(arena, st_align_up(size, ST_CACHE_LINE));
    pthread_mutex_unlock(&arena->lock);
    return taken;
}

static void refill(struct st_arena *arena, struct st_arena_lane *lane)
{
    pthread_mutex_lock(&arena->lock);
    bool is_first = !arena->first_run && !arena->blocks;
    if (is_first) {
        lane->next = arena->first_run = calloc(1, FIRST_RUN + ST_SLACK);
    } else {
        lane->next = take_locked(arena, LANE_RUN);
    }
    lane->left = !lane->next ? 0 : is_first ? FIRST_RUN : LANE_RUN;
    pthread_mutex_unlock(&arena->lock);
}

static struct st_arena_lane *lock_lane(struct st_arena *arena)
{
    static atomic_uint threads_seen;
    static _Thread_local unsigned thread_number;
    if (ST_UNLIKELY(thread_number == 0)) {
        thread_number = ++threads_seen;
    }

    struct st_arena_lane *lane = &arena->lanes[thread_number % ST_ARENA_LANES];
    while (ST_UNLIKELY(atomic_exchange_explicit(&lane->busy, true, memory_order_acquire))) {
        sched_yield();
    }
    return lane;
}

void *st_arena_alloc(struct st_arena *arena, size_t size)
{
    if (ST_UNLIKELY(size > LARGEST_IN_LANE)) {
        return size < SIZE_MAX / 2 ? take(arena, size) : NULL;
    }

    size = st_align_up(size ? size : 1, ALIGNMENT);
    struct st_arena_lane *lane = lock_lane(arena);
    if (ST_UNLIKELY(size > lane->left)) {
        refill(arena, lane);
    }

    uint8_t *taken = lane->next;
    if (ST_LIKELY(taken)) {
        lane->next += size;
        lane->left -= size;
    }
    atomic_store_explicit(&lane->busy, false, memory_order_release);
    return taken;
}

void *st_arena_reserve(struct st_arena *arena, size_t size)
{
    if (size <= FIRST_BLOCK / 4) {
        return st_arena_alloc(arena, size);
    }

    pthread_mutex_lock(&arena->lock);
    uint8_t *block = size < SIZE_MAX / 2 ? map_block(arena, size, false) : NULL;
    pthread_mutex_unlock(&arena->lock);
    return block;
}

void *st_arena_copy(struct st_arena *arena, const void *bytes, size_t size)
{
    void *copy = st_arena_alloc(arena, size);
    if (copy && size) {
        memcpy(copy, bytes, size);
    }
    return copy;
}

static size_t resident_size(const struct st_arena_block *block)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char states[PAGES_ASKED_AT_ONCE];
    size_t total = 0;
    for (size_t at = 0; at < block->size; at += sizeof states * page) {
        size_t size = st_min(block->size - at, sizeof states * page);
        bool is_known = mincore(block->bytes + at, size, states) == 0;
        for (size_t i = 0; i * page < size; i++) {
            total += !is_known || (states[i] & 1) ? page : 0;
        }
    }
    return total;
}

size_t st_arena_resident(const struct st_arena *arena)
{
    size_t total = arena->first_run ? FIRST_RUN : 0;
    for (const struct st_arena_block *block = arena->blocks; block; block = block->older) {
        total += resident_size(block);
    }
    return total;
}
