/* A source: anything that turns its own addresses into addresses in modules. */
#pragma once

#include "symbolize/lookup.h"
#include "symbolize/symbolizer.h"

struct st_address_space;

/* Any thread may call these. Those that return int give 0 or a negative errno value. */
struct st_source_ops {
    uint32_t flags; /* the lookup flags that it takes; the batch handles return addresses */

    /* Optional: runs before a batch, so that the source can bring itself up to date for it. */
    int (*refresh)(struct symtrail_source *source, const uint64_t *addresses, size_t count);

    /* Fills up to ST_BLOCK queries. What they point at must last until a close or a trim. */
    void (*translate)(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries);

    /* Optional: fills in those of up to ST_BLOCK results that only the source itself can name. */
    void (*complete)(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                     struct symtrail_result *results);

    /* Optional: symtrail_normalize, after `refresh`. */
    void (*normalize)(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      struct symtrail_normalized *out);

    /* Optional: the mappings behind a source of runtime addresses. */
    struct st_address_space *(*address_space)(struct symtrail_source *source);

    /* Optional: symtrail_trim calls it first, if the source has enlisted. */
    void (*trim)(struct symtrail_source *source);

    /* Optional: symtrail_find_symbol. */
    int (*find_symbol)(struct symtrail_source *source, const char *name, uint64_t *address,
                       uint64_t *size);
    void (*close)(struct symtrail_source *source);
};

/* A kind of source has a struct of its own that begins with this one. */
struct symtrail_source {
    const struct st_source_ops *ops;
    struct symtrail *symbolizer;
};

/* A zeroed struct of `size` bytes that begins with the source. Free it with free(). */
void *st_source_new(struct symtrail *symbolizer, const struct st_source_ops *ops, size_t size,
                    struct st_error *err);

/* Has symtrail_trim call the source, until symtrail_close. False when memory is out. */
bool st_source_enlist(struct symtrail_source *source);

/* Returns the source, and if that is NULL, copies the error out. */
struct symtrail_source *st_export_source(struct symtrail_source *source, const struct st_error *err,
                                         struct symtrail_error *out);
