#include "table/pool.h"

#include <inttypes.h>
#include <isa-l/crc.h>

#define CHECKSUM_STEP (1024 * ST_MIB) /* the library takes an int */

uint32_t st_checksum(uint32_t crc, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += CHECKSUM_STEP) {
        crc = crc32_iscsi((uint8_t *)bytes + at, (int)st_min(size - at, CHECKSUM_STEP), crc);
    }
    return crc;
}

static uint32_t block_checksum(const void *bytes, size_t size)
{
    return st_checksum(UINT32_MAX, bytes, size);
}

uint64_t st_pool_add(struct st_pool_writer *pool, struct st_slice string)
{
    struct st_buffer *strings = &pool->strings;
    if (strings->bytes.count == 0) {
        st_put_char(strings, '\0');
    }
    if (string.length == 0 || strings->failed) {
        return 0;
    }

    uint64_t hash = st_hash(string);
    uint64_t offset = st_map_get(&pool->by_hash, hash);
    if (offset && st_slice_equal(st_slice_of(strings->bytes.items + offset), string)) {
        return offset;
    }

    offset = strings->bytes.count;
    st_put_bytes(strings, string.text, string.length);
    st_put_char(strings, '\0');
    strings->failed |= !st_map_put(&pool->by_hash, hash, offset);
    return offset;
}

void st_pool_put_checksums(const struct st_pool_writer *pool, struct st_buffer *out)
{
    struct st_slice all = st_buffer_slice(&pool->strings);
    for (size_t at = 0; at < all.length; at += ST_POOL_BLOCK) {
        size_t size = st_min(all.length - at, ST_POOL_BLOCK);
        uint32_t checksum = htole32(block_checksum(all.text + at, size));
        st_put_bytes(out, &checksum, sizeof checksum);
    }
}

void st_pool_writer_free(struct st_pool_writer *pool)
{
    st_buffer_free(&pool->strings);
    st_map_free(&pool->by_hash);
}

static bool check_block(struct st_pool *pool, size_t block, struct st_error *err)
{
    uint64_t start = block * ST_POOL_BLOCK;
    size_t size = st_min(pool->section.size - start, ST_POOL_BLOCK);
    struct st_cursor in = st_lazy_section_block(&pool->section, start, size);
    if (in.failed) {
        return st_lazy_section_fail(&pool->section, "block", start, err);
    }
    if (block_checksum(in.at, size) != st_load32(pool->checksums + 4 * block, false)) {
        return st_fail(err, "its strings fail their checksum in block %zu", block);
    }

    const uint8_t *nul = memrchr(in.at, '\0', size);
    pool->checked[block] = 1 + (nul ? start + (uint64_t)(nul + 1 - in.at) : 0);
    return true;
}

bool st_pool_check_blocks(struct st_pool *pool, uint64_t offset, struct st_error *err)
{
    size_t count = st_pool_block_count(pool->section.size);
    for (uint64_t block = offset / ST_POOL_BLOCK; block < count; block++) {
        if (!pool->checked[block] && !check_block(pool, block, err)) {
            return false;
        }
        if (offset + 1 < pool->checked[block]) {
            return true;
        }
    }
    return st_fail(err, "it has no string at %#" PRIx64, offset);
}
