/*
 * The memory that our QEMU plugin shares with `trace record`.
 *
 * The plugin only appends raw events. The recorder encodes and packs them on another processor,
 * and can read the last of them even after QEMU was killed. Both are built together, so none of
 * this is a stored format. Pages that are never touched take no memory.
 */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>

#include "tools/trace/lib/batch.h"

/* The descriptors that QEMU must be given. */
enum {
    ST_QEMU_MEMORY_FD = 3,
    ST_QEMU_PLUGIN_FD,
    ST_QEMU_FD_COUNT,
};

/* Builds on the way to the release after X.Y call themselves X.Y.50 and up. */
#define ST_QEMU_RELEASE(major, minor, patch) (((major)*100 + (minor)) * 100 + (patch))

#define ST_LANE_BUFFERS 8
#define ST_BUFFER_WORDS 32768
#define ST_QUEUE_SIZE ((size_t)ST_MAX_HARTS * ST_LANE_BUFFERS)
#define ST_DEFINITIONS_SIZE (1024 * ST_MIB)

/*
 * QEMU tells when a piece of code begins, and of each access that succeeds, but not of traps. So
 * a piece is cut such that only its plain accesses can trap before its last instruction, and the
 * first of them that is not reported shows where it stopped.
 */
#define ST_MAX_PIECE 512

/* An event is one word with a piece's number in its upper half. An access's address follows it. */
enum {
    ST_EVENT_ACCESS = 1 << 0,
    ST_EVENT_STORE = 1 << 1,
    ST_EVENT_DEVICE = 1 << 2,
    ST_EVENT_SIZE_SHIFT = 8,    /* 8 bits */
    ST_EVENT_OFFSET_SHIFT = 16, /* 16 bits: which instruction of the piece */
};

/* A definition is u32 kind, u32 size, u64 pc, and `size` bytes. */
enum st_definition_kind {
    ST_DEFINE_PIECE,   /* u32 bits of each instruction; pieces are numbered from 0 */
    ST_DEFINE_MAPPING, /* u64 offset of that pc in a file, and the file's path with a NUL */
};

enum st_plugin_state {
    ST_PLUGIN_ABSENT,
    ST_PLUGIN_RUNNING,
    ST_PLUGIN_TOO_MANY_HARTS,
    ST_PLUGIN_TOO_MUCH_CODE,
    ST_PLUGIN_HARTS_ARE_MIXED,
};

/* One virtual processor's buffers are used in turn. Each holds whole pieces. */
struct st_lane {
    _Alignas(ST_CACHE_LINE) uint32_t words; /* in the buffer that is being filled */
    uint32_t sequence;                      /* how many buffers it has handed over */
    uint32_t thread;                        /* counted from 0 as they start */
    bool has_switched;                      /* stacks, since its last fence */
    _Alignas(ST_CACHE_LINE) sem_t spare;    /* counts the free buffers */
};

struct st_handover {
    uint32_t lane;
    uint32_t words;
    uint32_t thread;
};

struct st_shared {
    sem_t news;            /* wakes the recorder */
    bool has_limit;        /* so no event may be held back while the program waits */
    uint32_t qemu_release; /* which a plugin cannot ask for; 0 if unknown */
    _Atomic uint32_t state;
    _Atomic uint32_t lane_count;
    _Atomic uint64_t handed_over;
    _Atomic uint64_t defined_size;
    _Atomic uint64_t lost_accesses;
    struct st_handover queue[ST_QUEUE_SIZE];
    struct st_lane lanes[ST_MAX_HARTS];
    uint64_t buffers[ST_MAX_HARTS][ST_LANE_BUFFERS][ST_BUFFER_WORDS];
    uint8_t definitions[ST_DEFINITIONS_SIZE + ST_SLACK];
};

/* Whether the instruction makes exactly one access unless it traps. */
ST_INLINE bool st_is_plain_access(uint32_t bits)
{
    unsigned compressed_kind = bits >> 13 & 7;
    switch (bits & 3) {
    case 0:
        return compressed_kind != 0;
    case 1:
        return false;
    case 2:
        return compressed_kind % 4 != 0 && compressed_kind != 5; /* c.fsdsp may be Zcmp's */
    default: {
        unsigned width = bits >> 12 & 7;
        bool is_scalar_float = (bits & 0x5f) == 0x07 && width >= 1 && width <= 4;
        return (bits & 0x5f) == 0x03 || is_scalar_float;
    }
    }
}
