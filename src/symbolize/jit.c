#include "symbolize/jit.h"

#include <stdio.h>

#include "base/dict.h"
#include "base/sort.h"

struct jit_names {
    struct st_version version;
    struct st_range_index index;
    struct st_named_range ranges[];
};

static bool publish(struct st_jit *jit, const st_named_ranges *ranges)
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
    st_publish(&jit->names, &names->version);
    return true;
}

bool st_jit_init(struct st_jit *jit, const struct st_procfs *process,
                 const struct st_warner *warner)
{
    *jit = (struct st_jit){.process = process};
    pthread_mutex_init(&jit->lock, NULL);
    return st_perf_map_init(&jit->map, process, warner) && publish(jit, &(st_named_ranges){0});
}

void st_jit_free(struct st_jit *jit)
{
    st_free_versions(jit->names.current);
    st_perf_map_free(&jit->map);
    pthread_mutex_destroy(&jit->lock);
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
    ST_AUTO_FREE st_named_ranges all = {0};
    ok = st_perf_map_read(&jit->map, file, &added, &has_grown);
    struct st_range_index old = ((const struct jit_names *)jit->names.current)->index;
    old.count = has_grown ? old.count : 0;
    ok = ok && st_ranges_overlay(&old, added.items, added.count, &all) && publish(jit, &all);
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
    publish(jit, &(st_named_ranges){0});
    pthread_mutex_unlock(&jit->lock);
}

void st_jit_name(struct st_jit *jit, uint64_t runtime_addr, struct symtrail_result *result)
{
    const struct st_range_index *index =
        &((const struct jit_names *)st_published_enter(&jit->names))->index;
    size_t place = st_count_at_most(index->ends, index->count, runtime_addr);
    const struct st_named_range *range = st_range_at(index, place, runtime_addr);
    if (range) {
        *result = st_perf_map_result(&jit->map, range, runtime_addr);
    }
    st_published_leave(&jit->names);
}

bool st_jit_find(struct st_jit *jit, const char *name, uint64_t *address, uint64_t *size)
{
    const struct jit_names *names = st_published_enter(&jit->names);
    bool found = st_range_index_find(&names->index, st_slice_of(name), address, size);
    st_published_leave(&jit->names);
    return found;
}
