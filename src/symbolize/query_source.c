#include "symbolize/query_source.h"

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    for (size_t i = 0; i < count; i++) {
        queries[i] = ((struct st_query_source *)source)->queries[addresses[i]];
    }
}

struct st_query_source st_query_source_over(struct symtrail *symbolizer,
                                            const struct st_query *queries)
{
    static const struct st_source_ops ops = {.translate = translate};
    return (struct st_query_source){{.ops = &ops, .symbolizer = symbolizer}, queries};
}
