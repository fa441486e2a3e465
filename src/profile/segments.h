/*
 * The code that any profiled process has mapped.
 *
 * All mappings of one part of one file share a segment, which lies where the first of them did. So
 * an instruction has one location in the profile, however many processes ran it. A file is opened
 * as soon as we hear of it, and stays open: it may be unmapped or deleted before it is named.
 */
#pragma once

#include "report/profile.h"
#include "symbolize/image.h"
#include "symbolize/jit.h"
#include "symbolize/source.h"

/* A process that has run code with no file, and the names that it gives to that. */
struct st_generator {
    struct st_procfs process;
    struct st_jit jit;
    bool has_run; /* since the names were last read */
};

struct st_segment {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    struct st_image *image; /* settled; NULL for generated code */
    uint32_t pid;           /* of the first process */
    uint32_t mapping;       /* in the profile; ST_PROFILE_NONE until st_segment_use */
    struct st_generator *generator;
};

struct st_segments {
    struct st_map by_mapping; /* from an index of the profile's to a struct st_segment */

    /* The rest is private. */
    struct st_profile *profile;
    struct st_image_home home;
    struct st_map segments_by_key;
    struct st_map generators_by_pid;
    ST_VEC(struct st_generator *) generators;
    struct st_file *opened; /* for the image that is being settled; without one, `problem` */
    struct st_error problem;
};

void st_segments_init(struct st_segments *segments, struct symtrail *symbolizer,
                      struct st_profile *profile);
void st_segments_free(struct st_segments *segments);

/* The segment of what a process mapped at this time. NULL when memory is out. */
struct st_segment *st_segments_add(struct st_segments *segments, uint32_t pid,
                                   const struct st_mapping *mapping, uint64_t time_ns);

/* Notes that a sample has a frame in the segment. False when memory is out. */
bool st_segment_use(struct st_segments *segments, struct st_segment *segment);

/* Reads the names of generated code, which takes a living process. False when memory is out. */
bool st_segments_refresh(struct st_segments *segments);

/* The module and the ELF address of one of the segment's own addresses, or why there are none. */
struct st_query st_segment_query(const struct st_segment *segment, uint64_t segment_addr);
