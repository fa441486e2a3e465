#include "module/cache.h"

#include <assert.h>
#include <sys/mman.h>

#include "locate/binary.h"

void st_cache_init(struct st_cache *cache, const struct st_settings *settings)
{
    *cache = (struct st_cache){.settings = settings};
    pthread_mutex_init(&cache->lock, NULL);
}

static void free_cached(struct st_cached *cached)
{
    if (cached) {
        st_module_close(cached->module);
        st_file_close(cached->file);
        pthread_mutex_destroy(&cached->lock);
        free(cached);
    }
}

void st_cache_free(struct st_cache *cache)
{
    ST_VEC_EACH (cached, &cache->entries) {
        free_cached(*cached);
    }
    st_vec_free(&cache->entries);
    pthread_mutex_destroy(&cache->lock);
}

static bool is_same_file(const struct st_file *a, const struct st_file *b)
{
    if (a->size != b->size || st_file_is_in_memory(a) != st_file_is_in_memory(b)) {
        return false;
    }
    if (st_file_is_in_memory(a)) {
        return a->size == 0 || memcmp(a->bytes, b->bytes, a->size) == 0;
    }
    return a->start == b->start && st_is_same_version(&a->opened_as, &b->opened_as);
}

/* The file may be the same while its separate debug file has changed. */
static bool is_sound(const struct st_cached *cached)
{
    const struct st_module *module = cached->module;
    for (size_t i = 0; module && i < module->other_file_count; i++) {
        if (st_file_changed(module->other_files[i])) {
            return false;
        }
    }
    return !module || module->freshness != ST_STALE;
}

static struct st_cached *hold_known(struct st_cache *cache, const struct st_file *file,
                                    struct st_slice name)
{
    ST_VEC_EACH (each, &cache->entries) {
        struct st_cached *cached = *each;
        if (st_slice_equal(st_text_slice(cached->name_text), name) &&
            is_same_file(cached->file, file) && is_sound(cached)) {
            cache->idle_count -= cached->holders++ == 0;
            return cached;
        }
    }
    return NULL;
}

static struct st_cached *hold_new(struct st_cache *cache, struct st_file *file,
                                  struct st_slice name)
{
    struct st_cached *cached =
        calloc(1, sizeof *cached + sizeof(struct st_text) + name.length + 1 + ST_SLACK);
    if (!cached || !st_vec_push(&cache->entries, cached)) {
        free(cached);
        return NULL;
    }

    struct st_text *text = (struct st_text *)(cached + 1);
    text->length = name.length & ST_TEXT_MAX_LENGTH;
    memcpy(text->chars, name.text, name.length);
    *cached = (struct st_cached){.file = file, .name_text = text, .cache = cache, .holders = 1};
    pthread_mutex_init(&cached->lock, NULL);
    return cached;
}

struct st_cached *st_cache_adopt_as(struct st_cache *cache, struct st_file *file, const char *name,
                                    struct st_error *err)
{
    struct st_slice text = {name, strlen(name)};
    pthread_mutex_lock(&cache->lock);
    struct st_cached *known = hold_known(cache, file, text);
    struct st_cached *cached = known ? known : hold_new(cache, file, text);
    pthread_mutex_unlock(&cache->lock);

    if (known || !cached) {
        st_file_close(file);
    }
    if (!cached) {
        st_fail_memory(err);
    }
    return cached;
}

struct st_cached *st_cache_adopt(struct st_cache *cache, struct st_file *file, struct st_error *err)
{
    return st_cache_adopt_as(cache, file, file->path, err);
}

struct st_cached *st_cache_open(struct st_cache *cache, const char *path, struct st_error *err)
{
    struct st_file *file = st_open_binary(path, cache->settings->map_files, err);
    struct st_cached *cached = file ? st_cache_adopt(cache, file, err) : NULL;
    if (cached && !st_cached_module(cached, err)) {
        st_cache_release(cached, false);
        return NULL;
    }
    return cached;
}

/* Takes the idle entry that was released first off the list. */
static struct st_cached *take_oldest_idle(struct st_cache *cache)
{
    struct st_cached **oldest = NULL;
    ST_VEC_EACH (cached, &cache->entries) {
        if ((*cached)->holders == 0 &&
            (!oldest || (*cached)->released_at < (*oldest)->released_at)) {
            oldest = cached;
        }
    }
    if (!oldest) {
        return NULL;
    }
    struct st_cached *taken = *oldest;
    *oldest = cache->entries.items[--cache->entries.count];
    cache->idle_count--;
    return taken;
}

void st_cache_release(struct st_cached *cached, bool keep)
{
    if (!cached) {
        return;
    }
    struct st_cache *cache = cached->cache;
    struct st_cached *dropped = NULL;
    pthread_mutex_lock(&cache->lock);
    assert(cached->holders > 0);
    if (--cached->holders == 0) {
        keep = keep && cached->module;
        cached->released_at = keep ? ++cache->releases : 0;
        if (++cache->idle_count > ST_MAX_IDLE_FILES || !keep) {
            dropped = take_oldest_idle(cache);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    free_cached(dropped);
}

static struct st_module *open_module(const struct st_cached *cached, struct st_error *err)
{
    struct st_module *module = NULL;
    if (!st_file_changed(cached->file)) {
        module = st_module_open(cached->file, cached->cache->settings, err);
    }
    if (st_file_changed(cached->file)) {
        st_module_close(module);
        st_fail_as(err, ESTALE, "%s: changed while in use", cached->file->path);
        return NULL;
    }
    if (module && strcmp(cached->name_text->chars, module->path) != 0 &&
        !st_module_set_path(module, st_text_slice(cached->name_text))) {
        st_module_close(module);
        st_fail_memory(err);
        return NULL;
    }
    return module;
}

struct st_module *st_cached_load(struct st_cached *cached, struct st_error *err)
{
    pthread_mutex_lock(&cached->lock);
    cached->used_in = cached->cache->period;
    if (!cached->module) {
        cached->module = open_module(cached, err);
    }
    pthread_mutex_unlock(&cached->lock);
    return cached->module;
}

/* A mapped file's pages belong to the kernel's page cache, which bounds itself. */
static size_t memory_of(const struct st_module *module)
{
    size_t size = sizeof *module + st_arena_resident(&module->arena);
    for (size_t i = 0; i < ST_NAME_SHARDS; i++) {
        size += module->names.shards[i].by_hash.allocated * sizeof(struct st_map_entry);
    }
    return size;
}

/* Least recently used first, and of those the largest. */
static int compare_worth(const void *left, const void *right)
{
    const struct st_cached *a = *(struct st_cached *const *)left;
    const struct st_cached *b = *(struct st_cached *const *)right;
    return st_compare(a->used_in, b->used_in) ?: st_compare(b->memory, a->memory);
}

static void unload(struct st_cached *cached)
{
    st_module_close(cached->module);
    cached->module = NULL;
    cached->memory = 0;
    if (cached->file->mapped_size) {
        madvise(cached->file->storage, cached->file->mapped_size, MADV_DONTNEED);
    }
}

size_t st_cache_trim(struct st_cache *cache, size_t limit)
{
    size_t total = 0;
    ST_VEC_EACH (each, &cache->entries) {
        struct st_cached *cached = *each;
        if (cached->module && cached->used_in == cache->period) {
            cached->memory = memory_of(cached->module);
        }
        total += cached->memory;
    }
    cache->period++;
    if (total <= limit) {
        return total;
    }

    struct st_cached **entries = cache->entries.items;
    size_t kept = 0;
    qsort((void *)entries, cache->entries.count, sizeof *entries, compare_worth);
    for (size_t i = 0; i < cache->entries.count; i++) {
        if (total > limit) {
            total -= entries[i]->memory;
            unload(entries[i]);
        }
        if (entries[i]->holders == 0 && !entries[i]->module) {
            cache->idle_count--;
            free_cached(entries[i]);
        } else {
            entries[kept++] = entries[i];
        }
    }
    cache->entries.count = kept;
    return total;
}
