/* The memory of another program: a core's, a live process's, or only a copy of one stack. */
#pragma once

#include "base/bytes.h"

enum st_memory_status {
    ST_MEMORY_READ,
    ST_MEMORY_UNMAPPED,
    ST_MEMORY_NOT_SAVED, /* the program may have had it, but the core or the copy leaves it out */
    ST_MEMORY_CUT_OFF,   /* the core ends before it */
};

struct st_memory {
    /* Optional: bytes that are at hand, which cost no call. */
    uint64_t copy_addr;
    size_t copy_size;
    const uint8_t *copy;

    /* Optional: reads all other bytes. */
    enum st_memory_status (*read)(void *context, uint64_t runtime_addr, void *to, size_t size);
    void *context;
};

ST_INLINE enum st_memory_status st_memory_read(const struct st_memory *memory,
                                               uint64_t runtime_addr, void *to, size_t size)
{
    uint64_t offset = runtime_addr - memory->copy_addr;
    if (memory->copy && st_fits(offset, size, memory->copy_size)) {
        memcpy(to, memory->copy + offset, size);
        return ST_MEMORY_READ;
    }
    return memory->read ? memory->read(memory->context, runtime_addr, to, size)
                        : ST_MEMORY_NOT_SAVED;
}

/* Reads a little-endian word of 4 or 8 bytes, as st_arch.word_size says. *value is 0 on failure. */
ST_INLINE enum st_memory_status st_memory_sized_word(const struct st_memory *memory,
                                                     uint64_t runtime_addr, unsigned word_size,
                                                     uint64_t *value)
{
    /* With a constant size, the copy is one instruction. */
    uint8_t bytes[sizeof *value] = {0};
    enum st_memory_status status = ST_LIKELY(word_size == 8)
                                       ? st_memory_read(memory, runtime_addr, bytes, 8)
                                       : st_memory_read(memory, runtime_addr, bytes, 4);
    *value = status == ST_MEMORY_READ ? st_load64(bytes, false) : 0;
    return status;
}
