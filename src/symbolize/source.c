#include "symbolize/source.h"

#include "base/parallel.h"
#include "symbolize/prepare.h"

#define MODULES_TO_CHECK 16
#define SHARE 512 /* addresses that a thread takes at a time */
#define ADDRESSES_PER_THREAD 2048

struct batch {
    struct symtrail_source *source;
    const uint64_t *addresses;
    size_t count;
    uint32_t flags;
    struct symtrail_result *results;
};

static struct batch part_of(struct batch batch, size_t first, size_t most)
{
    batch.addresses += first;
    batch.results += first;
    batch.count = st_min(batch.count - first, most);
    return batch;
}

static int build_tables(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                        uint32_t flags)
{
    struct st_plans plans = {0};
    for (size_t first = 0; first < count; first += ST_BLOCK) {
        struct st_query queries[ST_BLOCK];
        size_t size = st_min(count - first, ST_BLOCK);
        source->ops->translate(source, addresses + first, size, flags, queries);
        st_plans_add(&plans, queries, size);
    }
    return st_plans_run(&plans, source->symbolizer->settings.jobs) ? 0 : -ENOMEM;
}

/* The modules whose files must be checked before the results are handed out. */
struct unchecked {
    struct st_module *modules[MODULES_TO_CHECK];
    size_t count;
    bool found_stale;
};

static void check_files(struct unchecked *unchecked)
{
    while (unchecked->count > 0) {
        unchecked->found_stale |= !st_module_check_files(unchecked->modules[--unchecked->count]);
    }
}

static void note_unchecked(struct unchecked *unchecked, const struct st_query *query,
                           const struct symtrail_result *result)
{
    if (query->reason || result->reason == SYMTRAIL_FILE_CHANGED) {
        return;
    }
    for (size_t i = 0; i < unchecked->count; i++) {
        if (unchecked->modules[i] == query->module) {
            return;
        }
    }
    if (unchecked->count == MODULES_TO_CHECK) {
        check_files(unchecked);
    }
    unchecked->modules[unchecked->count++] = query->module;
}

/* Answers until a block is cold, unless `is_final`. Returns how many were answered. */
static size_t answer_once(struct batch batch, bool is_final, struct unchecked *unchecked,
                          int *status)
{
    size_t first = 0;
    for (; first < batch.count; first += ST_BLOCK) {
        struct st_query queries[ST_BLOCK];
        struct batch block = part_of(batch, first, ST_BLOCK);
        batch.source->ops->translate(batch.source, block.addresses, block.count, batch.flags,
                                     queries);
        enum st_block_status outcome = st_lookup_block(queries, block.count, block.results);
        if (outcome == ST_BLOCK_COLD && !is_final) {
            break;
        }
        *status = outcome == ST_BLOCK_DONE ? *status : -ENOMEM;
        if (batch.source->ops->complete) {
            batch.source->ops->complete(batch.source, block.addresses, block.count, block.results);
        }

        for (size_t i = 0; i < block.count; i++) {
            if (ST_UNLIKELY(queries[i].module && queries[i].module->freshness != ST_FRESH)) {
                note_unchecked(unchecked, &queries[i], &block.results[i]);
            }
        }
    }
    check_files(unchecked);
    return st_min(first, batch.count);
}

static size_t answer_checked(struct batch batch, bool is_final, int *status)
{
    for (;;) {
        struct unchecked unchecked;
        unchecked.count = 0;
        unchecked.found_stale = false;
        size_t answered = answer_once(batch, is_final, &unchecked, status);
        if (ST_LIKELY(!unchecked.found_stale)) {
            return answered;
        }
    }
}

/* A live source may have changed since the batch was prepared, so a block can still be cold. */
static int answer_all(struct batch batch)
{
    int status = 0;
    size_t answered = answer_checked(batch, false, &status);
    if (answered < batch.count) {
        batch = part_of(batch, answered, SIZE_MAX);
        build_tables(batch.source, batch.addresses, batch.count, batch.flags);
        answer_checked(batch, true, &status);
    }
    return status;
}

int st_source_prepare(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags)
{
    int status = source->ops->refresh ? source->ops->refresh(source, addresses, count) : 0;
    return status ? status : build_tables(source, addresses, count, flags);
}

int st_source_answer(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                     uint32_t flags, struct symtrail_result *results)
{
    return answer_all((struct batch){source, addresses, count, flags, results});
}

struct shared_batch {
    struct batch batch;
    atomic_size_t taken;
    atomic_int status;
};

static void answer_shares(void *context)
{
    struct shared_batch *shared = context;
    for (size_t first; (first = atomic_fetch_add(&shared->taken, SHARE)) < shared->batch.count;) {
        int status = answer_all(part_of(shared->batch, first, SHARE));
        if (status) {
            shared->status = status;
        }
    }
}

int symtrail_lookup(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                    uint32_t flags, struct symtrail_result *results)
{
    if (flags & ~source->ops->flags) {
        return -EINVAL;
    }
    int status = source->ops->refresh ? source->ops->refresh(source, addresses, count) : 0;
    struct batch batch = {source, addresses, count, flags, results};
    size_t answered = answer_checked(batch, false, &status);
    if (ST_LIKELY(answered == count)) {
        return status;
    }

    /* New tables mean new names to demangle, which is worth threads too. */
    struct shared_batch shared = {.batch = part_of(batch, answered, SIZE_MAX), .status = status};
    build_tables(source, shared.batch.addresses, shared.batch.count, flags);
    uint64_t jobs =
        st_min(source->symbolizer->settings.jobs, 1 + shared.batch.count / ADDRESSES_PER_THREAD);
    st_run_parallel((unsigned)jobs, answer_shares, &shared);
    return shared.status;
}

int symtrail_find_symbol(struct symtrail_source *source, const char *name, uint64_t *address,
                         uint64_t *size)
{
    uint64_t unused;
    return source->ops->find_symbol(source, name, address, size ? size : &unused);
}

int symtrail_normalize(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                       struct symtrail_normalized *out)
{
    if (!source->ops->normalize) {
        return -ENOTSUP;
    }
    int status = source->ops->refresh ? source->ops->refresh(source, addresses, count) : 0;
    source->ops->normalize(source, addresses, count, out);
    for (size_t i = 0; i < count; i++) {
        status = out[i].reason == SYMTRAIL_OUT_OF_MEMORY ? -ENOMEM : status;
    }
    return status;
}

struct symtrail_source *st_export_source(struct symtrail_source *source, const struct st_error *err,
                                         struct symtrail_error *out)
{
    if (!source) {
        st_export_error(err, out);
    }
    return source;
}

bool st_source_enlist(struct symtrail_source *source)
{
    struct symtrail *symbolizer = source->symbolizer;
    pthread_mutex_lock(&symbolizer->sources_lock);
    bool ok = st_vec_push(&symbolizer->sources, source);
    pthread_mutex_unlock(&symbolizer->sources_lock);
    return ok;
}

static void delist(const struct symtrail_source *source)
{
    struct symtrail *symbolizer = source->symbolizer;
    pthread_mutex_lock(&symbolizer->sources_lock);
    ST_VEC_EACH (each, &symbolizer->sources) {
        if (*each == source) {
            *each = symbolizer->sources.items[--symbolizer->sources.count];
            break;
        }
    }
    pthread_mutex_unlock(&symbolizer->sources_lock);
}

size_t symtrail_trim(struct symtrail *symbolizer, size_t limit)
{
    ST_VEC_EACH (source, &symbolizer->sources) {
        (*source)->ops->trim(*source);
    }
    return st_cache_trim(&symbolizer->cache, limit);
}

void symtrail_close(struct symtrail_source *source)
{
    if (source && source->ops->trim) {
        delist(source);
    }
    if (source) {
        source->ops->close(source);
    }
}
