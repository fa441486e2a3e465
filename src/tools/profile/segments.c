#include "tools/profile/segments.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/must.h"
#include "base/path.h"
#include "procfs/host.h"
#include "procfs/procfs.h"

#define ATTEMPT ((uint64_t)1 << 48) /* above any device number */

static struct st_file *take_opened(struct st_segments *segments)
{
    struct st_file *file = segments->opened;
    segments->opened = NULL;
    return file;
}

static struct st_file *hand_over(void *context, const struct st_mapping *mapping,
                                 struct st_error *err)
{
    (void)mapping;
    struct st_segments *segments = context;
    *err = segments->problem;
    return take_opened(segments);
}

void st_segments_init(struct st_segments *segments, struct symtrail *symbolizer,
                      struct st_profile *profile, const struct st_replay *replay)
{
    *segments = (struct st_segments){.profile = profile, .replay = replay};
    struct st_file_opener opener = {
        .open = hand_over, .context = segments, .follows_changes = true};
    st_file_set_init(&segments->files, &symbolizer->cache, &opener);
}

void st_segments_free(struct st_segments *segments)
{
    st_map_free(&segments->by_mapping);
    st_dict_free(&segments->by_key);
    st_file_set_free(&segments->files);
}

/* A program can set either time of a file without changing it, but a write moves both. */
static bool was_written_after(const struct st_file *file, uint64_t time_ns)
{
    uint64_t then = st_real_time_of_event(time_ns);
    return !st_file_is_in_memory(file) && st_nanoseconds(file->opened_as.st_mtim) > then &&
           st_nanoseconds(file->opened_as.st_ctim) > then;
}

static struct st_file *open_through(uint32_t pid, const struct st_mapping *mapping, bool map,
                                    struct st_error *err)
{
    struct st_procfs process;
    st_procfs_open(&process, (pid_t)pid, err); /* if it has exited, the path is still tried */
    struct st_file *file = st_procfs_open_mapped(&process, mapping, map, err);
    st_procfs_close(&process);
    return file;
}

/* Whoever shows us the file, it counts only if its device and inode are those that were mapped. */
static struct st_file *find_mapped(struct st_segments *segments,
                                   const struct st_mapping_event *event,
                                   const struct st_mapping *mapping)
{
    struct st_error *err = &segments->problem;
    bool map = segments->files.cache->settings->map_files;
    struct st_file *file = open_through(event->pid, mapping, map, err);
    if (file || (err->code != ENOENT && err->code != ESTALE)) {
        return file;
    }

    bool is_deleted = mapping->flags & ST_MAPPING_DELETED;
    const st_u32s *neighbours = is_deleted ? NULL : event->list_neighbours(event->context);
    for (size_t i = 0; neighbours && !file && i < neighbours->count; i++) {
        file = open_through(neighbours->items[i], mapping, map, &(struct st_error){0});
    }
    if (!file && (geteuid() == 0 || st_task_is_gone(event->pid))) {
        st_fail_as(err, err->code,
                   "%s: process %u was done with it before it could be opened, and %s",
                   mapping->path.text, event->pid,
                   is_deleted ? "it is deleted" : "no process that is left has it at that path");
    }
    return file;
}

/* The same mapping, with a path that is a C string. */
static struct st_mapping with_whole_path(const struct st_mapping *mapping, struct st_path *path)
{
    struct st_mapping copy = *mapping;
    st_path_format(path, "%.*s", (int)mapping->path.length, mapping->path.text);
    copy.path = st_slice_of(path->text);
    return copy;
}

int st_segments_open_data(struct st_segments *segments, const struct st_mapping_event *event,
                          struct st_error *err)
{
    struct st_path path;
    struct st_mapping mapping = with_whole_path(event->mapping, &path);
    ST_AUTO_CLOSE_FILE struct st_file *file = segments->replay
                                                  ? st_file_open(path.text, false, err)
                                                  : open_through(event->pid, &mapping, false, err);
    return file ? st_file_dup(file, err) : -1;
}

static struct st_file *open_mapped(struct st_segments *segments,
                                   const struct st_mapping_event *event)
{
    struct st_path path;
    struct st_mapping mapping = with_whole_path(event->mapping, &path);
    if (segments->replay) {
        return segments->replay->open_file(segments->replay->context, &mapping, &segments->problem);
    }

    struct st_file *file = find_mapped(segments, event, &mapping);
    if (file && was_written_after(file, event->time_ns)) {
        st_file_close(file);
        st_fail_as(&segments->problem, ESTALE, "%s: written to since process %u mapped it",
                   path.text, event->pid);
        return NULL;
    }
    return file;
}

static struct st_mapped_file *mapped_file_for(struct st_segments *segments,
                                              const struct st_mapping_event *event)
{
    const struct st_mapping *mapping = event->mapping;

    /* The vDSO of a 32-bit process is another than ours. */
    struct st_mapping key = *mapping;
    key.inode += st_mapping_is_vdso(mapping) && mapping->start <= UINT32_MAX;

    /* Where we came too late for an earlier process, a later one gets a mapped file of its own. */
    for (;; key.device += ATTEMPT) {
        struct st_mapped_file *mapped = st_must(st_mapped_file_for(&segments->files, &key));
        bool is_missed = mapped->reason == SYMTRAIL_MODULE_NOT_FOUND ||
                         mapped->reason == SYMTRAIL_MODULE_MISMATCHED;
        if (mapped->is_settled && !is_missed) {
            st_file_close(take_opened(segments));
            return mapped;
        }
        if (!segments->opened) {
            segments->opened = open_mapped(segments, event);
        }
        if (!is_missed || !segments->opened) {
            st_must(st_mapped_file_settle(mapped));
            return mapped;
        }
    }
}

/* Runtimes that never let memory be writable and executable at once map a memfd or a file twice. */
static bool is_generated(const struct st_mapped_file *mapped)
{
    return !mapped || mapped->reason == SYMTRAIL_MODULE_UNREADABLE ||
           (mapped->reason && (mapped->mapping.flags & ST_MAPPING_DELETED ||
                               st_slice_starts(mapped->mapping.path, "/dev/shm/")));
}

struct st_segment *st_segments_add(struct st_segments *segments,
                                   const struct st_mapping_event *event)
{
    const struct st_mapping *mapping = event->mapping;
    struct st_mapped_file *mapped =
        st_mapping_has_file(mapping) ? mapped_file_for(segments, event) : NULL;
    uint64_t parts[] = {(uintptr_t)mapped, mapped ? mapping->file_offset : mapping->start,
                        mapping->end - mapping->start};
    struct st_key key = ST_KEY(st_key_of(parts));
    struct st_segment *segment = st_dict_get_pointer(&segments->by_key, key);
    if (segment) {
        return segment;
    }

    segment = st_must(st_arena_new(&segments->files.arena, struct st_segment, 1));
    st_must(st_dict_put(&segments->by_key, key, (uintptr_t)segment));
    *segment = (struct st_segment){
        .vma =
            {
                .start = mapping->start,
                .end = mapping->end,
                .file_offset = mapped ? mapping->file_offset : 0,
                .file = mapped,
                .name = mapped ? mapped->mapping.path.text : NULL,
                .owner = segment,
                .has_file = mapped != NULL,
            },
        .mapping = ST_PROFILE_NONE,
        .is_generated = is_generated(mapped),
    };

    /* pprof takes the first mapping for the program, which is what an exec maps first. */
    if (segments->by_key.count == 1) {
        st_segment_use(segments, segment);
    }
    return segment;
}

void st_segment_use(struct st_segments *segments, struct st_segment *segment)
{
    if (segment->mapping != ST_PROFILE_NONE) {
        return;
    }

    const struct st_vma *vma = &segment->vma;
    struct st_profile_mapping mapping = {
        .start = vma->start,
        .end = vma->end,
        .file_offset = vma->file_offset,
        .path = vma->file ? vma->name : "[generated]",
        .build_id = vma->file ? vma->file->build_id_text : NULL,
    };

    /*
     * The profile merges mappings that look equal, as those of two builds with no build id may.
     * Neither may lend the other its names, so we make the ends differ.
     */
    size_t count = segments->profile->mappings.count;
    while ((segment->mapping = st_profile_add_mapping(segments->profile, &mapping)) < count) {
        mapping.end++;
    }
    st_must(st_map_put(&segments->by_mapping, segment->mapping, (uintptr_t)segment));
}
