/* Perfetto's own format: a Trace message of perfetto_trace.proto, with track events. */
#include "base/must.h"
#include "io/protobuf.h"
#include "tools/trace/export/export.h"

enum field {
    TRACE_PACKET = 1,

    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE_ID = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_TRACK_DESCRIPTOR = 60,

    EVENT_TYPE = 9,
    EVENT_NAME_IID = 10,
    EVENT_TRACK_UUID = 11,
    EVENT_NAME = 23,

    INTERNED_EVENT_NAMES = 2,
    NAME_IID = 1,
    NAME_TEXT = 2,

    TRACK_UUID = 1,
    TRACK_NAME = 2,
};

enum {
    SEQUENCE = 1,
    STATE_CLEARED = 1,
    NEEDS_STATE = 2,
    SLICE_BEGIN = 1,
    SLICE_END = 2,
};

struct track {
    uint64_t uuid; /* 0 until it is described */
    uint64_t time;
};

struct perfetto_writer {
    const struct st_output *output;
    struct st_error *err;
    struct st_buffer out;
    struct st_buffer packet;
    struct st_buffer inner;
    struct st_buffer text;

    st_bytes is_interned;        /* by function */
    ST_VEC(struct track) stacks; /* by slot */
    struct track harts[ST_MAX_HARTS];
    uint64_t end_time;
    bool has_started;
};

/* Small numbers take one byte, and most traces have one hart and few stacks. */
static uint64_t uuid_of(uint32_t number, bool is_hart)
{
    return 2ULL * number + 1 + is_hart;
}

static void finish_packet(struct perfetto_writer *writer, unsigned flags)
{
    st_put_number_field(&writer->packet, PACKET_SEQUENCE_ID, SEQUENCE);
    st_put_number_field(&writer->packet, PACKET_SEQUENCE_FLAGS, flags);
    st_put_nested_field(&writer->out, TRACE_PACKET, &writer->packet);
}

static void describe(struct perfetto_writer *writer, struct track *track, uint32_t number,
                     bool is_hart)
{
    *track = (struct track){.uuid = uuid_of(number, is_hart)};
    st_put(&writer->text, is_hart ? "hart " : "context ");
    st_put_decimal(&writer->text, number);
    st_put_number_field(&writer->inner, TRACK_UUID, track->uuid);
    st_put_nested_field(&writer->inner, TRACK_NAME, &writer->text);
    st_put_nested_field(&writer->packet, PACKET_TRACK_DESCRIPTOR, &writer->inner);
    finish_packet(writer, writer->has_started ? 0 : STATE_CLEARED);
    writer->has_started = true;
}

static void intern(struct perfetto_writer *writer, const struct st_calls *calls, uint32_t function)
{
    st_must(st_vec_extend(&writer->is_interned, function + 1));
    if (!writer->is_interned.items[function]) {
        writer->is_interned.items[function] = true;
        st_put_function_name(&writer->text, st_calls_function(calls, function));
        st_put_number_field(&writer->inner, NAME_IID, function + 1ULL);
        st_put_nested_field(&writer->inner, NAME_TEXT, &writer->text);
        st_put_nested_field(&writer->text, INTERNED_EVENT_NAMES, &writer->inner);
        st_put_nested_field(&writer->packet, PACKET_INTERNED_DATA, &writer->text);
    }
}

/* The event's name, if it has one, is in `inner`. Harts take turns, so a track keeps its own time.
 */
static void put_edge(struct perfetto_writer *writer, struct track *track, uint64_t time,
                     unsigned type)
{
    track->time = st_max(track->time, time);
    writer->end_time = st_max(writer->end_time, time);
    st_put_number_field(&writer->inner, EVENT_TYPE, type);
    st_put_number_field(&writer->inner, EVENT_TRACK_UUID, track->uuid);
    st_put_varint(&writer->packet, PACKET_TIMESTAMP << 3 | ST_WIRE_VARINT); /* even if it is 0 */
    st_put_varint(&writer->packet, track->time);
    st_put_nested_field(&writer->packet, PACKET_TRACK_EVENT, &writer->inner);
    finish_packet(writer, NEEDS_STATE);
}

/* A hart's track shows which stack it runs. */
static void put_switch(struct perfetto_writer *writer, const struct st_call_event *event,
                       uint64_t time)
{
    struct track *track = &writer->harts[event->hart];
    if (track->uuid) {
        put_edge(writer, track, time, SLICE_END);
    } else {
        describe(writer, track, event->hart, true);
    }
    st_put(&writer->text, "context ");
    st_put_decimal(&writer->text, event->context);
    st_put_nested_field(&writer->inner, EVENT_NAME, &writer->text);
    put_edge(writer, track, time, SLICE_BEGIN);
}

static void put_event(struct perfetto_writer *writer, const struct st_calls *calls,
                      const struct st_call_event *event)
{
    st_must(st_vec_extend(&writer->stacks, event->slot + 1U));
    struct track *track = &writer->stacks.items[event->slot];
    if (track->uuid != uuid_of(event->context, false)) {
        describe(writer, track, event->context, false);
    }

    bool is_start = (event->flags & ST_CALL_IS_ROOT) && (event->flags & ST_CALL_IS_SILENT);
    uint64_t time = event->index + !is_start;
    if (is_start || (event->flags & ST_CALL_IS_SWITCH)) {
        put_switch(writer, event, time);
    }
    if (st_event_closes_frame(event)) {
        put_edge(writer, track, time, SLICE_END);
    }
    if (st_event_opens_frame(event)) {
        intern(writer, calls, event->function);
        st_put_number_field(&writer->inner, EVENT_NAME_IID, event->function + 1ULL);
        put_edge(writer, track, time, SLICE_BEGIN);
    }
}

static void on_events(void *context, const struct st_calls *calls,
                      const struct st_call_event *events, size_t count)
{
    struct perfetto_writer *writer = context;
    for (size_t i = 0; i < count; i++) {
        put_event(writer, calls, &events[i]);
    }
    st_spill_to(&writer->out, writer->output, false, writer->err);
}

bool st_export_perfetto(const struct st_call_walk *walk, const struct st_output *output,
                        struct st_error *err)
{
    struct perfetto_writer writer = {.output = output, .err = err};
    bool ok = st_walk_calls(walk, (struct st_call_listener){on_events, &writer}, err);
    for (size_t hart = 0; hart < ST_MAX_HARTS; hart++) {
        if (writer.harts[hart].uuid) {
            put_edge(&writer, &writer.harts[hart], writer.end_time, SLICE_END);
        }
    }
    ok = ok && st_spill_to(&writer.out, output, true, err);

    st_buffer_free(&writer.out);
    st_buffer_free(&writer.packet);
    st_buffer_free(&writer.inner);
    st_buffer_free(&writer.text);
    st_vec_free(&writer.is_interned);
    st_vec_free(&writer.stacks);
    return ok;
}
