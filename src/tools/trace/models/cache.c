#include "tools/trace/models/cache.h"

#include "base/must.h"

struct cache_run {
    struct st_cache_model *cache;
    const struct st_code *code;
    unsigned shift;
    size_t position; /* in next_uses */
};

void st_cache_model_init(struct st_cache_model *cache, const struct st_cache_shape *shape)
{
    *cache = (struct st_cache_model){.shape = *shape};
    if (shape->prefetch == ST_PREFETCH_STRIDE) {
        cache->strides = st_xnew_array(struct st_stride, ST_STRIDE_ENTRIES);
    }
    uint32_t set_count = (uint32_t)(shape->size / shape->line / shape->ways);
    st_sets_init(&cache->sets, set_count, shape->ways, shape->replacement);
}

void st_cache_model_free(struct st_cache_model *cache)
{
    st_sets_free(&cache->sets);
    free(cache->strides);
    st_vec_free(&cache->misses_by_step);
    st_vec_free(&cache->passed);
    st_vec_free(&cache->next_uses);
    st_map_free(&cache->upcoming);
}

ST_INLINE uint64_t line_count(const struct cache_run *run,
                              const struct st_cache_reference *reference)
{
    uint64_t offset = reference->address & (run->cache->shape.line - 1);
    return ((offset + reference->size - 1) >> run->shift) + 1;
}

static uint32_t upcoming_use(const struct st_cache_model *cache, uint64_t line)
{
    uint64_t found = st_map_get(&cache->upcoming, line);
    return found ? (uint32_t)(found - 1) : ST_NEVER_AGAIN;
}

static void look_ahead(const struct cache_run *run, const st_references *references)
{
    struct st_cache_model *cache = run->cache;
    size_t at = 0;
    ST_VEC_EACH (reference, references) {
        at += line_count(run, reference);
    }
    st_must(at < ST_NEVER_AGAIN && st_vec_resize(&cache->next_uses, at));

    for (size_t i = references->count; i-- > 0;) {
        const struct st_cache_reference *reference = &references->items[i];
        for (uint64_t part = line_count(run, reference); part-- > 0;) {
            uint64_t line = (reference->address >> run->shift) + part;
            cache->next_uses.items[--at] = upcoming_use(cache, line);
            st_must(st_map_put(&cache->upcoming, line, at + 1));
        }
    }
}

static void pass_on(struct st_cache_model *cache, const struct st_cache_reference *cause,
                    uint64_t address, uint32_t size, enum st_access_op op)
{
    struct st_cache_reference passed = {address, cause->step, cause->order, size, 1, (uint8_t)op};
    if (cache->has_next_level) {
        st_vec_add(&cache->passed, passed);
    }
}

static uint32_t fill(const struct cache_run *run, const struct st_cache_reference *cause,
                     uint64_t line, uint32_t next_use)
{
    struct st_cache_model *cache = run->cache;
    struct st_set_slot evicted;
    uint32_t slot = st_sets_insert(&cache->sets, line, next_use, &evicted);
    pass_on(cache, cause, line << run->shift, cache->shape.line, ST_LOAD);
    if (evicted.is_dirty) {
        cache->writebacks++;
        pass_on(cache, cause, evicted.key << run->shift, cache->shape.line, ST_STORE);
    }
    return slot;
}

static void prefetch(const struct cache_run *run, const struct st_cache_reference *cause,
                     uint64_t line)
{
    struct st_cache_model *cache = run->cache;
    if (st_sets_find(&cache->sets, line) == ST_NO_SLOT) {
        uint32_t slot = fill(run, cause, line, upcoming_use(cache, line));
        cache->sets.slots[slot].is_prefetched = true;
        cache->prefetches++;
    }
}

/* A stride below the line's size asks for the adjacent line, in its direction. */
static void follow_stride(const struct cache_run *run, const struct st_cache_reference *reference)
{
    uint64_t pc = run->code->steps.items[reference->step].pc;
    struct st_stride *entry = &run->cache->strides[(pc >> 1) % ST_STRIDE_ENTRIES];
    uint64_t stride = entry->pc == pc ? reference->address - entry->address : 0;
    if (stride != 0 && stride == entry->stride) {
        uint64_t line = run->cache->shape.line;
        uint64_t ahead = (int64_t)stride > 0 ? st_max(stride, line) : -st_max(-stride, line);
        prefetch(run, reference, (reference->address + ahead) >> run->shift);
    }
    *entry = (struct st_stride){pc, reference->address, stride};
}

/* Returns whether a prefetch followed, which may have evicted the line. */
ST_INLINE bool access_line(const struct cache_run *run, const struct st_cache_reference *reference,
                           uint64_t line, uint32_t next_use)
{
    struct st_cache_model *cache = run->cache;
    bool is_write = reference->op == ST_STORE;
    bool goes_through = is_write && cache->shape.writes_through;
    uint32_t slot = st_sets_find(&cache->sets, line);
    bool is_first_use = slot == ST_NO_SLOT;
    if (ST_LIKELY(!is_first_use)) {
        st_sets_touch(&cache->sets, slot, next_use);
    } else {
        cache->misses++;
        if (cache->attributes_misses) {
            cache->misses_by_step.items[reference->step]++;
        }
        if (goes_through) {
            return false;
        }
        slot = fill(run, reference, line, next_use);
    }

    struct st_set_slot *held = &cache->sets.slots[slot];
    held->is_dirty |= is_write && !goes_through;
    if (ST_UNLIKELY(held->is_prefetched)) {
        held->is_prefetched = false;
        cache->useful_prefetches++;
        is_first_use = true;
    }
    if (ST_UNLIKELY(is_first_use && cache->shape.prefetch == ST_PREFETCH_NEXT)) {
        prefetch(run, reference, line + 1);
        return true;
    }
    return false;
}

ST_INLINE uint32_t take_next_use(struct cache_run *run, uint64_t line)
{
    struct st_cache_model *cache = run->cache;
    if (ST_LIKELY(cache->shape.replacement != ST_OPTIMAL)) {
        return 0;
    }
    uint32_t next_use = cache->next_uses.items[run->position++];
    if (cache->shape.prefetch != ST_PREFETCH_NONE) {
        st_map_slot(&cache->upcoming, line)->value = next_use + 1ULL;
    }
    return next_use;
}

/* The fetches after the first of a line change nothing, unless a prefetch came between. */
static void fetch_again(const struct cache_run *run, struct st_cache_reference reference)
{
    for (bool goes_on = true; goes_on && --reference.count > 0;) {
        reference.step++;
        reference.order += 2;
        goes_on = access_line(run, &reference, reference.address >> run->shift, 0);
    }
}

void st_cache_model_run(struct st_cache_model *cache, const struct st_code *code,
                        const st_references *references)
{
    struct cache_run run = {
        .cache = cache, .code = code, .shift = st_bit_width(cache->shape.line) - 1};
    cache->passed.count = 0;
    if (cache->attributes_misses) {
        st_must(st_vec_extend(&cache->misses_by_step, code->steps.count));
    }
    if (cache->shape.replacement == ST_OPTIMAL) {
        look_ahead(&run, references);
    }

    uint64_t accesses = 0;
    ST_VEC_EACH (reference, references) {
        uint64_t line = reference->address >> run.shift;
        for (uint64_t left = line_count(&run, reference); left > 0; left--, line++) {
            uint32_t next_use = take_next_use(&run, line);
            accesses += reference->count;
            if (access_line(&run, reference, line, next_use)) {
                fetch_again(&run, *reference);
            }
        }
        if (cache->shape.writes_through && reference->op == ST_STORE) {
            pass_on(cache, reference, reference->address, reference->size, ST_STORE);
        }
        if (cache->strides && reference->order & 1) {
            follow_stride(&run, reference);
        }
    }
    cache->accesses += accesses;
    st_vec_free(&cache->next_uses);
}
