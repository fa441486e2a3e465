/* A profile as profile.proto of github.com/google/pprof. An id there is our index plus one. */
#include "profile_data/pprof.h"

#include "io/escape.h"
#include "io/gzip.h"
#include "io/protobuf.h"
#include "profile_data/labels.h"
#include "profile_data/writing.h"
#include "symbolize/result.h"

/* How far the locations of a mapping are resolved. pprof looks up only mappings that have none. */
enum {
    HAS_NAMES = 1 << 0,
    HAS_LINES = 1 << 1
};

struct pprof_writer {
    const struct st_profile *profile;
    struct st_buffer out;     /* any failure ends up here */
    struct st_buffer message; /* a field of the profile */
    struct st_buffer inner;   /* a field of that */
    struct st_interner strings;
    struct st_interner functions; /* pairs of strings: a name and a file */
    struct st_arena arena;
    uint8_t *resolved; /* by mapping */
    bool *is_used;     /* by location: a long recording has many from its earlier parts */
};

static uint32_t intern(struct pprof_writer *writer, struct st_interner *table, struct st_slice key)
{
    uint32_t index = st_intern(table, &writer->arena, key);
    writer->out.failed |= index == ST_NOT_INTERNED;
    return index;
}

static uint32_t string(struct pprof_writer *writer, const char *text)
{
    return intern(writer, &writer->strings, st_slice_of(text));
}

static void put_value_type(struct pprof_writer *writer, unsigned field, const char *type,
                           const char *unit)
{
    st_put_number_field(&writer->message, VALUE_TYPE_TYPE, string(writer, type));
    st_put_number_field(&writer->message, VALUE_TYPE_UNIT, string(writer, unit));
    st_put_nested_field(&writer->out, field, &writer->message);
}

static void put_missing(struct pprof_writer *writer, uint64_t count, const char *cause)
{
    if (count) {
        st_put_profile_count(&writer->inner, writer->profile, count);
        st_put(&writer->inner, cause);
        st_put_number_field(&writer->out, PROFILE_COMMENT,
                            string(writer, st_buffer_string(&writer->inner)));
        writer->out.failed |= writer->inner.failed;
        st_buffer_clear(&writer->inner);
    }
}

static void put_head(struct pprof_writer *writer)
{
    const struct st_profile *profile = writer->profile;
    struct st_buffer *out = &writer->out;
    string(writer, ""); /* must be the first */

    put_value_type(writer, PROFILE_SAMPLE_TYPE, profile->unit, "count");
    if (profile->period_ns) {
        put_value_type(writer, PROFILE_SAMPLE_TYPE, "cpu", "nanoseconds");
        if (profile->is_wall) {
            put_value_type(writer, PROFILE_SAMPLE_TYPE, "wall", "nanoseconds");
        }
        put_value_type(writer, PROFILE_PERIOD_TYPE, profile->is_wall ? "wall" : "cpu",
                       "nanoseconds");
    } else {
        put_value_type(writer, PROFILE_PERIOD_TYPE, profile->unit, "count");
    }
    st_put_number_field(out, PROFILE_PERIOD, st_max(profile->period_ns, 1));
    st_put_number_field(out, PROFILE_TIME_NANOS, profile->start_ns);
    st_put_number_field(out, PROFILE_DURATION_NANOS, profile->duration_ns);

    st_put_number_field(out, PROFILE_COMMENT, string(writer, profile->title));
    put_missing(writer, profile->lost, " lost");
    put_missing(writer, profile->throttled, " throttled");
    ST_VEC_EACH (note, &profile->notes) {
        st_put_number_field(out, PROFILE_COMMENT, string(writer, *note));
    }
}

static void put_label(struct pprof_writer *writer, uint32_t key, unsigned field, uint64_t value)
{
    if (value) {
        st_put_number_field(&writer->inner, LABEL_KEY, key);
        st_put_number_field(&writer->inner, field, value);
        st_put_nested_field(&writer->message, SAMPLE_LABEL, &writer->inner);
    }
}

static void put_labels(struct pprof_writer *writer, const struct st_profile_stack *stack)
{
    const struct st_profile *profile = writer->profile;
    const struct st_profile_thread *thread = &profile->threads.items[stack->thread];
    put_label(writer, string(writer, "comm"), LABEL_STR, string(writer, thread->name));
    put_label(writer, string(writer, "process"), LABEL_STR, string(writer, thread->process_name));
    put_label(writer, string(writer, "pid"), LABEL_NUM, thread->pid);
    put_label(writer, string(writer, "tid"), LABEL_NUM, thread->tid);
    if (profile->is_wall) {
        put_label(writer, string(writer, "state"), LABEL_STR,
                  string(writer, st_run_state_names[stack->state]));
    }

    ST_VEC_EACH (label, &profile->labels) {
        struct st_slice key = {*label, strcspn(*label, "=")};
        put_label(writer, intern(writer, &writer->strings, key), LABEL_STR,
                  string(writer, *label + key.length + 1));
    }
}

static void put_sample(struct pprof_writer *writer, const struct st_profile_stack *stack)
{
    const struct st_profile *profile = writer->profile;
    ST_EACH_CALL (call, profile, stack->call) {
        st_put_varint(&writer->inner, (uint64_t)call->location + 1);
        writer->is_used[call->location] = true;
    }
    st_put_nested_field(&writer->message, SAMPLE_LOCATION_ID, &writer->inner);

    uint64_t time_ns = stack->count * profile->period_ns;
    st_put_varint(&writer->inner, stack->count);
    if (profile->period_ns) {
        st_put_varint(&writer->inner, stack->state == ST_RUN_RUNNING ? time_ns : 0);
    }
    if (profile->period_ns && profile->is_wall) {
        st_put_varint(&writer->inner, time_ns);
    }
    st_put_nested_field(&writer->message, SAMPLE_VALUE, &writer->inner);

    put_labels(writer, stack);
    st_put_nested_field(&writer->out, PROFILE_SAMPLE, &writer->message);
}

static void put_line(struct pprof_writer *writer, const char *name,
                     const struct symtrail_frame *frame)
{
    uint32_t key[] = {string(writer, name), string(writer, frame->file)};
    uint64_t function = intern(writer, &writer->functions, st_key_of(key));
    st_put_number_field(&writer->inner, LINE_FUNCTION_ID, function + 1);
    st_put_number_field(&writer->inner, LINE_LINE, frame->line);
    st_put_number_field(&writer->inner, LINE_COLUMN, frame->column);
    st_put_nested_field(&writer->message, LOCATION_LINE, &writer->inner);
}

static void put_location(struct pprof_writer *writer, size_t index)
{
    const struct st_profile_location *location = &writer->profile->locations.items[index];
    const struct symtrail_result *result = location->result;
    st_put_number_field(&writer->message, LOCATION_ID, index + 1);
    st_put_number_field(&writer->message, LOCATION_ADDRESS, location->runtime_addr);

    uint8_t resolved = 0;
    if (st_result_has_frames(result) || result->symbol) {
        for (const struct symtrail_frame *frame = &result->frame; frame; frame = frame->caller) {
            put_line(writer, st_frame_name(result, frame), frame);
            resolved |= frame->file ? HAS_NAMES | HAS_LINES : HAS_NAMES;
        }
    }
    if (location->mapping != ST_PROFILE_NONE) {
        st_put_number_field(&writer->message, LOCATION_MAPPING_ID, location->mapping + 1);
        writer->resolved[location->mapping] |= st_is_stand_in(location) ? 0 : resolved;
    }
    st_put_nested_field(&writer->out, PROFILE_LOCATION, &writer->message);
}

static void put_mapping(struct pprof_writer *writer, size_t index)
{
    const struct st_profile_mapping *mapping = &writer->profile->mappings.items[index];
    struct st_buffer *message = &writer->message;
    st_put_number_field(message, MAPPING_ID, index + 1);
    st_put_number_field(message, MAPPING_MEMORY_START, mapping->start);
    st_put_number_field(message, MAPPING_MEMORY_LIMIT, mapping->end);
    st_put_number_field(message, MAPPING_FILE_OFFSET, mapping->file_offset);
    st_put_number_field(message, MAPPING_FILENAME, string(writer, mapping->path));
    st_put_number_field(message, MAPPING_BUILD_ID, string(writer, mapping->build_id));

    bool has_lines = writer->resolved[index] & HAS_LINES;
    st_put_number_field(message, MAPPING_HAS_FUNCTIONS, writer->resolved[index] & HAS_NAMES);
    st_put_number_field(message, MAPPING_HAS_FILENAMES, has_lines);
    st_put_number_field(message, MAPPING_HAS_LINE_NUMBERS, has_lines);
    st_put_number_field(message, MAPPING_HAS_INLINE_FRAMES, has_lines);
    st_put_nested_field(&writer->out, PROFILE_MAPPING, message);
}

/*
 * There is no system name. Given one that equals the name, pprof strips all that is in angle
 * brackets, and Rust's `<T as Trait>::run` becomes `::run`.
 */
static void put_function(struct pprof_writer *writer, size_t index)
{
    const uint32_t *key = (const void *)writer->functions.keys.items[index].text;
    st_put_number_field(&writer->message, FUNCTION_ID, index + 1);
    st_put_number_field(&writer->message, FUNCTION_NAME, key[0]);
    st_put_number_field(&writer->message, FUNCTION_FILENAME, key[1]);
    st_put_nested_field(&writer->out, PROFILE_FUNCTION, &writer->message);
}

static void put_profile(struct pprof_writer *writer)
{
    const struct st_profile *profile = writer->profile;
    put_head(writer);
    ST_VEC_EACH (stack, &profile->stacks) {
        put_sample(writer, stack);
    }
    for (size_t i = 0; i < profile->locations.count; i++) {
        if (writer->is_used[i]) {
            put_location(writer, i);
        }
    }
    for (size_t i = 0; i < profile->mappings.count; i++) {
        put_mapping(writer, i);
    }
    for (size_t i = 0; i < writer->functions.keys.count; i++) {
        put_function(writer, i);
    }

    /* Strict readers refuse a whole profile for one string that is not UTF-8. */
    ST_VEC_EACH (text, &writer->strings.keys) {
        st_put_printable(&writer->message, *text);
        st_put_nested_field(&writer->out, PROFILE_STRING_TABLE, &writer->message);
    }
}

bool st_profile_write_pprof(const struct st_profile *profile, int fd, struct st_error *err)
{
    struct pprof_writer writer = {.profile = profile};
    st_arena_init(&writer.arena);
    writer.resolved = st_must(st_arena_new(&writer.arena, uint8_t, profile->mappings.count + 1));
    writer.is_used = st_must(st_arena_new(&writer.arena, bool, profile->locations.count + 1));
    put_profile(&writer);
    st_must(!writer.out.failed);
    bool ok = st_write_gzip(fd, st_buffer_slice(&writer.out), err);

    st_buffer_free(&writer.out);
    st_buffer_free(&writer.message);
    st_buffer_free(&writer.inner);
    st_interner_free(&writer.strings);
    st_interner_free(&writer.functions);
    st_arena_free(&writer.arena);
    return ok;
}
