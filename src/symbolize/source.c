#include "symbolize/source.h"

#include "symbolize/batch.h"

int symtrail_lookup(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                    uint32_t flags, struct symtrail_result *results)
{
    if (flags & ~(source->ops->flags | SYMTRAIL_RETURN_ADDRESSES)) {
        return -EINVAL;
    }
    struct st_lookup_batch batch = st_batch_of_addresses(source, addresses, count, flags);
    return st_batch_look_up(&batch, results);
}

int symtrail_find_symbol(struct symtrail_source *source, const char *name, uint64_t *address,
                         uint64_t *size)
{
    if (!source->ops->find_symbol) {
        return -ENOTSUP;
    }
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

void *st_source_new(struct symtrail *symbolizer, const struct st_source_ops *ops, size_t size,
                    struct st_error *err)
{
    struct symtrail_source *source = calloc(1, size);
    if (!source) {
        st_fail_memory(err);
        return NULL;
    }
    *source = (struct symtrail_source){ops, symbolizer};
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
