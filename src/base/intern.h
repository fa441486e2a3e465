/* Numbers distinct runs of bytes from 0, in the order that they first come. Not thread-safe. */
#pragma once

#include "base/arena.h"
#include "base/dict.h"
#include "base/vec.h"

#define ST_NOT_INTERNED UINT32_MAX

/* A zeroed one is empty. */
struct st_interner {
    ST_VEC(struct st_slice) keys; /* by number; each is 8-aligned and has a NUL after it */
    struct st_map numbers;
};

/* The key's number; a new key is copied to the arena. ST_NOT_INTERNED when memory is out. */
uint32_t st_intern(struct st_interner *interner, struct st_arena *arena, struct st_slice key);
void st_interner_free(struct st_interner *interner);
