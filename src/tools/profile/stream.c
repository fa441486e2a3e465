#include "tools/profile/stream.h"

#include <inttypes.h>

#include "io/escape.h"
#include "print/result.h"
#include "profile_data/writing.h"

#define WRITE_AT (256 * ST_KIB)

void st_sample_stream_free(struct st_sample_stream *stream)
{
    st_vec_free(&stream->samples);
    st_vec_free(&stream->frames);
    st_buffer_free(&stream->out);
}

bool st_sample_stream_add(struct st_sample_stream *stream, const struct st_sample *sample,
                          const struct st_profile_stack *stack, const uint64_t *sites)
{
    struct st_waiting_sample waiting = {
        sample->time_ns, sample->pid, sample->tid, sample->cpu, (uint32_t)sample->kernel_depth,
        stack->depth,
    };
    memcpy(waiting.command, stack->command, strnlen(stack->command, sizeof waiting.command - 1));
    if (!st_vec_reserve(&stream->frames, stack->depth) || !st_vec_push(&stream->samples, waiting)) {
        return false;
    }
    for (size_t i = 0; i < stack->depth; i++) {
        stream->frames.items[stream->frames.count++] =
            (struct st_waiting_frame){sites[i], stack->locations[i]};
    }
    stream->count++;
    return true;
}

static void put_frame_text(struct st_buffer *out, const struct st_profile *profile,
                           const struct st_waiting_frame *frame)
{
    const struct st_profile_location *location = &profile->locations.items[frame->location];
    struct symtrail_result result = st_location_result(profile, location);
    if (!location->reason) {
        st_put_result_text(out, frame->site, &result, true);
    } else if (location->is_mark) {
        st_put_format(out, "%s (%s)\n", result.symbol, location->reason->text);
    } else {
        st_put_address(out, frame->site);
        st_put_format(out, ": ?? (%s)\n", location->reason->text);
    }
}

static void put_text(struct st_buffer *out, const struct st_profile *profile,
                     const struct st_waiting_sample *sample, const struct st_waiting_frame *frames)
{
    st_put_format(out, "%" PRIu64 ".%06" PRIu64 " ", sample->time_ns / ST_NS_PER_SECOND,
                  sample->time_ns % ST_NS_PER_SECOND / 1000);
    st_put_printable(out, st_slice_of(sample->command));
    st_put_format(out, " pid %u tid %u cpu %u\n", sample->pid, sample->tid, sample->cpu);
    for (size_t i = 0; i < sample->depth; i++) {
        if (i == 0 || i == sample->kernel_depth) {
            st_put(out, i < sample->kernel_depth ? "kernel:\n" : "user:\n");
        }
        put_frame_text(out, profile, &frames[i]);
    }
    st_put_char(out, '\n');
}

static void put_frames_json(struct st_buffer *out, const struct st_profile *profile,
                            const struct st_waiting_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        st_put_bytes(out, ",", i > 0);
        st_put_location_json(out, profile, &profile->locations.items[frames[i].location],
                             frames[i].site);
    }
}

static void put_json(struct st_buffer *out, const struct st_profile *profile,
                     const struct st_waiting_sample *sample, const struct st_waiting_frame *frames)
{
    st_put_format(out, "{\"time_ns\":%" PRIu64 ",\"command\":", sample->time_ns);
    st_put_json_string(out, st_slice_of(sample->command));
    st_put_format(out, ",\"pid\":%u,\"tid\":%u,\"cpu\":%u,\"kernel\":[", sample->pid, sample->tid,
                  sample->cpu);
    put_frames_json(out, profile, frames, sample->kernel_depth);
    st_put(out, "],\"user\":[");
    put_frames_json(out, profile, frames + sample->kernel_depth,
                    sample->depth - sample->kernel_depth);
    st_put(out, "]}\n");
}

bool st_sample_stream_flush(struct st_sample_stream *stream, const struct st_profile *profile,
                            struct st_error *err)
{
    const struct st_waiting_frame *frames = stream->frames.items;
    ST_VEC_EACH (sample, &stream->samples) {
        (stream->is_json ? put_json : put_text)(&stream->out, profile, sample, frames);
        frames += sample->depth;
        bool is_due =
            stream->out.bytes.count >= WRITE_AT || sample == st_vec_last(&stream->samples);
        if (is_due && !st_buffer_flush(&stream->out, stream->fd, err)) {
            return st_fail_in(err, "%s", stream->output_name);
        }
    }
    stream->samples.count = stream->frames.count = 0;
    return true;
}
