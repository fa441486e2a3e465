#include "tools/trace/models/hierarchy.h"

#include "arch/riscv/size.h"
#include "base/must.h"
#include "tools/trace/models/sweep.h"

#define MOST_LINES (64 * ST_MIB) /* in all caches together */
#define CHUNK_INSTRUCTIONS (128 * ST_KIB)
#define MOST_OPTIMAL_INSTRUCTIONS 1000000000

const char *const st_replacement_names[] = {"lru", "fifo", "random", "optimal", NULL};
const char *const st_prefetch_names[] = {"none", "next", "stride", NULL};
const char *const st_write_policy_names[] = {"back", "through", NULL};

struct cache_pass {
    struct st_hierarchies *all;
    struct st_analysis *analysis;
    size_t first_l2;
    bool wants[2];  /* by first level */
    bool holds_all; /* optimal replacement must know the future */
    uint64_t grain; /* fetches within this many aligned bytes become one reference */

    /* The references of the chunk so far, by first level. */
    st_references references[2];
    uint32_t instructions;
};

static bool add_shape(struct st_hierarchies *all, enum st_cache_level level, const uint64_t *values,
                      struct st_error *err)
{
    struct st_cache_shape shape = {
        .size = values[0],
        .ways = (uint32_t)(values[1] ? values[1] : values[0] / values[2]),
        .line = (uint32_t)values[2],
        .replacement = (enum st_replacement)values[3],
        .prefetch = (enum st_prefetch)values[4],
        .writes_through = values[5] && level != ST_ICACHE,
    };
    if (level == ST_ICACHE && shape.prefetch == ST_PREFETCH_STRIDE) {
        return st_fail(err, "fetches have no stride to follow");
    }
    if (shape.ways == 0 || shape.size % ((uint64_t)shape.ways * shape.line) != 0) {
        all->impossible_count++;
    } else {
        st_vec_add(&all->shapes[level], shape);
    }
    return true;
}

bool st_hierarchies_add(struct st_hierarchies *all, enum st_cache_level level, const char *text,
                        struct st_error *err)
{
    static const char *const full[] = {"full", NULL};
    static const struct st_sweep_field fields[] = {
        {"size", 32 * ST_KIB, 4, 1024 * ST_MIB},
        {"number of ways", 8, 1, 16 * ST_MIB, full},
        {"line size", 64, 4, 64 * ST_KIB, .is_power_of_two = true},
        {"replacement", .words = st_replacement_names},
        {"prefetch", .words = st_prefetch_names},
        {"write policy", .words = st_write_policy_names},
    };
    ST_AUTO_FREE st_settings_list settings = {0};
    size_t before = all->shapes[level].count;
    bool ok = st_sweep_expand(text, fields, ST_COUNT(fields), &settings, err);
    for (size_t i = 0; ok && i < settings.count; i++) {
        ok = add_shape(all, level, settings.items[i].values, err);
    }
    return ok && (all->shapes[level].count > before ||
                  st_fail(err, "the size must be a multiple of the ways times the line size"));
}

bool st_hierarchies_want_data(const struct st_hierarchies *all)
{
    return all->shapes[ST_DCACHE].count || all->shapes[ST_L2].count ||
           !all->shapes[ST_ICACHE].count;
}

static bool add_usual(struct st_hierarchies *all, const struct st_analysis *analysis,
                      struct st_error *err)
{
    return st_hierarchies_add(all, ST_ICACHE, "32k", err) &&
           (!st_trace_facts(analysis->reader)->has_accesses ||
            (st_hierarchies_add(all, ST_DCACHE, "32k", err) &&
             st_hierarchies_add(all, ST_L2, "256k", err)));
}

static bool check_size(const struct st_hierarchies *all, size_t pairs, size_t *count,
                       struct st_error *err)
{
    uint64_t lines = 0;
    *count = 0;
    for (int level = 0; level < ST_CACHE_LEVELS; level++) {
        size_t copies = level == ST_L2 ? pairs : 1;
        *count += copies * all->shapes[level].count;
        ST_VEC_EACH (shape, &all->shapes[level]) {
            lines += copies * (shape->size / shape->line);
        }
    }
    if (*count > ST_MOST_SETTINGS || lines > MOST_LINES) {
        return st_fail(err, "that makes %zu caches of %ju lines in all; the limits are %d and %zu",
                       *count, (uintmax_t)lines, ST_MOST_SETTINGS, MOST_LINES);
    }
    return true;
}

static bool make_caches(struct cache_pass *pass, struct st_error *err)
{
    struct st_hierarchies *all = pass->all;
    size_t icaches = all->shapes[ST_ICACHE].count;
    size_t dcaches = all->shapes[ST_DCACHE].count;
    size_t pairs = st_max(icaches, 1) * st_max(dcaches, 1);
    size_t count;
    if (!check_size(all, pairs, &count, err)) {
        return false;
    }

    st_must(st_vec_reserve(&all->caches, count));
    for (int level = 0; level < ST_CACHE_LEVELS; level++) {
        size_t shapes = all->shapes[level].count;
        for (size_t i = 0; i < shapes * (level == ST_L2 ? pairs : 1); i++) {
            struct st_placed_cache *placed = &all->caches.items[all->caches.count++];
            size_t pair = i / shapes;
            *placed = (struct st_placed_cache){.level = (enum st_cache_level)level};
            if (level == ST_L2 && icaches) {
                placed->above[ST_ICACHE] = &all->caches.items[pair % icaches].cache;
            }
            if (level == ST_L2 && dcaches) {
                size_t dcache = icaches + pair / st_max(icaches, 1);
                placed->above[ST_DCACHE] = &all->caches.items[dcache].cache;
            }
            st_cache_model_init(&placed->cache, &all->shapes[level].items[i % shapes]);
            placed->cache.attributes_misses = i == 0;
            placed->cache.has_next_level = level != ST_L2 && all->shapes[ST_L2].count;
            pass->holds_all |= placed->cache.shape.replacement == ST_OPTIMAL;
        }
    }
    pass->first_l2 = icaches + dcaches;
    return true;
}

static void run_first_level(void *context, size_t index)
{
    struct cache_pass *pass = context;
    struct st_placed_cache *placed = &pass->all->caches.items[index];
    st_cache_model_run(&placed->cache, st_trace_code(pass->analysis->reader),
                       &pass->references[placed->level]);
}

static void merge(const st_references *left, const st_references *right, st_references *out)
{
    st_must(st_vec_resize(out, left->count + right->count));
    for (size_t l = 0, r = 0; l + r < out->count;) {
        struct st_cache_reference *to = &out->items[l + r];
        bool takes_left =
            r == right->count || (l < left->count && left->items[l].order < right->items[r].order);
        *to = takes_left ? left->items[l++] : right->items[r++];
    }
}

static void run_second_level(void *context, size_t index)
{
    struct cache_pass *pass = context;
    struct st_placed_cache *placed = &pass->all->caches.items[pass->first_l2 + index];
    const st_references *from[2];
    for (int level = 0; level < 2; level++) {
        from[level] =
            placed->above[level] ? &placed->above[level]->passed : &pass->references[level];
    }

    ST_AUTO_FREE st_references merged = {0};
    merge(from[ST_ICACHE], from[ST_DCACHE], &merged);
    st_cache_model_run(&placed->cache, st_trace_code(pass->analysis->reader), &merged);
}

static void run_chunk(struct cache_pass *pass)
{
    st_analysis_share(pass->analysis, pass->first_l2, run_first_level, pass);
    st_analysis_share(pass->analysis, pass->all->caches.count - pass->first_l2, run_second_level,
                      pass);
    pass->references[ST_ICACHE].count = pass->references[ST_DCACHE].count = 0;
    pass->instructions = 0;
}

static void add_fetches(struct cache_pass *pass, const struct st_batch *batch)
{
    st_references *fetches = &pass->references[ST_ICACHE];
    struct st_cache_reference *next = fetches->items + fetches->count;
    uint32_t order = 2 * pass->instructions;
    for (size_t i = 0; i < batch->block_count; i++) {
        struct st_block block = batch->code->blocks.items[batch->blocks[i]];
        uint64_t run_end = 0; /* of the grain that the last reference lies in */
        for (uint32_t step = block.first_step; step < block.first_step + block.count; step++) {
            uint64_t pc = batch->code->steps.items[step].pc;
            uint32_t size = st_rv_size(batch->code->steps.items[step].bits);
            if (pc + size <= run_end && pc < run_end) {
                next[-1].count++;
            } else {
                *next++ = (struct st_cache_reference){pc, step, order, size, 1, ST_REFERENCE_READ};
                run_end = (pc | (pass->grain - 1)) + 1;
            }
            order += 2;
        }
    }
    fetches->count = (size_t)(next - fetches->items);
}

static void add_data(struct cache_pass *pass, const struct st_batch *batch)
{
    st_references *data = &pass->references[ST_DCACHE];
    for (size_t i = 0; i < batch->access_count; i++) {
        const struct st_access *access = &batch->accesses[i];
        data->items[data->count] = (struct st_cache_reference){
            .address = access->address,
            .step = access->step,
            .order = 2 * (pass->instructions + access->position) + 1,
            .size = (uint32_t)st_max(access->size, 1),
            .count = 1,
            .kind = access->op == ST_STORE ? ST_REFERENCE_WRITE : ST_REFERENCE_READ,
        };
        data->count += !access->is_device;
    }
}

static bool take_batch(void *context, const struct st_batch *batch, struct st_error *err)
{
    struct cache_pass *pass = context;
    st_analysis_check_hart(pass->analysis, batch);
    if ((uint64_t)pass->instructions + batch->count > MOST_OPTIMAL_INSTRUCTIONS) {
        return st_fail(err, "%s: optimal replacement takes at most %d instructions; use --to",
                       st_trace_facts(pass->analysis->reader)->name, MOST_OPTIMAL_INSTRUCTIONS);
    }
    st_must(st_vec_reserve(&pass->references[ST_ICACHE], batch->count));
    st_must(st_vec_reserve(&pass->references[ST_DCACHE], batch->access_count));

    if (pass->wants[ST_ICACHE]) {
        add_fetches(pass, batch);
    }
    if (pass->wants[ST_DCACHE]) {
        add_data(pass, batch);
    }
    pass->instructions += batch->count;
    if (!pass->holds_all && pass->instructions >= CHUNK_INSTRUCTIONS) {
        run_chunk(pass);
    }
    return true;
}

/* Fetches stay single where data, or the choice of a prefetch's victim, could come between them. */
static uint64_t fetch_grain(const struct st_hierarchies *all)
{
    uint64_t grain = all->shapes[ST_ICACHE].count ? UINT32_MAX : 1;
    ST_VEC_EACH (shape, &all->shapes[ST_ICACHE]) {
        bool stay_single = shape->replacement == ST_OPTIMAL && shape->prefetch != ST_PREFETCH_NONE;
        grain = st_min(grain, stay_single ? 1 : shape->line);
    }
    return grain;
}

bool st_hierarchies_run(struct st_hierarchies *all, struct st_analysis *analysis,
                        struct st_error *err)
{
    bool is_usual =
        !all->shapes[ST_ICACHE].count && !all->shapes[ST_DCACHE].count && !all->shapes[ST_L2].count;
    struct cache_pass pass = {.all = all, .analysis = analysis};
    if ((is_usual && !add_usual(all, analysis, err)) || !make_caches(&pass, err)) {
        return false;
    }
    if (all->impossible_count) {
        st_warn(analysis->warner,
                "left out %zu settings whose size is no multiple of ways times line",
                all->impossible_count);
    }

    pass.grain = fetch_grain(all);
    pass.wants[ST_ICACHE] = all->shapes[ST_ICACHE].count || all->shapes[ST_L2].count;
    pass.wants[ST_DCACHE] = st_hierarchies_want_data(all);
    bool ok = st_analysis_require(analysis, pass.wants[ST_ICACHE], pass.wants[ST_DCACHE], err) &&
              st_analysis_read(analysis, take_batch, &pass, err);
    if (ok) {
        run_chunk(&pass);
    }
    st_vec_free(&pass.references[ST_ICACHE]);
    st_vec_free(&pass.references[ST_DCACHE]);
    return ok;
}

void st_hierarchies_free(struct st_hierarchies *all)
{
    for (int level = 0; level < ST_CACHE_LEVELS; level++) {
        st_vec_free(&all->shapes[level]);
    }
    ST_VEC_EACH (placed, &all->caches) {
        st_cache_model_free(&placed->cache);
    }
    st_vec_free(&all->caches);
}
