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

/* A zeroed one is empty. */
struct st_hierarchies {
    ST_VEC(struct st_cache_shape) shapes[ST_CACHE_LEVELS];
    size_t impossible_count; /* settings that were left out */
};

/* Adds the settings of "SIZE:WAYS:LINE:REPLACEMENT:PREFETCH:WRITES"; see sweep.h. */
bool st_hierarchies_add(struct st_hierarchies *all, enum st_cache_level level, const char *text,
                        struct st_error *err);
void st_hierarchies_free(struct st_hierarchies *all);

/* Whether the trace's reader must give its accesses. */
bool st_hierarchies_want_data(const struct st_hierarchies *all);

/* The tables "caches" and "misses", or the plot. With no settings, it runs a usual hierarchy. */
bool st_report_caches(struct st_hierarchies *all, struct st_analysis *analysis,
                      struct st_buffer *out, struct st_error *err);
