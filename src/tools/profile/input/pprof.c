/* Reads profile.proto. Its parts may come in any order, so they are listed first. */
#include "profile_data/pprof.h"

#include "base/sort.h"
#include "io/protobuf.h"
#include "tools/profile/input/readers.h"

#define MESSAGE_FIELDS 16
#define KERNEL_HALF (1ULL << 63)

typedef ST_VEC(struct st_cursor) cursors;

struct pprof_reader {
    struct st_profile_input *input;
    struct st_profile *profile;
    cursors parts[MESSAGE_FIELDS]; /* by field of the profile */
    uint64_t numbers[MESSAGE_FIELDS];
    st_u64s comments;

    struct st_map mappings; /* from an id to an index plus one */
    struct st_map functions;
    struct st_map locations;
    struct st_map label_counts; /* of a key's and a value's strings: how many samples have them */
    size_t column;              /* of the value that is shown */
    uint64_t divisor;
    uint64_t lacking; /* how many references lead to nothing */
    st_u64s list;
    st_u32s path;
};

/* The numeric fields of a message. */
struct flat_message {
    uint64_t fields[MESSAGE_FIELDS];
};

static struct flat_message read_flat(struct st_cursor in)
{
    struct flat_message message = {0};
    for (struct st_wire_field field; st_read_field(&in, &field);) {
        if (field.number < MESSAGE_FIELDS) {
            message.fields[field.number] = field.value;
        }
    }
    return message;
}

/* A list of numbers may be packed or not. */
static void append_numbers(st_u64s *list, struct st_wire_field field)
{
    if (field.type != ST_WIRE_BYTES) {
        st_vec_add(list, field.value);
    }
    while (st_cursor_left(&field.bytes) > 0) {
        st_vec_add(list, st_read_uleb(&field.bytes));
    }
}

static const st_u64s *read_numbers(struct pprof_reader *reader, struct st_cursor in,
                                   unsigned number)
{
    reader->list.count = 0;
    for (struct st_wire_field field; st_read_field(&in, &field);) {
        if (field.number == number) {
            append_numbers(&reader->list, field);
        }
    }
    return &reader->list;
}

static struct st_slice string_at(struct pprof_reader *reader, uint64_t index)
{
    const cursors *strings = &reader->parts[PROFILE_STRING_TABLE];
    if (index >= strings->count) {
        reader->lacking += index > 0;
        return st_slice_of("");
    }
    const char *text = (const char *)strings->items[index].at;
    return (struct st_slice){text, strnlen(text, st_cursor_left(&strings->items[index]))};
}

static const char *text_at(struct pprof_reader *reader, uint64_t index)
{
    return st_profile_keep(reader->profile, string_at(reader, index));
}

/* A file of any other kind soon has a field that no profile has, or one of the wrong type. */
static bool is_profile_field(const struct st_wire_field *field)
{
    bool is_message = field->number <= PROFILE_STRING_TABLE || field->number == PROFILE_PERIOD_TYPE;
    return field->number < MESSAGE_FIELDS &&
           (field->number == PROFILE_COMMENT ||
            field->type == (is_message ? ST_WIRE_BYTES : ST_WIRE_VARINT));
}

bool st_is_pprof(struct st_slice content)
{
    struct st_cursor in = st_cursor_over(content.text, content.length, false);
    struct st_wire_field field;
    while (st_read_field(&in, &field) && is_profile_field(&field)) {
        if (field.number == PROFILE_SAMPLE_TYPE && st_cursor_left(&field.bytes) <= 16) {
            return read_flat(field.bytes).fields[VALUE_TYPE_TYPE] != 0;
        }
    }
    return false;
}

static void list_parts(struct pprof_reader *reader, struct st_slice content)
{
    struct st_cursor in = st_cursor_over(content.text, content.length, false);
    size_t whole = 0;
    for (struct st_wire_field field; st_read_field(&in, &field);) {
        if (field.number == PROFILE_COMMENT) {
            append_numbers(&reader->comments, field);
        } else if (field.number < MESSAGE_FIELDS && field.type == ST_WIRE_BYTES) {
            st_vec_add(&reader->parts[field.number], field.bytes);
        } else if (field.number < MESSAGE_FIELDS) {
            reader->numbers[field.number] = field.value;
        }
        whole = content.length - st_cursor_left(&in);
    }
    if (whole < content.length) {
        st_profile_add_note(reader->profile, "%s: it is cut short or damaged at byte %zu",
                            reader->input->path, whole);
    }
}

static uint64_t nanoseconds_in(struct st_slice unit)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    for (uint64_t i = 0, size = 1; i < ST_COUNT(units); i++, size *= 1000) {
        if (st_slice_is(unit, units[i])) {
            return size;
        }
    }
    return 0;
}

static bool are_all_multiples(struct pprof_reader *reader, uint64_t period)
{
    ST_VEC_EACH (sample, &reader->parts[PROFILE_SAMPLE]) {
        const st_u64s *values = read_numbers(reader, *sample, SAMPLE_VALUE);
        if (reader->column < values->count && values->items[reader->column] % period != 0) {
            return false;
        }
    }
    return true;
}

/* It takes the value that pprof would show. A time in whole periods becomes a count of samples. */
static void choose_column(struct pprof_reader *reader)
{
    struct st_profile *profile = reader->profile;
    const cursors *types = &reader->parts[PROFILE_SAMPLE_TYPE];
    struct flat_message chosen = {0};
    uint64_t wanted = reader->numbers[PROFILE_DEFAULT_SAMPLE_TYPE];
    for (size_t i = 0; i < types->count && (!wanted || chosen.fields[VALUE_TYPE_TYPE] != wanted);
         i++) {
        chosen = read_flat(types->items[i]);
        reader->column = i;
    }

    struct st_slice type = string_at(reader, chosen.fields[VALUE_TYPE_TYPE]);
    struct st_slice unit = string_at(reader, chosen.fields[VALUE_TYPE_UNIT]);
    uint64_t period = reader->numbers[PROFILE_PERIOD];
    profile->is_wall = st_slice_is(type, "wall");
    profile->unit = st_profile_unit(profile, st_slice_is(unit, "count") ? type : unit);
    reader->divisor = 1;
    if (!nanoseconds_in(unit) || !(profile->is_wall || st_slice_is(type, "cpu"))) {
        profile->sample_size = st_slice_is(type, "samples");
    } else if (period > 0 && are_all_multiples(reader, period)) {
        reader->divisor = period;
        profile->unit = "samples";
        profile->period_ns = nanoseconds_in(unit) * period;
    } else {
        profile->period_ns = nanoseconds_in(unit);
        profile->sample_size = (double)period;
    }

    bool is_plain = profile->period_ns || st_slice_is(unit, "count") || type.length == 0;
    profile->title = is_plain ? NULL
                              : st_arena_format(&profile->arena, "%s, %.*s", reader->input->path,
                                                (int)type.length, type.text);
}

static void read_mappings_and_functions(struct pprof_reader *reader)
{
    ST_VEC_EACH (part, &reader->parts[PROFILE_MAPPING]) {
        struct flat_message message = read_flat(*part);
        struct st_profile_mapping mapping = {
            .start = message.fields[MAPPING_MEMORY_START],
            .end = message.fields[MAPPING_MEMORY_LIMIT],
            .file_offset = message.fields[MAPPING_FILE_OFFSET],
            .path = text_at(reader, message.fields[MAPPING_FILENAME]),
            .build_id = text_at(reader, message.fields[MAPPING_BUILD_ID]),
        };
        uint64_t index = st_profile_add_mapping(reader->profile, &mapping);
        st_must(st_map_put(&reader->mappings, message.fields[MAPPING_ID], index + 1));
    }

    ST_VEC_EACH (part, &reader->parts[PROFILE_FUNCTION]) {
        struct flat_message message = read_flat(*part);
        uint64_t name = message.fields[FUNCTION_NAME];
        struct symtrail_frame *frame =
            st_must(st_arena_new(&reader->profile->arena, struct symtrail_frame, 1));
        frame->function = text_at(reader, name ? name : message.fields[FUNCTION_SYSTEM_NAME]);
        frame->file = text_at(reader, message.fields[FUNCTION_FILENAME]);
        st_must(st_map_put(&reader->functions, message.fields[FUNCTION_ID], (uintptr_t)frame));
    }
}

static void read_location(struct pprof_reader *reader, struct st_cursor in)
{
    struct flat_message message = read_flat(in);
    uint64_t mapping = st_map_get(&reader->mappings, message.fields[LOCATION_MAPPING_ID]);
    struct symtrail_result *result = st_profile_new_result(reader->profile);
    struct st_profile_location location = {
        .runtime_addr = message.fields[LOCATION_ADDRESS],
        .mapping = (uint32_t)(mapping - 1),
        .is_kernel = message.fields[LOCATION_ADDRESS] >= KERNEL_HALF,
        .result = result,
    };

    struct symtrail_frame *last = NULL;
    for (struct st_wire_field field; st_read_field(&in, &field);) {
        if (field.number == LOCATION_LINE) {
            struct flat_message line = read_flat(field.bytes);
            const struct symtrail_frame *function =
                st_map_get_pointer(&reader->functions, line.fields[LINE_FUNCTION_ID]);
            struct symtrail_frame frame = function ? *function : (struct symtrail_frame){0};
            frame.line = (uint32_t)line.fields[LINE_LINE];
            frame.column = (uint32_t)line.fields[LINE_COLUMN];
            reader->lacking += !function;
            st_add_outer_frame(reader->profile, result, &last, frame);
        }
    }

    location.is_mark = st_slice_is(st_slice_of(result->frame.function), ST_INCOMPLETE);
    result->symbol = location.is_mark ? result->frame.function : NULL;
    uint64_t index = st_profile_add_distinct_location(reader->profile, &location);
    st_must(st_map_put(&reader->locations, message.fields[LOCATION_ID], index + 1));
}

static void read_labels(struct pprof_reader *reader, struct st_cursor in,
                        struct st_profile_stack *stack)
{
    char names[2][256] = {0};
    struct st_profile_thread thread = {.name = names[0], .process_name = names[1]};
    for (struct st_wire_field field; st_read_field(&in, &field);) {
        if (field.number != SAMPLE_LABEL) {
            continue;
        }
        struct flat_message label = read_flat(field.bytes);
        struct st_slice key = string_at(reader, label.fields[LABEL_KEY]);
        struct st_slice value = string_at(reader, label.fields[LABEL_STR]);
        if (st_slice_is(key, "pid") || st_slice_is(key, "tid")) {
            *(key.text[0] == 'p' ? &thread.pid : &thread.tid) = (uint32_t)label.fields[LABEL_NUM];
        } else if (st_slice_is(key, "comm") || st_slice_is(key, "process")) {
            memcpy(names[key.text[0] == 'p'], value.text, st_min(value.length, sizeof *names - 1));
        } else if (st_slice_is(key, "state") && reader->profile->is_wall) {
            stack->state = st_run_state_named(value);
        } else if (key.length > 0 && value.length > 0) {
            uint64_t pair = label.fields[LABEL_KEY] << 32 | label.fields[LABEL_STR];
            st_must(st_map_put(&reader->label_counts, pair,
                               st_map_get(&reader->label_counts, pair) + 1));
        }
    }
    stack->thread = st_profile_add_thread(reader->profile, &thread);
}

static bool read_sample(struct pprof_reader *reader, struct st_cursor in, struct st_error *err)
{
    struct st_profile *profile = reader->profile;
    const st_u64s *values = read_numbers(reader, in, SAMPLE_VALUE);
    uint64_t value = reader->column < values->count ? values->items[reader->column] : 0;
    if ((int64_t)value < 0) {
        return st_fail(err, "it has negative values, as a difference does; give both profiles, "
                            "with --diff");
    }
    if (value > ST_LARGEST_TOTAL - profile->total) {
        return st_fail(err, "the values add up to more than 2^62");
    }

    reader->path.count = 0;
    const st_u64s *ids = read_numbers(reader, in, SAMPLE_LOCATION_ID);
    ST_VEC_EACH (id, ids) {
        uint64_t index = st_map_get(&reader->locations, *id);
        reader->lacking += !index;
        st_vec_add(&reader->path,
                   index ? (uint32_t)index - 1
                         : st_profile_add_location(profile, ST_PROFILE_NONE, 0, false));
    }

    struct st_profile_stack stack = {
        .count = value / reader->divisor,
        .call = st_profile_add_calls(profile, 0, reader->path.items, reader->path.count),
    };
    read_labels(reader, in, &stack);
    if (stack.count > 0) {
        st_profile_add_stack(profile, stack);
    }
    return true;
}

/* A label that all samples have is the profile's. The model has no place for the others. */
static void keep_common_labels(struct pprof_reader *reader)
{
    ST_AUTO_FREE st_u64s pairs = {0};
    const struct st_map *counts = &reader->label_counts;
    for (size_t i = 0; counts->entries && i <= counts->mask; i++) {
        if (counts->entries[i].value) {
            st_vec_add(&pairs, counts->entries[i].key);
        }
    }
    st_sort_unique(&pairs);

    struct st_profile *profile = reader->profile;
    uint64_t noted_key = 0;
    ST_VEC_EACH (pair, &pairs) {
        struct st_slice key = string_at(reader, *pair >> 32);
        struct st_slice value = string_at(reader, (uint32_t)*pair);
        if (st_map_get(counts, *pair) == reader->parts[PROFILE_SAMPLE].count) {
            st_vec_add(&profile->labels,
                       st_arena_format(&profile->arena, "%.*s=%.*s", (int)key.length, key.text,
                                       (int)value.length, value.text));
        } else if (noted_key != *pair >> 32) {
            noted_key = *pair >> 32;
            st_profile_add_note(profile, "samples are not told apart by their label '%.*s'",
                                (int)key.length, key.text);
        }
    }
}

/* Our own files have their title as the first comment, and their notes as the others. */
static void read_comments(struct pprof_reader *reader)
{
    struct st_profile *profile = reader->profile;
    ST_VEC_EACH (comment, &reader->comments) {
        const char *text = text_at(reader, *comment);
        if (text && !profile->title) {
            profile->title = text;
        } else if (text) {
            st_profile_add_note(profile, "%s", text);
        }
    }
}

static bool read_profile(struct pprof_reader *reader, struct st_slice content, struct st_error *err)
{
    list_parts(reader, content);
    reader->profile->start_ns = reader->numbers[PROFILE_TIME_NANOS];
    reader->profile->duration_ns = reader->numbers[PROFILE_DURATION_NANOS];
    choose_column(reader);
    read_comments(reader);
    read_mappings_and_functions(reader);
    ST_VEC_EACH (part, &reader->parts[PROFILE_LOCATION]) {
        read_location(reader, *part);
    }
    ST_VEC_EACH (part, &reader->parts[PROFILE_SAMPLE]) {
        if (!read_sample(reader, *part, err)) {
            return false;
        }
    }

    keep_common_labels(reader);
    if (reader->lacking) {
        st_profile_add_note(reader->profile,
                            "%s lacks some of the names and locations that its samples refer to",
                            reader->input->path);
    }
    return true;
}

bool st_read_pprof(struct st_profile_input *input, struct st_slice content, struct st_error *err)
{
    struct pprof_reader reader = {.input = input, .profile = &input->profile};
    bool ok = read_profile(&reader, content, err);
    for (size_t i = 0; i < MESSAGE_FIELDS; i++) {
        st_vec_free(&reader.parts[i]);
    }
    st_map_free(&reader.mappings);
    st_map_free(&reader.functions);
    st_map_free(&reader.locations);
    st_map_free(&reader.label_counts);
    st_vec_free(&reader.comments);
    st_vec_free(&reader.list);
    st_vec_free(&reader.path);
    return ok;
}
