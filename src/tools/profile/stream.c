#include "tools/profile/stream.h"

#include <inttypes.h>

#include "base/must.h"
#include "print/result.h"
#include "profile_data/writing.h"

void st_sample_stream_free(struct st_sample_stream *stream)
{
    st_vec_free(&stream->samples);
    st_vec_free(&stream->frames);
    st_buffer_free(&stream->out);
}

void st_sample_stream_add(struct st_sample_stream *stream, const struct st_waiting_sample *sample,
                          const struct st_waiting_frame *frames)
{
    st_vec_add(&stream->samples, *sample);
    st_must(st_vec_append(&stream->frames, frames, sample->depth));
}

static void put_frame_text(struct st_buffer *out, const struct st_profile *profile,
                           const struct st_waiting_frame *frame)
{
    const struct st_profile_location *location = &profile->locations.items[frame->location];
    struct symtrail_result result = st_location_result(profile, location);
    if (!location->reason) {
        st_put_result_text(out, frame->pc, &result, true);
    } else if (location->is_mark) {
        st_put_format(out, "%s (%s)\n", result.symbol, location->reason->text);
    } else {
        st_put_address(out, frame->pc);
        st_put_format(out, ": ?? (%s)\n", location->reason->text);
    }
}

static void put_text(struct st_buffer *out, const struct st_profile *profile,
                     const struct st_waiting_sample *sample, const struct st_waiting_frame *frames)
{
    st_put_format(out, "%" PRIu64 ".%06" PRIu64 " ", sample->time_ns / ST_NS_PER_SECOND,
                  sample->time_ns % ST_NS_PER_SECOND / 1000);
    st_put_printable(out, st_slice_of(sample->command));
    st_put_format(out, " pid %u tid %u", sample->pid, sample->tid);
    if (sample->state == ST_RUN_RUNNING) {
        st_put_format(out, " cpu %u", sample->cpu);
    } else {
        st_put_format(out, " %s", st_run_state_names[sample->state]);
    }
    if (sample->state != ST_RUN_RUNNING || sample->count > 1) {
        st_put_format(out, " count %" PRIu64, sample->count);
    }
    st_put_char(out, '\n');
    for (size_t i = 0; i < sample->depth; i++) {
        if (i == 0 || i == sample->kernel_depth) {
            st_put(out, i < sample->kernel_depth ? "kernel:\n" : "user:\n");
        }
        put_frame_text(out, profile, &frames[i]);
    }
    st_put_char(out, '\n');
}

static void put_frames_json(struct st_json *json, const char *key, const struct st_profile *profile,
                            const struct st_waiting_frame *frames, size_t count)
{
    st_json_array(json, key);
    for (size_t i = 0; i < count; i++) {
        st_json_object(json, NULL);
        st_json_location_keys(json, profile, &profile->locations.items[frames[i].location],
                              frames[i].pc);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}

static void put_json(struct st_buffer *out, const struct st_profile *profile,
                     const struct st_waiting_sample *sample, const struct st_waiting_frame *frames)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_number(&json, "time_ns", sample->time_ns);
    st_json_string(&json, "command", sample->command);
    st_json_number(&json, "pid", sample->pid);
    st_json_number(&json, "tid", sample->tid);
    if (sample->state == ST_RUN_RUNNING) {
        st_json_number(&json, "cpu", sample->cpu);
    }
    st_json_string(&json, "state", st_run_state_names[sample->state]);
    st_json_number(&json, "count", sample->count);
    put_frames_json(&json, "kernel", profile, frames, sample->kernel_depth);
    put_frames_json(&json, "user", profile, frames + sample->kernel_depth,
                    sample->depth - sample->kernel_depth);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

bool st_sample_stream_flush(struct st_sample_stream *stream, const struct st_profile *profile,
                            struct st_error *err)
{
    const struct st_output *output = stream->output;
    const struct st_waiting_frame *frames = stream->frames.items;
    ST_VEC_EACH (sample, &stream->samples) {
        (stream->is_json ? put_json : put_text)(&stream->out, profile, sample, frames);
        frames += sample->depth;
        if (!st_spill(&stream->out, output->fd, err)) {
            return st_fail_in(err, "%s", output->name);
        }
    }
    stream->samples.count = stream->frames.count = 0;
    return st_buffer_flush(&stream->out, output->fd, err) || st_fail_in(err, "%s", output->name);
}
