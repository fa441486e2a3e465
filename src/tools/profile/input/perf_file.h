/*
 * The container of perf.data, as tools/perf/Documentation/perf.data-file-format.txt of Linux
 * describes it: a file with a header and sections, or the stream that `perf record -o -` writes.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/dict.h"
#include "formats/elf/elf.h"
#include "tools/profile/input/input.h"

struct st_perf_file_record {
    uint64_t time_ns;
    const uint8_t *bytes; /* a whole record, from its header; it may be unaligned */
    uint32_t event;       /* an index into `events` */
    uint32_t number;      /* in the file */
};

/* It points into the content, which must outlive it. A zeroed one is empty. */
struct st_perf_file {
    ST_VEC(struct perf_event_attr) events;      /* there is at least one */
    ST_VEC(struct st_perf_file_record) records; /* the kernel's, in order of time */
    struct st_slice machine;                    /* as uname has it; may be empty */

    /* The rest is private. */
    struct st_map event_by_id;
    struct st_dict build_id_by_path;
    ST_VEC(struct st_build_id) build_ids;
    st_bytes compressed;
    st_bytes decompressed;
};

/* Of a file that is cut short it lists what is whole, and adds a note to the input's profile. */
bool st_perf_file_read(struct st_perf_file *file, struct st_profile_input *input,
                       struct st_slice content, struct st_error *err);
void st_perf_file_free(struct st_perf_file *file);

/* The build id that perf noted for a path; its size is 0 if there is none. */
struct st_build_id st_perf_file_build_id(const struct st_perf_file *file, struct st_slice path);
