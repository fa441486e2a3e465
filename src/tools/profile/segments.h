/*
 * The code that any profiled process has mapped.
 *
 * All mappings of one part of one file share a segment, which lies where the first of them did. So
 * an instruction has one location in the profile, however many processes ran it. A file is opened
 * as soon as we hear of it, and stays open: it may be unmapped or deleted before it is named.
 */
#pragma once

#include "base/dict.h"
#include "profile_data/profile.h"
#include "symbolize/symbolizer.h"
#include "symbolize/vma.h"
#include "tools/profile/events.h"

struct st_segment {
    struct st_vma vma; /* its owner is the segment, and its file is settled */
    uint32_t mapping;  /* in the profile; ST_PROFILE_NONE until st_segment_use */
    bool is_generated; /* only a perf map can name its code */
};

struct st_segments {
    struct st_map by_mapping; /* from an index of the profile's to a struct st_segment */

    /* The rest is private. */
    struct st_profile *profile;
    const struct st_replay *replay;
    struct st_file_set files;
    struct st_dict by_key;
    struct st_file *opened; /* for the mapped file that is being settled; without one, `problem` */
    struct st_error problem;
};

/* `replay` is NULL for live events. */
void st_segments_init(struct st_segments *segments, struct symtrail *symbolizer,
                      struct st_profile *profile, const struct st_replay *replay);
void st_segments_free(struct st_segments *segments);

struct st_mapping_event {
    const struct st_mapping *mapping;
    uint32_t pid;
    uint64_t time_ns;

    /* If the process is gone, others may see its file. This lists them. */
    const st_u32s *(*list_neighbours)(void *context);
    void *context;
};

/* The segment of what a process has mapped. */
struct st_segment *st_segments_add(struct st_segments *segments,
                                   const struct st_mapping_event *event);

/* A descriptor of a mapped file that is no code, and may grow; or -1, with the reason. */
int st_segments_open_data(struct st_segments *segments, const struct st_mapping_event *event,
                          struct st_error *err);

/* Notes that a sample has a frame in the segment. */
void st_segment_use(struct st_segments *segments, struct st_segment *segment);

/* The segment's own address for a runtime address in a process's mapping of it. */
ST_INLINE uint64_t st_segment_addr(const struct st_vma *mapping, uint64_t runtime_addr)
{
    const struct st_segment *segment = mapping->owner;
    return runtime_addr - mapping->start + mapping->file_offset - segment->vma.file_offset +
           segment->vma.start;
}
