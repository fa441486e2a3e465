/*
 * The strings of a stored file: each one once, with a checksum per block.
 *
 * Offset 0 is the empty string. Readers use the strings in place, and check a block when a table
 * that refers to it is loaded.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "io/lazy_section.h"

#define ST_POOL_BLOCK (16 * ST_KIB)

/* CRC-32C, continued from `crc`, without the inversions at either end. */
uint32_t st_checksum(uint32_t crc, const void *bytes, size_t size);

ST_INLINE size_t st_pool_block_count(uint64_t size)
{
    return (size + ST_POOL_BLOCK - 1) / ST_POOL_BLOCK;
}

/* A zeroed one is empty. Running out of memory sets strings.failed. */
struct st_pool_writer {
    struct st_buffer strings;
    struct st_map by_hash;
};

/* The string's offset in the pool. */
uint64_t st_pool_add(struct st_pool_writer *pool, struct st_slice string);

/* Appends the checksum of each block. */
void st_pool_put_checksums(const struct st_pool_writer *pool, struct st_buffer *out);
void st_pool_writer_free(struct st_pool_writer *pool);

struct st_pool {
    struct st_lazy_section section;
    const uint8_t *checksums; /* as st_pool_put_checksums wrote them */

    /* Per block: 0 until it is checked, then 1 + the offset after its last NUL, if it has one. */
    _Atomic uint64_t *checked;
};

bool st_pool_check_blocks(struct st_pool *pool, uint64_t offset, struct st_error *err);

/* Whether a string begins at `offset` and is as it was written. Any thread may call it. */
ST_INLINE bool st_pool_check(struct st_pool *pool, uint64_t offset, struct st_error *err)
{
    return ST_LIKELY(offset < pool->section.size &&
                     offset + 1 < atomic_load_explicit(&pool->checked[offset / ST_POOL_BLOCK],
                                                       memory_order_relaxed)) ||
           st_pool_check_blocks(pool, offset, err);
}
