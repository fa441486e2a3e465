/* The batch engine: many addresses of one source, or many (module, address) pairs, to results. */
#pragma once

#include "symbolize/source.h"

struct st_lookup_batch {
    struct symtrail *symbolizer;
    size_t count;
    const struct st_query *queries; /* or else the source and its addresses */
    struct symtrail_source *source;
    const uint64_t *addresses;
    uint32_t flags; /* queries take only SYMTRAIL_RETURN_ADDRESSES */
};

ST_INLINE struct st_lookup_batch st_batch_of_addresses(struct symtrail_source *source,
                                                       const uint64_t *addresses, size_t count,
                                                       uint32_t flags)
{
    return (struct st_lookup_batch){.symbolizer = source->symbolizer,
                                    .count = count,
                                    .source = source,
                                    .addresses = addresses,
                                    .flags = flags};
}

ST_INLINE struct st_lookup_batch st_batch_of_queries(struct symtrail *symbolizer,
                                                     const struct st_query *queries, size_t count)
{
    return (struct st_lookup_batch){.symbolizer = symbolizer, .count = count, .queries = queries};
}

/* These return 0 or a negative errno value, as symtrail_lookup does. */

int st_batch_look_up(const struct st_lookup_batch *batch, struct symtrail_result *results);

ST_INLINE int st_lookup_queries(struct symtrail *symbolizer, const struct st_query *queries,
                                size_t count, struct symtrail_result *results)
{
    struct st_lookup_batch batch = st_batch_of_queries(symbolizer, queries, count);
    return st_batch_look_up(&batch, results);
}

/*
 * The same in two steps, for a caller that answers a large batch piece by piece on threads of its
 * own, and so never holds all the results. results[0] is the answer to item `first`.
 */
int st_batch_prepare(const struct st_lookup_batch *batch);
int st_batch_answer(const struct st_lookup_batch *batch, size_t first, size_t count,
                    struct symtrail_result *results);
