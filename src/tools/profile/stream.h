/* Printing each sample as it comes. Samples wait here only until their locations have names. */
#pragma once

#include "io/output.h"
#include "tools/profile/tasks.h"

struct st_waiting_sample {
    uint64_t time_ns;
    uint64_t count; /* of periods */
    enum st_run_state state;
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    uint32_t kernel_depth;
    uint32_t depth;
    char command[ST_TASK_NAME_SIZE];
};

struct st_waiting_frame {
    uint64_t pc; /* in the sample's own process */
    uint32_t location;
};

/* Set the first two, and zero the rest. */
struct st_sample_stream {
    const struct st_output *output;
    bool is_json;

    ST_VEC(struct st_waiting_sample) samples;
    ST_VEC(struct st_waiting_frame) frames;
    struct st_buffer out;
};

void st_sample_stream_free(struct st_sample_stream *stream);

/* There are `depth` frames, innermost first. */
void st_sample_stream_add(struct st_sample_stream *stream, const struct st_waiting_sample *sample,
                          const struct st_waiting_frame *frames);

/* Writes the waiting samples, with the results that the profile has for their locations. */
bool st_sample_stream_flush(struct st_sample_stream *stream, const struct st_profile *profile,
                            struct st_error *err);
