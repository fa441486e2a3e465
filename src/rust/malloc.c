/* The layouts are those of glibc's malloc/malloc.c and arena.c, from 2.34 on. */
#include "rust/malloc.h"

/* In struct malloc_state. */
enum {
    ARENA_FLAGS = 4,
    ARENA_FAST_BINS = 16,
    ARENA_TOP = 96,
    ARENA_LAST_BIN = 2128, /* no size falls into it */
    ARENA_NEXT = 2160,
    ARENA_SYSTEM_MEMORY = 2184,
    ARENA_SIZE = 2200,
};

/* A chunk begins with the size of a free one before it, then has its own size and flags. */
enum {
    HEADER = 16,
    PREVIOUS_IN_USE = 1,
    SMALLEST = 32,
    LARGEST_FAST = 176,
    LARGEST_CACHED = 1040,
};

#define FAST_BINS 10
#define NOT_CONTIGUOUS 2
#define HEAP_ALIGNMENT (64 * (uint64_t)ST_MIB)
#define MOST_ARENAS 4096
#define MOST_NEIGHBOURS 32
#define MOST_FAST_CHUNKS ST_MIB

void st_malloc_free(struct st_malloc *self)
{
    st_vec_free(&self->arenas);
    st_map_free(&self->libc_words);
    st_map_free(&self->fast_chunks);
}

static uint64_t word_at(const struct st_malloc *self, uint64_t runtime_addr)
{
    return st_cached_peek(self->memory, runtime_addr, 8);
}

static uint64_t size_of(const struct st_malloc *self, uint64_t chunk)
{
    return word_at(self, chunk + 8) & ~7ULL;
}

/* A link in a list of small chunks is mixed with the address that holds it. */
static uint64_t link_at(const struct st_malloc *self, uint64_t runtime_addr)
{
    return word_at(self, runtime_addr) ^ runtime_addr >> 12;
}

/* The arenas form a ring. */
static bool list_arenas(struct st_malloc *self, uint64_t first)
{
    uint64_t arena = first;
    do {
        st_vec_add(&self->arenas, arena);
        arena = word_at(self, arena + ARENA_NEXT);
    } while (arena != first && arena != 0 && self->arenas.count < MOST_ARENAS);

    uint64_t top = word_at(self, first + ARENA_TOP);
    uint64_t end = top + size_of(self, top);
    uint64_t size = word_at(self, first + ARENA_SYSTEM_MEMORY);
    if (arena != first || top == 0 || size == 0 || end - top > size) {
        self->arenas.count = 0;
        return false;
    }
    if (!(st_cached_peek(self->memory, first + ARENA_FLAGS, 4) & NOT_CONTIGUOUS)) {
        self->main = (struct st_malloc_heap){st_align_up(end - size, HEADER), top, end};
    }
    return true;
}

/* An empty bin points at itself, as if it were a chunk. */
static void find_arenas(struct st_malloc *self)
{
    self->has_arenas = true;
    for (uint64_t at = self->libc_data.start; at < self->libc_data.end; at += 8) {
        uint64_t word = word_at(self, at);
        if (word >> 48) {
            st_must(st_map_put(&self->libc_words, word, 1));
        } else if (self->arenas.count == 0 && word == at - HEADER &&
                   word_at(self, at + 8) == word && word_at(self, at + 16) != at) {
            list_arenas(self, at - ARENA_LAST_BIN);
        }
    }
}

static bool holds(const struct st_malloc_heap *heap, uint64_t runtime_addr)
{
    return runtime_addr >= heap->start && runtime_addr < heap->end;
}

/* Any other heap is aligned, and begins with its arena, the heap before, and its size. */
static struct st_malloc_heap heap_of(struct st_malloc *self, uint64_t runtime_addr)
{
    if (!self->has_arenas) {
        find_arenas(self);
    }
    if (holds(&self->main, runtime_addr)) {
        return self->main;
    }
    if (holds(&self->recent, runtime_addr)) {
        return self->recent;
    }

    uint64_t base = runtime_addr & ~(HEAP_ALIGNMENT - 1);
    uint64_t arena = self->arenas.count > 1 ? word_at(self, base) : 0;
    for (size_t i = 1; i < self->arenas.count; i++) {
        if (self->arenas.items[i] == arena) {
            uint64_t end = base + st_min(word_at(self, base + 16), HEAP_ALIGNMENT);
            uint64_t top = word_at(self, arena + ARENA_TOP);
            uint64_t start = base + arena % HEAP_ALIGNMENT + (arena - base < 4096 ? ARENA_SIZE : 0);
            self->recent = (struct st_malloc_heap){st_align_up(start, HEADER),
                                                   top >= base && top < end ? top : end, end};
        }
    }
    return holds(&self->recent, runtime_addr) ? self->recent : (struct st_malloc_heap){0};
}

static bool is_in_fast_bin(struct st_malloc *self, uint64_t chunk)
{
    for (size_t bin = 0; !self->has_fast_chunks && bin < self->arenas.count * FAST_BINS; bin++) {
        uint64_t arena = self->arenas.items[bin / FAST_BINS];
        uint64_t at = word_at(self, arena + ARENA_FAST_BINS + bin % FAST_BINS * 8);
        while (size_of(self, at) == SMALLEST + bin % FAST_BINS * HEADER &&
               !st_map_get(&self->fast_chunks, at) && self->fast_chunks.count < MOST_FAST_CHUNKS) {
            st_must(st_map_put(&self->fast_chunks, at, 1));
            at = link_at(self, at + HEADER);
        }
    }
    self->has_fast_chunks = true;
    return st_map_get(&self->fast_chunks, chunk);
}

/* Such a chunk counts as used for its neighbours. In a thread's cache, its second word is a key. */
static bool is_listed(struct st_malloc *self, uint64_t chunk, uint64_t size)
{
    uint64_t next = link_at(self, chunk + HEADER);
    if (size > LARGEST_CACHED || next % HEADER != 0 || next >> 56) {
        return false;
    }
    uint64_t key = word_at(self, chunk + HEADER + 8);
    return (st_map_get(&self->libc_words, key) &&
            (!next || size_of(self, next - HEADER) == size)) ||
           (size <= LARGEST_FAST && is_in_fast_bin(self, chunk));
}

static bool is_chunk_size(const struct st_malloc_heap *heap, uint64_t chunk, uint64_t size)
{
    return size >= SMALLEST && size % HEADER == 0 && size <= heap->top - chunk;
}

/* Free neighbours are merged and their old headers stay, so only a later chunk tells the truth. */
static bool is_merged(const struct st_malloc *self, const struct st_malloc_heap *heap,
                      uint64_t chunk)
{
    uint64_t at = chunk;
    for (int i = 0; i < MOST_NEIGHBOURS && is_chunk_size(heap, at, size_of(self, at)); i++) {
        at += size_of(self, at);
        uint64_t before = word_at(self, at + 8) & PREVIOUS_IN_USE ? 0 : word_at(self, at);
        if (before >= at - chunk && size_of(self, at - before) >= before) {
            return true;
        }
    }
    return false;
}

/* A rest that is too small to be a chunk is not split off. */
static bool suits(uint64_t chunk_size, uint64_t size)
{
    return chunk_size - st_max(st_align_up(size + 8, HEADER), SMALLEST) <= SMALLEST;
}

bool st_malloc_knows(struct st_malloc *self, uint64_t runtime_addr)
{
    return heap_of(self, runtime_addr).end != 0;
}

bool st_malloc_refutes(struct st_malloc *self, uint64_t runtime_addr, uint64_t size)
{
    uint64_t chunk = runtime_addr - HEADER;
    struct st_malloc_heap heap = heap_of(self, chunk);
    return heap.end && (chunk >= heap.top || !suits(size_of(self, chunk), size));
}

enum st_chunk_state st_malloc_state(struct st_malloc *self, uint64_t runtime_addr, uint64_t size)
{
    uint64_t chunk = runtime_addr - HEADER;
    struct st_malloc_heap heap = heap_of(self, chunk);
    if (!heap.end || chunk % HEADER != 0) {
        return ST_CHUNK_UNKNOWN;
    }
    if (chunk >= heap.top) {
        return ST_CHUNK_FREE;
    }

    uint64_t chunk_size = size_of(self, chunk);
    if (!is_chunk_size(&heap, chunk, chunk_size)) {
        return ST_CHUNK_UNKNOWN;
    }
    uint64_t *recent = &self->in_use[chunk / HEADER % ST_COUNT(self->in_use)];
    if (*recent != chunk && (is_listed(self, chunk, chunk_size) || is_merged(self, &heap, chunk))) {
        return ST_CHUNK_FREE;
    }

    *recent = chunk;
    return size == 0 || suits(chunk_size, size) ? ST_CHUNK_IN_USE : ST_CHUNK_UNKNOWN;
}

enum st_chunk_state st_malloc_around(struct st_malloc *self, uint64_t runtime_addr)
{
    struct st_malloc_heap heap = heap_of(self, runtime_addr);
    if (!heap.end || runtime_addr >= heap.top + HEADER) {
        return heap.end ? ST_CHUNK_FREE : ST_CHUNK_UNKNOWN;
    }

    bool may_resume = holds(&heap, self->walked) && self->walked + HEADER <= runtime_addr;
    for (uint64_t chunk = may_resume ? self->walked : heap.start;;) {
        uint64_t size = size_of(self, chunk);
        self->walked = chunk;
        if (!is_chunk_size(&heap, chunk, size)) {
            return ST_CHUNK_UNKNOWN;
        }
        if (runtime_addr < chunk + size + HEADER) {
            return st_malloc_state(self, chunk + HEADER, 0);
        }
        chunk += size;
    }
}
