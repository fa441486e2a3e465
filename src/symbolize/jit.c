#include "symbolize/jit.h"

#include <stdio.h>

#include "base/dict.h"
#include "base/sort.h"

#define FIRST_LEVEL_SIZE ((size_t)32)
#define LEVEL_BITS 4

struct jit_names {
    struct st_version version;
    struct st_range_index index;
    struct st_named_range ranges[];
};

static bool publish(struct st_published *level, const st_named_ranges *ranges)
{
    size_t count = ranges->count;
    struct jit_names *names =
        malloc(sizeof *names + count * (sizeof *names->ranges + sizeof(uint64_t)));
    if (!names) {
        return false;
    }
    if (count > 0) {
        memcpy(names->ranges, ranges->items, count * sizeof *names->ranges);
    }
    names->index = st_range_index_make(names->ranges, count, (uint64_t *)&names->ranges[count]);
    st_publish(level, &names->version);
    return true;
}

/* For the holder of the lock. */
static struct st_range_index index_of(const struct st_jit *jit, unsigned level)
{
    const struct jit_names *names = (const struct jit_names *)jit->levels[level].current;
    return jit->filled >> level & 1 ? names->index : (struct st_range_index){0};
}

/*
 * Lays lines over the levels from the first, up to one that has room for them all, and is at least
 * `lowest`. Readers go the same way, so they find each name where it was or where it is.
 */
static bool add_lines(struct st_jit *jit, const st_named_ranges *added, unsigned lowest)
{
    ST_AUTO_FREE st_named_ranges all = {0};
    for (unsigned level = 0;; level++) {
        ST_AUTO_FREE st_named_ranges newer = all;
        const st_named_ranges *over = level == 0 ? added : &newer;
        struct st_range_index older = index_of(jit, level);
        all = (st_named_ranges){0};
        if (!st_ranges_overlay(&older, over->items, over->count, &all)) {
            return false;
        }

        bool has_room = all.count <= FIRST_LEVEL_SIZE << LEVEL_BITS * level;
        if (level + 1 == ST_JIT_LEVELS || (has_room && level >= lowest)) {
            bool ok = publish(&jit->levels[level], &all);
            jit->filled = ok ? (jit->filled >> level | 1) << level : jit->filled;
            return ok;
        }
    }
}

bool st_jit_init(struct st_jit *jit, const struct st_procfs *process,
                 const struct st_warner *warner)
{
    *jit = (struct st_jit){.process = process};
    pthread_mutex_init(&jit->lock, NULL);
    return st_perf_map_init(&jit->map, process, warner);
}

void st_jit_free(struct st_jit *jit)
{
    for (unsigned level = 0; level < ST_JIT_LEVELS; level++) {
        st_free_versions(jit->levels[level].current);
    }
    st_perf_map_free(&jit->map);
    pthread_mutex_destroy(&jit->lock);
}

static bool replace_lines(struct st_jit *jit, const st_named_ranges *lines)
{
    ST_AUTO_FREE st_named_ranges all = {0};
    bool ok = st_ranges_overlay(&(struct st_range_index){0}, lines->items, lines->count, &all) &&
              publish(&jit->levels[ST_JIT_LEVELS - 1], &all);
    jit->filled = ok ? 1U << (ST_JIT_LEVELS - 1) : jit->filled;
    return ok;
}

/* False when memory is out. */
static bool read_file(struct st_jit *jit, const char *path, const struct stat *status)
{
    ST_AUTO_CLOSE_FILE struct st_file *file = NULL;
    bool ok = st_perf_map_open(&jit->map, path, status, &file);
    if (!file) {
        return ok;
    }

    struct st_perf_map_place before = jit->map.place;
    bool has_grown;
    ST_AUTO_FREE st_named_ranges added = {0};
    ok = st_perf_map_read(&jit->map, file, &added, &has_grown);
    ok = ok && (has_grown ? add_lines(jit, &added, 0) : replace_lines(jit, &added));
    jit->map.place = ok ? jit->map.place : before;
    return ok;
}

bool st_jit_refresh(struct st_jit *jit)
{
    char path[ST_PROCFS_PATH_SIZE + 32];
    char root[ST_PROCFS_PATH_SIZE];
    struct stat status;
    (void)snprintf(path, sizeof path, "%s%.31s", st_procfs_path(jit->process, "root", root),
                   jit->map.path->chars);
    if (lstat(path, &status) != 0) {
        return true; /* some runtimes delete the file while their code stays */
    }
    uint64_t parts[] = {status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_mtim.tv_sec,
                        (uint64_t)status.st_mtim.tv_nsec};
    uint64_t state = st_hash(st_key_of(parts));
    if (state == jit->seen) {
        return true;
    }

    pthread_mutex_lock(&jit->lock);
    bool ok = state == jit->seen || read_file(jit, path, &status);
    jit->seen = ok ? state : 0;
    pthread_mutex_unlock(&jit->lock);
    return ok;
}

void st_jit_forget(struct st_jit *jit)
{
    pthread_mutex_lock(&jit->lock);
    jit->filled = 0;
    pthread_mutex_unlock(&jit->lock);
}

void st_jit_name(struct st_jit *jit, uint64_t runtime_addr, struct symtrail_result *result)
{
    const struct st_named_range *range = NULL;
    for (unsigned level = 0; !range && level < ST_JIT_LEVELS; level++) {
        if (!(jit->filled >> level & 1)) {
            continue;
        }
        const struct st_range_index *index =
            &((const struct jit_names *)st_published_enter(&jit->levels[level]))->index;
        size_t place = st_count_at_most(index->ends, index->count, runtime_addr);
        range = st_range_at(index, place, runtime_addr);
        if (range) {
            *result = st_perf_map_result(&jit->map, range, runtime_addr);
        }
        st_published_leave(&jit->levels[level]);
    }
}

/* A newer level may hide a name, so they are merged first. The search is no quicker than that. */
bool st_jit_find(struct st_jit *jit, const char *name, uint64_t *address, uint64_t *size)
{
    unsigned last = ST_JIT_LEVELS - 1;
    pthread_mutex_lock(&jit->lock);
    bool ok = jit->filled % (1U << last) == 0 || add_lines(jit, &(st_named_ranges){0}, last);
    struct st_range_index index = index_of(jit, last);
    bool found = ok && st_range_index_find(&index, st_slice_of(name), address, size);
    pthread_mutex_unlock(&jit->lock);
    return found;
}
