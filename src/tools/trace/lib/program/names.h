/* The symbols of one file, and which of them owns each address. */
#pragma once

#include "base/sort.h"
#include "demangle/demangle.h"
#include "table/named_ranges.h"
#include "tools/trace/lib/program/draft.h"
#include "tools/trace/lib/program/program.h"

struct st_trace_name_entry {
    struct st_trace_symbol symbol;
    const char *linkage_name;
};

/* A range's note is the number of its entry. */
struct st_trace_name_owners {
    st_named_ranges ranges;
    st_u64s ends;
};

/* Zero it, and set the first two members. */
struct st_trace_names {
    const struct st_demangling *demangling;
    struct st_arena *arena;

    struct st_trace_name_entry *entries;
    size_t count;
    struct st_trace_name_owners code;
    struct st_trace_name_owners data;
};

void st_trace_names_free(struct st_trace_names *names);

bool st_trace_names_fill(struct st_trace_names *names, st_listed_symbols *drafts, uint64_t bias,
                         struct st_error *err);

/* Adds `distance` to all addresses. */
bool st_trace_names_move(struct st_trace_names *names, uint64_t distance, struct st_error *err);

/* Both give NULL if there is none. */
ST_INLINE const struct st_trace_symbol *st_trace_names_at(const struct st_trace_names *names,
                                                          bool is_code, uint64_t address)
{
    const struct st_trace_name_owners *owners = is_code ? &names->code : &names->data;
    if (owners->ends.count == 0 || address >= *st_vec_last(&owners->ends)) {
        return NULL;
    }
    struct st_range_index index = {owners->ranges.items, owners->ends.items, owners->ends.count};
    const struct st_named_range *range =
        st_range_at(&index, st_count_at_most(index.ends, index.count, address), address);
    return range ? &names->entries[range->note].symbol : NULL;
}

const struct st_trace_symbol *st_trace_names_find(const struct st_trace_names *names,
                                                  const char *name);
