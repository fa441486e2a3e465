#include "tools/trace/models/hierarchy.h"

#include "arch/riscv/size.h"
#include "base/must.h"
#include "io/plot.h"
#include "tools/trace/models/sweep.h"

#define MOST_LINES (64 * ST_MIB) /* in all caches together */
#define CHUNK_INSTRUCTIONS (128 * ST_KIB)
#define MOST_OPTIMAL_INSTRUCTIONS 1000000000

static const char *const level_names[] = {"icache", "dcache", "l2"};
static const char *const replacement_names[] = {"lru", "fifo", "random", "optimal", NULL};
static const char *const prefetch_names[] = {"none", "next", "stride", NULL};
static const char *const write_policy_names[] = {"back", "through", NULL};

struct placed_cache {
    struct st_cache_model cache;
    enum st_cache_level level;
    const struct st_cache_model *above[2]; /* of an L2, by level; NULL for the core itself */
};

struct cache_pass {
    struct st_hierarchies *all;
    struct st_analysis *analysis;
    ST_VEC(struct placed_cache) caches; /* the first levels, then each L2 under each pair */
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
    static const struct st_sweep_field fields[ST_MOST_FIELDS] = {
        {"size", 32 * ST_KIB, 4, 1024 * ST_MIB},
        {"number of ways", 8, 1, 16 * ST_MIB, full},
        {"line size", 64, 4, 64 * ST_KIB, .is_power_of_two = true},
        {"replacement", .words = replacement_names},
        {"prefetch", .words = prefetch_names},
        {"write policy", .words = write_policy_names},
    };
    ST_AUTO_FREE st_settings_list settings = {0};
    size_t before = all->shapes[level].count;
    bool ok = st_sweep_expand(text, fields, &settings, err);
    for (size_t i = 0; ok && i < settings.count; i++) {
        ok = add_shape(all, level, settings.items[i].values, err);
    }
    return ok && (all->shapes[level].count > before ||
                  st_fail(err, "the size must be a multiple of the ways times the line size"));
}

void st_hierarchies_free(struct st_hierarchies *all)
{
    for (int level = 0; level < ST_CACHE_LEVELS; level++) {
        st_vec_free(&all->shapes[level]);
    }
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

    st_must(st_vec_reserve(&pass->caches, count));
    for (int level = 0; level < ST_CACHE_LEVELS; level++) {
        size_t shapes = all->shapes[level].count;
        for (size_t i = 0; i < shapes * (level == ST_L2 ? pairs : 1); i++) {
            struct placed_cache *placed = &pass->caches.items[pass->caches.count++];
            size_t pair = i / shapes;
            *placed = (struct placed_cache){.level = (enum st_cache_level)level};
            if (level == ST_L2 && icaches) {
                placed->above[ST_ICACHE] = &pass->caches.items[pair % icaches].cache;
            }
            if (level == ST_L2 && dcaches) {
                size_t dcache = icaches + pair / st_max(icaches, 1);
                placed->above[ST_DCACHE] = &pass->caches.items[dcache].cache;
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
    struct placed_cache *placed = &pass->caches.items[index];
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
    struct placed_cache *placed = &pass->caches.items[pass->first_l2 + index];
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
    st_analysis_share(pass->analysis, pass->caches.count - pass->first_l2, run_second_level, pass);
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
                *next++ = (struct st_cache_reference){pc, step, order, size, 1, ST_LOAD};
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
            .op = access->op,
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

static bool is_fully_associative(const struct st_cache_shape *shape)
{
    return shape->ways > 1 && shape->size == (uint64_t)shape->ways * shape->line;
}

/* As the flags spell it, without the last fields if they are the usual ones. */
static void put_setting(struct st_buffer *out, const struct st_cache_shape *shape)
{
    bool is_in_kib = shape->size % ST_KIB == 0;
    st_put_format(out, "%ju%s:%u:%u:%s",
                  (uintmax_t)(is_in_kib ? shape->size / ST_KIB : shape->size), is_in_kib ? "k" : "",
                  shape->ways, shape->line, replacement_names[shape->replacement]);
    if (shape->prefetch != ST_PREFETCH_NONE || shape->writes_through) {
        st_put_format(out, ":%s%s", prefetch_names[shape->prefetch],
                      shape->writes_through ? ":through" : "");
    }
}

static void put_above(struct st_buffer *out, const struct placed_cache *placed)
{
    for (int level = 0; placed->level == ST_L2 && level < 2; level++) {
        st_put(out, level ? " + " : "");
        if (placed->above[level]) {
            put_setting(out, &placed->above[level]->shape);
        } else {
            st_put(out, "none");
        }
    }
}

static void add_cache(struct st_data_table *table, const struct placed_cache *placed,
                      uint64_t instructions)
{
    const struct st_cache_model *cache = &placed->cache;
    bool is_text = table->style == ST_DATA_TABLE_TEXT;
    bool prefetches = cache->shape.prefetch != ST_PREFETCH_NONE;
    bool is_written = placed->level != ST_ICACHE;
    st_data_table_text(table, level_names[placed->level]);
    st_data_table_size(table, cache->shape.size);
    st_data_table_count(table, cache->shape.ways);
    st_data_table_count(table, cache->shape.line);
    st_data_table_text(table, replacement_names[cache->shape.replacement]);
    st_data_table_text(table,
                       prefetches || !is_text ? prefetch_names[cache->shape.prefetch] : NULL);
    st_data_table_text(table, is_written ? write_policy_names[cache->shape.writes_through] : NULL);

    st_data_table_count(table, cache->accesses);
    st_data_table_count(table, cache->misses);
    st_data_table_percent(table, cache->misses, cache->accesses);
    st_data_table_per_thousand(table, cache->misses, instructions);
    st_data_table_count_if(table, cache->writebacks, is_written);
    st_data_table_count_if(table, cache->prefetches, prefetches);
    st_data_table_count_if(table, cache->useful_prefetches, prefetches);

    struct st_buffer above = {0};
    put_above(&above, placed);
    st_data_table_take_text(table, &above);
}

static void put_caches(const struct cache_pass *pass, struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"cache", "Cache"},
        {"size", "Size"},
        {"ways", "Ways"},
        {"line_size", "Line"},
        {"replacement", "Replace"},
        {"prefetch", "Prefetch"},
        {"writes", "Write"},
        {"accesses", "Accesses"},
        {"misses", "Misses"},
        {"miss_percent", "Rate"},
        {"mpki", "MPKI"},
        {"writebacks", "Writebacks"},
        {"prefetches", "Prefetches"},
        {"useful_prefetches", "Used"},
        {"under", "Under"},
    };
    struct st_data_table table;
    if (st_analysis_table(pass->analysis, &table, "caches", columns, ST_COUNT(columns))) {
        ST_VEC_EACH (placed, &pass->caches) {
            add_cache(&table, placed, pass->analysis->instructions);
        }
        st_data_table_finish(&table, NULL, out);
    }
}

/* Sums the steps' misses by source line, or by instruction where there is no line. */
static void sum_by_line(const struct st_cache_model *cache, const struct st_analysis *analysis,
                        st_ranking *lines)
{
    ST_CLEANUP(st_interner_free) struct st_interner numbers = {0};
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    ST_CLEANUP(st_buffer_free) struct st_buffer key = {0};
    st_arena_init(&arena);
    for (size_t step = 0; step < cache->misses_by_step.count; step++) {
        if (cache->misses_by_step.items[step] == 0) {
            continue;
        }
        uint64_t pc = st_trace_code(analysis->reader)->steps.items[step].pc;
        struct symtrail_frame frame = st_analysis_look_up(analysis, (uint32_t)step).frame;
        st_buffer_clear(&key);
        if (frame.file && frame.line) {
            st_put_format(&key, "%s:%u", frame.file, frame.line);
        } else {
            st_put_address(&key, pc);
        }

        uint32_t line = st_intern(&numbers, &arena, st_buffer_slice(&key));
        st_must(!key.failed && line != ST_NOT_INTERNED);
        if (line == lines->count) {
            st_vec_add(lines, (struct st_ranked){.address = UINT64_MAX});
        }
        assert(lines->items && line < lines->count);
        struct st_ranked *sum = &lines->items[line];
        sum->count += cache->misses_by_step.items[step];
        sum->id = pc <= sum->address ? (uint32_t)step : sum->id;
        sum->address = st_min(sum->address, pc);
    }
}

static void put_misses(const struct cache_pass *pass, struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"cache", "Cache"}, {"misses", "Misses"}, {"percent", "Share"},
        {"pc", "First PC"}, ST_SOURCE_COLUMNS,
    };
    struct st_data_table table;
    if (!st_analysis_table(pass->analysis, &table, "misses", columns, ST_COUNT(columns))) {
        return;
    }

    size_t levels = 0;
    ST_VEC_EACH (placed, &pass->caches) {
        st_ranking lines = {0};
        levels += placed->cache.attributes_misses;
        sum_by_line(&placed->cache, pass->analysis, &lines);
        st_analysis_rank(pass->analysis, &lines);
        ST_VEC_EACH (line, &lines) {
            st_data_table_text(&table, level_names[placed->level]);
            st_data_table_count(&table, line->count);
            st_data_table_percent(&table, line->count, placed->cache.misses);
            st_analysis_add_source(pass->analysis, &table, line->id);
        }
        st_vec_free(&lines);
    }
    st_data_table_finish(&table,
                         levels < pass->caches.count
                             ? "Misses by source line, in the first setting of each cache"
                             : "Misses by source line",
                         out);
}

/* A sweep of sizes with `full` is one series, and one with 8 ways stays so at its smallest size. */
static void put_series(struct st_buffer *out, const struct st_hierarchies *all,
                       const struct placed_cache *placed)
{
    const struct st_cache_shape *shape = &placed->cache.shape;
    bool is_full = is_fully_associative(shape);
    ST_VEC_EACH (other, &all->shapes[placed->level]) {
        is_full &= other->ways != shape->ways || is_fully_associative(other);
    }
    if (is_full) {
        st_put(out, "fully associative");
    } else {
        st_put_format(out, "%u-way", shape->ways);
    }
    st_put_format(out, ", %u B, %s", shape->line, replacement_names[shape->replacement]);
    if (shape->prefetch != ST_PREFETCH_NONE) {
        st_put_format(out, ", %s prefetch", prefetch_names[shape->prefetch]);
    }
    st_put(out, shape->writes_through ? ", write-through" : "");
    if (placed->level == ST_L2 &&
        (all->shapes[ST_ICACHE].count > 1 || all->shapes[ST_DCACHE].count > 1)) {
        st_put(out, ", under ");
        put_above(out, placed);
    }
}

static void put_plot(const struct cache_pass *pass, struct st_buffer *out)
{
    struct st_chart charts[ST_CACHE_LEVELS] = {
        {"Instruction cache", "Size", "Misses (%)", st_put_size},
        {"Data cache", "Size", "Misses (%)", st_put_size},
        {"Second-level cache", "Size", "Misses (%)", st_put_size},
    };
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    ST_CLEANUP(st_buffer_free) struct st_buffer series = {0};
    st_arena_init(&arena);
    ST_VEC_EACH (placed, &pass->caches) {
        const struct st_cache_model *cache = &placed->cache;
        st_buffer_clear(&series);
        put_series(&series, pass->all, placed);
        st_chart_add(&charts[placed->level], &arena, st_buffer_slice(&series), cache->shape.size,
                     100 * (double)cache->misses / (double)st_max(cache->accesses, 1));
    }
    st_plot_finish(charts, ST_CACHE_LEVELS, out);
    out->failed |= series.failed;
}

static void put_report(const struct cache_pass *pass, struct st_buffer *out)
{
    if (pass->analysis->format == ST_ANALYSIS_SVG) {
        put_plot(pass, out);
        return;
    }
    st_analysis_put_heading(pass->analysis, out);
    put_caches(pass, out);
    put_misses(pass, out);
}

bool st_report_caches(struct st_hierarchies *all, struct st_analysis *analysis,
                      struct st_buffer *out, struct st_error *err)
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
        put_report(&pass, out);
    }
    ST_VEC_EACH (placed, &pass.caches) {
        st_cache_model_free(&placed->cache);
    }
    st_vec_free(&pass.caches);
    st_vec_free(&pass.references[ST_ICACHE]);
    st_vec_free(&pass.references[ST_DCACHE]);
    return ok;
}
