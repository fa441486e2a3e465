#include "symbolize/perf_map.h"

#include <stdio.h>

#include "base/scan.h"
#include "base/text.h"
#include "io/lines.h"
#include "io/plain.h"

#define MAX_FILE (1024 * ST_MIB)
#define CLOCK_SLACK 2 /* seconds */
#define TAIL_SIZE 256

bool st_perf_map_init(struct st_perf_map *map, const struct st_procfs *process,
                      const struct st_warner *warner)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", process->inner_pid);
    *map = (struct st_perf_map){.uid = process->uid, .started = process->started, .warner = warner};
    st_arena_init(&map->arena);
    map->path = st_text_new(&map->arena, st_slice_of(path));
    return map->path != NULL;
}

void st_perf_map_free(struct st_perf_map *map)
{
    st_map_free(&map->texts);
    st_arena_free(&map->arena);
}

static void warn_once(struct st_perf_map *map, const char *problem)
{
    if (!map->has_warned) {
        map->has_warned = true;
        st_warn(map->warner, "%s: %s", map->path->chars, problem);
    }
}

/* False when memory is out. */
static bool parse_line(struct st_perf_map *map, struct st_slice line, st_named_ranges *out)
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
        warn_once(map, "lines that are not START SIZE NAME are skipped");
        return true;
    }
    if (size == 0) {
        return true;
    }
    const struct st_text *name = st_text_intern(&map->texts, &map->arena, line);
    return name && st_vec_push(out, (struct st_named_range){start, start + size, name});
}

static uint64_t hash_tail(const struct st_file *file, uint64_t end)
{
    struct st_error ignored;
    char tail[TAIL_SIZE + ST_SLACK] = {0};
    size_t size = st_min(end, TAIL_SIZE);
    bool ok = st_file_read(file, end - size, tail, size, &ignored);
    return ok ? st_hash((struct st_slice){tail, size}) : 0;
}

/* Parses the whole lines from *at on, and moves it past them. False when memory is out. */
static bool parse_lines(struct st_perf_map *map, const struct st_file *file, uint64_t *at,
                        st_named_ranges *out)
{
    struct st_error ignored;
    ST_AUTO_FREE st_bytes bytes = {0};
    ST_CLEANUP(st_buffer_free) struct st_buffer room = {0};
    bool ok = true;
    if (file->size > MAX_FILE) {
        warn_once(map, "it has grown above 1 GiB, and the rest is not used");
        return true;
    }
    while (ok && *at < file->size) {
        ok = st_vec_resize(&bytes, st_min(file->size - *at, ST_MAX_LINE + 1));
        bool has_text = ok && st_file_read(file, *at, bytes.items, bytes.count, &ignored);
        const uint8_t *last = has_text ? memrchr(bytes.items, '\n', bytes.count) : NULL;
        if (!last) {
            if (has_text && bytes.count > ST_MAX_LINE) {
                warn_once(map, "a line is over 16 MiB long; it and the rest are not used");
            }
            break; /* a line without its end may be half written, so it waits */
        }

        struct st_slice text = {(const char *)bytes.items, (size_t)(last + 1 - bytes.items)};
        *at += text.length;
        while (ok && text.length > 0) {
            ok = parse_line(map, st_plain_text(st_scan_until(&text, '\n'), &room), out) &&
                 !room.failed;
        }
    }
    return ok;
}

static bool holds_what_was_read(const struct st_perf_map *map, const struct st_file *file)
{
    return file->opened_as.st_ino == map->place.inode &&
           hash_tail(file, map->place.consumed) == map->place.tail_hash;
}

bool st_perf_map_is_read(const struct st_perf_map *map, const struct st_file *file)
{
    return file->size == map->place.consumed && holds_what_was_read(map, file);
}

bool st_perf_map_read(struct st_perf_map *map, const struct st_file *file, st_named_ranges *lines,
                      bool *has_grown)
{
    *has_grown = file->size > map->place.consumed && holds_what_was_read(map, file);
    uint64_t consumed = *has_grown ? map->place.consumed : 0;
    if (!parse_lines(map, file, &consumed, lines)) {
        return false;
    }
    map->place =
        (struct st_perf_map_place){file->opened_as.st_ino, consumed, hash_tail(file, consumed)};
    return true;
}

/* Anyone may write to /tmp, and an earlier process with this pid may have left its file. */
static const char *objection_to(const struct st_perf_map *map, const struct stat *status)
{
    if (!S_ISREG(status->st_mode)) {
        return "not used, since it is not a regular file";
    }
    if (status->st_uid != map->uid && status->st_uid != 0) {
        return "not used, since it belongs to another user than the process";
    }
    if (status->st_mtime + CLOCK_SLACK < map->started) {
        return "not used, since it is older than the process";
    }
    return (uint64_t)status->st_size > MAX_FILE ? "not used, since it is above 1 GiB" : NULL;
}

bool st_perf_map_open(struct st_perf_map *map, const char *path, const struct stat *status,
                      struct st_file **file)
{
    struct st_error err = {0};
    const char *objection = objection_to(map, status);
    *file = objection ? NULL : st_file_open(path, false, &err);
    objection = *file ? objection_to(map, &(*file)->opened_as) : objection;
    if (objection || (!*file && err.code != ENOMEM && err.code != ENOENT)) {
        warn_once(map, objection ? objection : strerror(err.code));
        st_file_close(*file);
        *file = NULL;
    }
    return err.code != ENOMEM;
}

struct symtrail_result st_perf_map_result(const struct st_perf_map *map,
                                          const struct st_named_range *line, uint64_t runtime_addr)
{
    return (struct symtrail_result){
        .frame.function = line->name->chars,
        .symbol = line->name->chars,
        .offset = runtime_addr - line->start + line->skipped,
        .module = map->path->chars,
        .elf_address = runtime_addr,
        .reason = SYMTRAIL_JIT,
    };
}
