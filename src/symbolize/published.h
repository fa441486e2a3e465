/*
 * A value that readers use without a lock while a writer replaces it.
 *
 * Readers are counted. A replaced version is freed by a later writer who finds no reader inside.
 * Writers take turns by a lock of their own. A zeroed struct is empty.
 */
#pragma once

#include <stdatomic.h>
#include <stdlib.h>

#include "base/macros.h"

/* A version is one block from malloc that begins with this. */
struct st_version {
    struct st_version *older;
};

struct st_published {
    _Atomic(struct st_version *) current;
    atomic_size_t readers;
};

/* The current version, which lasts until st_published_leave. */
ST_INLINE const void *st_published_enter(struct st_published *published)
{
    published->readers++;
    return published->current;
}

ST_INLINE void st_published_leave(struct st_published *published)
{
    published->readers--;
}

ST_INLINE void st_free_versions(struct st_version *version)
{
    while (version) {
        struct st_version *older = version->older;
        free(version);
        version = older;
    }
}

ST_INLINE void st_publish(struct st_published *published, struct st_version *version)
{
    version->older = published->current;
    published->current = version;
    if (published->readers == 0) {
        st_free_versions(version->older);
        version->older = NULL;
    }
}
