#include "symbolize/jit.h"

#include <stdio.h>

#include "base/interned.h"
#include "base/lines.h"
#include "base/plain.h"
#include "base/scan.h"
#include "base/sort.h"
#include "table/named_ranges.h"

#define MAX_FILE (1024 * ST_MIB)
#define CLOCK_SLACK 2 /* seconds */

struct names {
    struct st_version version;
    struct st_range_index index;
    struct st_named_range ranges[];
};

static bool publish(struct st_jit *jit, const st_named_ranges *ranges)
{
    size_t count = ranges->count;
    struct names *names =
        malloc(sizeof *names + count * (sizeof *names->ranges + sizeof(uint64_t)));
    if (names && count > 0) {
        memcpy(names->ranges, ranges->items, count * sizeof *names->ranges);
    }
    if (names) {
        names->index = st_range_index_make(names->ranges, count, (uint64_t *)&names->ranges[count]);
        st_publish(&jit->names, &names->version);
    }
    return names != NULL;
}

bool st_jit_init(struct st_jit *jit, const struct st_procfs *process,
                 const struct st_warner *warner)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", process->inner_pid);
    *jit = (struct st_jit){.process = process, .warner = warner};
    pthread_mutex_init(&jit->lock, NULL);
    st_arena_init(&jit->arena);
    jit->path = st_text_new(&jit->arena, st_slice_of(path));
    return jit->path && publish(jit, &(st_named_ranges){0});
}

void st_jit_free(struct st_jit *jit)
{
    st_free_versions(jit->names.current);
    st_map_free(&jit->texts);
    st_arena_free(&jit->arena);
    pthread_mutex_destroy(&jit->lock);
}

static void warn_once(struct st_jit *jit, const char *problem)
{
    if (!jit->has_warned) {
        jit->has_warned = true;
        st_warn(jit->warner, "%s: %s", jit->path, problem);
    }
}

/* False when memory is out. */
static bool parse_line(struct st_jit *jit, struct st_slice line, st_named_ranges *out)
{
    uint64_t start;
    uint64_t size;
    line = st_slice_trim(line);
    if (line.length == 0) {
        return true;
    }
    struct st_slice first = st_scan_word(&line);
    struct st_slice second = st_scan_word(&line);
    line = st_slice_trim(line);
    if (!st_scan_hex(&first, &start) || !st_scan_hex(&second, &size) || first.length > 0 ||
        second.length > 0 || line.length == 0 || size > UINT32_MAX || start + size < start) {
        warn_once(jit, "lines that are not START SIZE NAME are skipped");
        return true;
    }
    if (size == 0) {
        return true;
    }
    const char *name = st_text_intern(&jit->texts, &jit->arena, line);
    return name && st_vec_push(out, (struct st_named_range){start, start + size, name});
}

static uint64_t hash_tail(const struct st_file *file, uint64_t end)
{
    struct st_error ignored;
    char tail[ST_JIT_TAIL + ST_SLACK] = {0};
    size_t size = st_min(end, ST_JIT_TAIL);
    bool ok = st_file_read(file, end - size, tail, size, &ignored);
    return ok ? st_hash((struct st_slice){tail, size}) : 0;
}

/* Parses the whole lines from *at on, and moves it past them. False when memory is out. */
static bool parse_lines(struct st_jit *jit, const struct st_file *file, uint64_t *at,
                        st_named_ranges *out)
{
    struct st_error ignored;
    st_bytes bytes = {0};
    struct st_buffer room = {0};
    bool ok = true;
    while (ok && *at < file->size) {
        ok = st_vec_resize(&bytes, st_min(file->size - *at, ST_MAX_LINE + 1));
        bool has_text = ok && st_file_read(file, *at, bytes.items, bytes.count, &ignored);
        const uint8_t *last = has_text ? memrchr(bytes.items, '\n', bytes.count) : NULL;
        if (!last) {
            if (has_text && bytes.count > ST_MAX_LINE) {
                warn_once(jit, "a line is over 16 MiB long; it and the rest are not used");
            }
            break; /* a line without its end may be half written, so it waits */
        }

        struct st_slice text = {(const char *)bytes.items, (size_t)(last + 1 - bytes.items)};
        *at += text.length;
        while (ok && text.length > 0) {
            ok = parse_line(jit, st_plain_text(st_scan_until(&text, '\n'), &room), out) &&
                 !room.failed;
        }
    }
    st_buffer_free(&room);
    st_vec_free(&bytes);
    return ok;
}

/* False when memory is out. */
static bool read_lines(struct st_jit *jit, const struct st_file *file)
{
    bool has_grown = file->opened_as.st_ino == jit->inode && file->size > jit->consumed &&
                     hash_tail(file, jit->consumed) == jit->tail_hash;
    uint64_t consumed = has_grown ? jit->consumed : 0;

    st_named_ranges added = {0};
    st_named_ranges all = {0};
    bool ok = parse_lines(jit, file, &consumed, &added);
    struct st_range_index old = ((const struct names *)jit->names.current)->index;
    old.count = has_grown ? old.count : 0;
    ok = ok && st_ranges_overlay(&old, added.items, added.count, &all) && publish(jit, &all);
    if (ok) {
        jit->inode = file->opened_as.st_ino;
        jit->consumed = consumed;
        jit->tail_hash = hash_tail(file, jit->consumed);
    }
    st_vec_free(&all);
    st_vec_free(&added);
    return ok;
}

/* Anyone may write to /tmp, and an earlier process with this pid may have left its file. */
static const char *objection_to(const struct st_jit *jit, const struct stat *status)
{
    if (!S_ISREG(status->st_mode)) {
        return "not used, since it is not a regular file";
    }
    if (status->st_uid != jit->process->uid && status->st_uid != 0) {
        return "not used, since it belongs to another user than the process";
    }
    if (status->st_mtime + CLOCK_SLACK < jit->process->started) {
        return "not used, since it is older than the process";
    }
    return (uint64_t)status->st_size > MAX_FILE ? "not used, since it is above 1 GiB" : NULL;
}

static bool read_file(struct st_jit *jit, const char *path, const struct stat *status)
{
    struct st_error err = {0};
    const char *objection = objection_to(jit, status);
    struct st_file *file = objection ? NULL : st_file_open(path, false, &err);
    objection = file ? objection_to(jit, &file->opened_as) : objection;
    bool ok = err.code != ENOMEM;
    if (file && !objection) {
        ok = read_lines(jit, file);
    } else if (ok) {
        warn_once(jit, objection ? objection : strerror(err.code));
    }
    st_file_close(file);
    return ok;
}

bool st_jit_refresh(struct st_jit *jit)
{
    char path[ST_PROCFS_PATH_SIZE + 32];
    char root[ST_PROCFS_PATH_SIZE];
    struct stat status;
    (void)snprintf(path, sizeof path, "%s%.31s", st_procfs_path(jit->process, "root", root),
                   jit->path);
    if (lstat(path, &status) != 0) {
        return true; /* some runtimes delete the file while their code stays */
    }
    uint64_t parts[] = {status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_mtim.tv_sec,
                        (uint64_t)status.st_mtim.tv_nsec};
    uint64_t state = st_hash((struct st_slice){(const char *)parts, sizeof parts});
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
        &((const struct names *)st_published_enter(&jit->names))->index;
    size_t place = st_count_at_most(index->ends, index->count, runtime_addr);
    const struct st_named_range *range = st_range_at(index, place, runtime_addr);
    if (range) {
        *result = (struct symtrail_result){
            .frame.function = range->name,
            .symbol = range->name,
            .offset = runtime_addr - range->start + range->skipped,
            .module = jit->path,
            .elf_address = runtime_addr,
            .reason = SYMTRAIL_JIT,
        };
    }
    st_published_leave(&jit->names);
}

bool st_jit_find(struct st_jit *jit, const char *name, uint64_t *address, uint64_t *size)
{
    const struct names *names = st_published_enter(&jit->names);
    bool found = st_range_index_find(&names->index, st_slice_of(name), address, size);
    st_published_leave(&jit->names);
    return found;
}
