/*
 * Memory that is allocated piece by piece and freed all at once.
 *
 * Any thread may allocate. A fresh page costs more than most of what we put in it, so an arena
 * that has grown takes huge pages.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/macros.h"

#define ST_ARENA_LANES 16

/* A thread's own run of free bytes. */
struct st_arena_lane {
    atomic_bool busy;
    uint8_t *next;
    size_t left;
    uint8_t padding[ST_CACHE_LINE - 3 * sizeof(size_t)];
};

struct st_arena {
    struct st_arena_lane lanes[ST_ARENA_LANES];
    pthread_mutex_t lock; /* guards the rest */
    struct st_arena_block *blocks;
    uint8_t *first_run; /* or NULL */
    uint8_t *next;
    size_t left;
    _Atomic size_t size; /* bytes mapped for dense use */
};

void st_arena_init(struct st_arena *arena);
void st_arena_free(struct st_arena *arena);

/* Returns zeroed, 8-aligned memory with ST_SLACK readable bytes after it, or NULL. */
void *st_arena_alloc(struct st_arena *arena, size_t size);

/* Like st_arena_alloc, for memory of which little may ever be touched. */
void *st_arena_reserve(struct st_arena *arena, size_t size);

void *st_arena_copy(struct st_arena *arena, const void *bytes, size_t size);

/* How many of its bytes are in memory. No other thread may allocate meanwhile. */
size_t st_arena_resident(const struct st_arena *arena);

#define st_arena_new(arena, type, count) ((type *)st_arena_alloc(arena, sizeof(type) * (count)))
