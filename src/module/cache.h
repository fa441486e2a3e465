/*
 * The files that a symbolizer's sources share, so that each is read once.
 *
 * An entry holds a file open, and makes its module on first use. Two files are the same if their
 * name, inode, size and time of change are; files in memory, if their name and bytes are.
 * Any thread may call these, except as st_cache_trim says.
 */
#pragma once

#include "module/module.h"
#include "module/reason.h"

/* How many entries that nobody holds are kept for the next user. Each has open descriptors. */
#define ST_MAX_IDLE_FILES 64

struct st_cache {
    const struct st_settings *settings;
    pthread_mutex_t lock; /* guards the lists, and the entries' `holders` */
    ST_VEC(struct st_cached *) entries;
    size_t idle_count;
    uint64_t releases;
    uint64_t period; /* how many trims there have been */
};

struct st_cached {
    struct st_file *file;
    const struct st_text *name_text; /* the path that results show */

    /* The rest is private. */
    _Atomic(struct st_module *) module;
    _Atomic uint64_t used_in; /* the last period in which the module was asked for */
    atomic_bool is_damaged;   /* so a lookup need not try to open it again */
    struct st_cache *cache;
    size_t holders;
    uint64_t released_at;
    size_t memory;        /* as the last trim measured it */
    pthread_mutex_t lock; /* for making the module */
};

void st_cache_init(struct st_cache *cache, const struct st_settings *settings);
void st_cache_free(struct st_cache *cache);

/* Holds the entry for a file. It takes the file over, also on failure, and may close it at once. */
struct st_cached *st_cache_adopt(struct st_cache *cache, struct st_file *file,
                                 struct st_error *err);

/* The same, for a file that results call by another name than its path. */
struct st_cached *st_cache_adopt_as(struct st_cache *cache, struct st_file *file, const char *name,
                                    struct st_error *err);

/* Holds the entry for a path that st_open_binary takes, and makes its module. */
struct st_cached *st_cache_open(struct st_cache *cache, const char *path, struct st_error *err);

/* Gives up a hold. With `keep`, the last holder leaves the entry for a later one. NULL is fine. */
void st_cache_release(struct st_cached *cached, bool keep);

struct st_module *st_cached_load(struct st_cached *cached, struct st_error *err);

/* The entry's module. It lasts while the entry is held, but not past a trim. NULL on failure. */
ST_INLINE struct st_module *st_cached_module(struct st_cached *entry, struct st_error *err)
{
    struct st_module *module = atomic_load_explicit(&entry->module, memory_order_acquire);
    uint64_t used_in = atomic_load_explicit(&entry->used_in, memory_order_relaxed);
    return ST_LIKELY(module && used_in == entry->cache->period) ? module
                                                                : st_cached_load(entry, err);
}

/* The same for a lookup: sets *module and returns 0, or returns why there is none. */
ST_INLINE enum symtrail_reason st_cached_use(struct st_cached *entry, struct st_module **module)
{
    struct st_error err;
    bool is_damaged = atomic_load_explicit(&entry->is_damaged, memory_order_relaxed);
    *module = is_damaged ? NULL : st_cached_module(entry, &err);
    if (ST_LIKELY(*module)) {
        return SYMTRAIL_COMPLETE;
    }
    if (is_damaged || err.code == EINVAL) {
        entry->is_damaged = true;
        return SYMTRAIL_MODULE_UNREADABLE;
    }
    return err.code == ESTALE ? SYMTRAIL_FILE_CHANGED : st_reason_of_error(&err);
}

/*
 * Closes modules, least recently used first, until the rest take at most `limit` bytes, and
 * returns what they take. No other thread may be using the cache or its modules.
 */
size_t st_cache_trim(struct st_cache *cache, size_t limit);
