/* Reading /proc/kallsyms, a saved copy of it, or a System.map: lines of ADDRESS TYPE NAME [OWNER].
 */
#pragma once

#include "base/map.h"
#include "locate/settings.h"
#include "table/named_ranges.h"

#define ST_KALLSYMS_MOST_LINES 2000000

/* A zeroed one is empty. Both lists ascend. A symbol reaches the next one of its owner. */
struct st_kallsyms {
    st_named_ranges core;
    st_named_ranges loaded; /* those with an owner: a module, BPF, ftrace or kprobes */
    ST_VEC(const struct st_text *) owners; /* with their brackets */
};

/* A range's note holds the number of its owner, and this bit. */
#define ST_KALLSYMS_DATA 1U

ST_INLINE uint32_t st_kallsyms_owner(const struct st_named_range *range)
{
    return range->note >> 1;
}

struct st_kallsyms_request {
    const char *path;
    bool skips_core;

    /* If `highest` is not 0, the list is sorted, and code outside these bounds is not wanted. */
    uint64_t lowest;
    uint64_t highest;

    const struct st_settings *settings;
    struct st_arena *arena; /* for the names */
    struct st_map *texts;   /* the names in `loaded` are kept once, by st_text_intern */
};

/* It fails with EACCES if the addresses are hidden. Free the result even then. */
bool st_kallsyms_read(const struct st_kallsyms_request *request, struct st_kallsyms *out,
                      struct st_error *err);
void st_kallsyms_free(struct st_kallsyms *symbols);
