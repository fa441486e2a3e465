/* What `trace cache` prints. */
#include "base/must.h"
#include "io/plot.h"
#include "tools/trace/models/hierarchy.h"

static const char *const level_names[] = {"icache", "dcache", "l2"};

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
                  shape->ways, shape->line, st_replacement_names[shape->replacement]);
    if (shape->prefetch != ST_PREFETCH_NONE || shape->writes_through) {
        st_put_format(out, ":%s%s", st_prefetch_names[shape->prefetch],
                      shape->writes_through ? ":through" : "");
    }
}

static void put_above(struct st_buffer *out, const struct st_placed_cache *placed)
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

static void add_cache(struct st_data_table *table, const struct st_placed_cache *placed,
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
    st_data_table_text(table, st_replacement_names[cache->shape.replacement]);
    st_data_table_text(table,
                       prefetches || !is_text ? st_prefetch_names[cache->shape.prefetch] : NULL);
    st_data_table_text(table,
                       is_written ? st_write_policy_names[cache->shape.writes_through] : NULL);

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

static void put_caches(const struct st_hierarchies *all, struct st_analysis *analysis,
                       struct st_buffer *out)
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
    if (st_analysis_table(analysis, &table, "caches", columns, ST_COUNT(columns))) {
        ST_VEC_EACH (placed, &all->caches) {
            add_cache(&table, placed, analysis->instructions);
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
        struct st_ranked *sum = &lines->items[line];
        sum->count += cache->misses_by_step.items[step];
        sum->id = pc <= sum->address ? (uint32_t)step : sum->id;
        sum->address = st_min(sum->address, pc);
    }
}

static void put_misses(const struct st_hierarchies *all, struct st_analysis *analysis,
                       struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"cache", "Cache"}, {"misses", "Misses"}, {"percent", "Share"},
        {"pc", "First PC"}, ST_SOURCE_COLUMNS,
    };
    struct st_data_table table;
    if (!st_analysis_table(analysis, &table, "misses", columns, ST_COUNT(columns))) {
        return;
    }

    size_t levels = 0;
    ST_VEC_EACH (placed, &all->caches) {
        st_ranking lines = {0};
        levels += placed->cache.attributes_misses;
        sum_by_line(&placed->cache, analysis, &lines);
        st_analysis_rank(analysis, &lines);
        ST_VEC_EACH (line, &lines) {
            st_data_table_text(&table, level_names[placed->level]);
            st_data_table_count(&table, line->count);
            st_data_table_percent(&table, line->count, placed->cache.misses);
            st_analysis_add_source(analysis, &table, line->id);
        }
        st_vec_free(&lines);
    }
    st_data_table_finish(&table,
                         levels < all->caches.count
                             ? "Misses by source line, in the first setting of each cache"
                             : "Misses by source line",
                         out);
}

/* A sweep of sizes with `full` is one series, and one with 8 ways stays so at its smallest size. */
static void put_series(struct st_buffer *out, const struct st_hierarchies *all,
                       const struct st_placed_cache *placed)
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
    st_put_format(out, ", %u B, %s", shape->line, st_replacement_names[shape->replacement]);
    if (shape->prefetch != ST_PREFETCH_NONE) {
        st_put_format(out, ", %s prefetch", st_prefetch_names[shape->prefetch]);
    }
    st_put(out, shape->writes_through ? ", write-through" : "");
    if (placed->level == ST_L2 &&
        (all->shapes[ST_ICACHE].count > 1 || all->shapes[ST_DCACHE].count > 1)) {
        st_put(out, ", under ");
        put_above(out, placed);
    }
}

static void put_plot(const struct st_hierarchies *all, struct st_buffer *out)
{
    struct st_chart charts[ST_CACHE_LEVELS] = {
        {"Instruction cache", "Size", "Misses (%)", st_put_size},
        {"Data cache", "Size", "Misses (%)", st_put_size},
        {"Second-level cache", "Size", "Misses (%)", st_put_size},
    };
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    ST_CLEANUP(st_buffer_free) struct st_buffer series = {0};
    st_arena_init(&arena);
    ST_VEC_EACH (placed, &all->caches) {
        const struct st_cache_model *cache = &placed->cache;
        st_buffer_clear(&series);
        put_series(&series, all, placed);
        st_chart_add(&charts[placed->level], &arena, st_buffer_slice(&series), cache->shape.size,
                     100 * (double)cache->misses / (double)st_max(cache->accesses, 1));
    }
    st_plot_finish(charts, ST_CACHE_LEVELS, out);
    out->failed |= series.failed;
}

void st_hierarchies_report(const struct st_hierarchies *all, struct st_analysis *analysis,
                           struct st_buffer *out)
{
    if (analysis->format == ST_ANALYSIS_SVG) {
        put_plot(all, out);
        return;
    }
    st_analysis_put_heading(analysis, out);
    put_caches(all, analysis, out);
    put_misses(all, analysis, out);
}
