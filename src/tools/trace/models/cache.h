/* One cache: references go in, and those for the next level come out. */
#pragma once

#include "tools/trace/lib/batch.h"
#include "tools/trace/models/sets.h"

struct st_cache_reference {
    uint64_t address;
    uint32_t step;  /* of the instruction behind it */
    uint32_t order; /* twice that instruction's position, plus one unless it is its fetch */
    uint32_t size;
    uint16_t count; /* of fetches by adjacent instructions, if all lie in one line */
    uint8_t op;     /* an enum st_access_op; a fetch is a load */
};

typedef ST_VEC(struct st_cache_reference) st_references;

enum st_prefetch {
    ST_PREFETCH_NONE,
    ST_PREFETCH_NEXT,   /* the next line, after a miss or the first use of a prefetched line */
    ST_PREFETCH_STRIDE, /* ahead of an instruction that has repeated its stride */
};

struct st_cache_shape {
    uint64_t size;
    uint32_t ways;
    uint32_t line; /* a power of two; size is a multiple of ways times line */
    enum st_replacement replacement;
    enum st_prefetch prefetch;
    bool writes_through; /* and allocates no line for a write; else it writes back, and does */
};

#define ST_STRIDE_ENTRIES 256

struct st_cache_model {
    struct st_cache_shape shape;
    bool has_next_level; /* set these two after st_cache_model_init */
    bool attributes_misses;

    uint64_t accesses; /* one that spans two lines is two */
    uint64_t misses;
    uint64_t writebacks;
    uint64_t prefetches;
    uint64_t useful_prefetches;
    st_u64s misses_by_step; /* if it attributes misses */
    st_references passed;   /* by the last run, if it has a next level */

    /* The rest is private. */
    struct st_sets sets;
    struct st_stride {
        uint64_t pc;
        uint64_t address;
        uint64_t stride;
    } * strides;
    st_u32s next_uses;      /* for each access, when its line is used again */
    struct st_map upcoming; /* for each line, one more than when it is used next */
};

void st_cache_model_init(struct st_cache_model *cache, const struct st_cache_shape *shape);
void st_cache_model_free(struct st_cache_model *cache);

/* With ST_OPTIMAL, one run must have all the references, and with a prefetch too, each singly. */
void st_cache_model_run(struct st_cache_model *cache, const struct st_code *code,
                        const st_references *references);
