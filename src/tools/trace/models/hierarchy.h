/* `trace cache`: any number of cache hierarchies, all run in one pass. */
#pragma once

#include "tools/trace/models/analysis.h"
#include "tools/trace/models/cache.h"

enum st_cache_level {
    ST_ICACHE,
    ST_DCACHE,
    ST_L2,
    ST_CACHE_LEVELS,
};

struct st_placed_cache {
    struct st_cache_model cache;
    enum st_cache_level level;
    const struct st_cache_model *above[2]; /* of an L2, by level; NULL for the core itself */
};

/* A zeroed one is empty. */
struct st_hierarchies {
    ST_VEC(struct st_cache_shape) shapes[ST_CACHE_LEVELS];
    size_t impossible_count; /* settings that were left out */

    /* After a run: the first levels, then each L2 under each pair of those. */
    ST_VEC(struct st_placed_cache) caches;
};

/* Adds the settings of "SIZE:WAYS:LINE:REPLACEMENT:PREFETCH:WRITES"; see
 * tools/trace/models/sweep.h. */
bool st_hierarchies_add(struct st_hierarchies *all, enum st_cache_level level, const char *text,
                        struct st_error *err);

/* Whether the trace's reader must give its accesses. */
bool st_hierarchies_want_data(const struct st_hierarchies *all);

/* With no settings, it takes a usual hierarchy. */
bool st_hierarchies_run(struct st_hierarchies *all, struct st_analysis *analysis,
                        struct st_error *err);
void st_hierarchies_free(struct st_hierarchies *all);

/* The tables "caches" and "misses", or the plot. */
void st_hierarchies_report(const struct st_hierarchies *all, struct st_analysis *analysis,
                           struct st_buffer *out);

extern const char *const st_replacement_names[];
extern const char *const st_prefetch_names[];
extern const char *const st_write_policy_names[];
