/* Reads what profile_data/json.c writes, and what the releases before it wrote. */
#include <jansson.h>

#include "base/scan.h"
#include "io/lines.h"
#include "module/reason.h"
#include "tools/profile/input/readers.h"

#define HEAD_SIZE (4 * ST_KIB)

struct json_reader {
    struct st_profile *profile;
    struct st_map mappings; /* from an id in the file to an index plus one */
    struct st_map locations;
    st_u32s path;
    uint64_t promised_total;
    bool has_head;
};

bool st_is_profile_json(struct st_slice content)
{
    static const char key[] = "\"type\"";
    static const char wide_key[] = "\"\0t\0y\0p\0e\0\"";
    size_t size = st_min(content.length, HEAD_SIZE);
    return memmem(content.text, size, key, sizeof key - 1) ||
           memmem(content.text, size, wide_key, sizeof wide_key - 1);
}

static struct st_slice slice_of(const json_t *value)
{
    return (struct st_slice){json_string_value(value), json_string_length(value)};
}

static const char *text_at(struct json_reader *reader, const json_t *object, const char *key)
{
    return st_profile_keep(reader->profile, slice_of(json_object_get(object, key)));
}

/* Tools such as jq write a large integer as a float. */
static uint64_t number_of(const json_t *value)
{
    double real = json_real_value(value);
    json_int_t whole = real > 0 && real < 0x1p63 ? (json_int_t)real : json_integer_value(value);
    return whole > 0 ? (uint64_t)whole : 0;
}

static uint64_t number_at(const json_t *object, const char *key)
{
    return number_of(json_object_get(object, key));
}

static uint64_t address_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? strtoull(text, NULL, 16) : 0;
}

static void read_head(struct json_reader *reader, const json_t *record)
{
    struct st_profile *profile = reader->profile;
    reader->has_head = true;
    reader->promised_total = number_at(record, "total");
    profile->title = text_at(reader, record, "title");
    profile->unit = st_profile_unit(profile, slice_of(json_object_get(record, "unit")));
    profile->period_ns = number_at(record, "period_ns");
    profile->start_ns = number_at(record, "start_ns");
    profile->duration_ns = number_at(record, "duration_ns");
    profile->lost = number_at(record, "lost");
    profile->throttled = number_at(record, "throttled");
    profile->is_wall = json_is_true(json_object_get(record, "wall"));
    if (json_is_number(json_object_get(record, "sample_size"))) {
        profile->sample_size = json_number_value(json_object_get(record, "sample_size"));
    }

    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(record, "notes"), i, item) {
        if (json_is_string(item)) {
            st_profile_add_note(profile, "%s", json_string_value(item));
        }
    }
    json_array_foreach (json_object_get(record, "labels"), i, item) {
        if (json_is_string(item) && strchr(json_string_value(item), '=')) {
            st_vec_add(&profile->labels, st_profile_keep(profile, slice_of(item)));
        }
    }
}

static void read_mapping(struct json_reader *reader, const json_t *record)
{
    struct st_profile_mapping mapping = {
        .start = address_at(record, "start"),
        .end = address_at(record, "end"),
        .file_offset = address_at(record, "file_offset"),
        .path = json_string_value(json_object_get(record, "module")),
        .build_id = json_string_value(json_object_get(record, "build_id")),
    };
    uint64_t index = st_profile_add_mapping(reader->profile, &mapping);
    st_must(st_map_put(&reader->mappings, number_at(record, "id"), index + 1));
}

static void read_reason(struct json_reader *reader, const json_t *record,
                        struct st_profile_location *location, struct symtrail_result *result)
{
    struct st_slice key = slice_of(json_object_get(record, "reason"));
    uint32_t known;
    if (st_reason_by_key(key, &known)) {
        result->reason = known;
    } else if (key.length > 0) {
        struct st_profile_reason *reason =
            st_must(st_arena_new(&reader->profile->arena, struct st_profile_reason, 1));
        reason->key = reason->text = st_profile_keep(reader->profile, key);
        location->reason = reason;
    }
}

static void read_location(struct json_reader *reader, const json_t *record)
{
    struct symtrail_result *result = st_profile_new_result(reader->profile);
    *result = (struct symtrail_result){
        .module = text_at(reader, record, "module"),
        .build_id = text_at(reader, record, "build_id"),
        .symbol = text_at(reader, record, "symbol"),
        .offset = number_at(record, "offset"),
    };

    const json_t *mapping = json_object_get(record, "mapping");
    struct st_profile_location location = {
        .runtime_addr = address_at(record, "address"),
        .mapping = json_is_number(mapping)
                       ? (uint32_t)(st_map_get(&reader->mappings, number_of(mapping)) - 1)
                       : ST_PROFILE_NONE,
        .is_kernel = json_is_true(json_object_get(record, "kernel")),
        .is_mark = st_slice_is(slice_of(json_object_get(record, "symbol")), ST_INCOMPLETE),
        .result = result,
    };
    read_reason(reader, record, &location, result);

    /* Functions of one name are told apart by where they start, for which any base serves. */
    if (location.mapping != ST_PROFILE_NONE) {
        const struct st_profile_mapping *in = &reader->profile->mappings.items[location.mapping];
        result->elf_address = location.runtime_addr - in->start + in->file_offset;
    }

    size_t i;
    const json_t *item;
    struct symtrail_frame *last = NULL;
    json_array_foreach (json_object_get(record, "frames"), i, item) {
        struct symtrail_frame frame = {
            .function = text_at(reader, item, "function"),
            .file = text_at(reader, item, "file"),
            .line = (uint32_t)number_at(item, "line"),
            .column = (uint32_t)number_at(item, "column"),
        };
        st_add_outer_frame(reader->profile, result, &last, frame);
    }
    uint64_t index = st_profile_add_distinct_location(reader->profile, &location);
    st_must(st_map_put(&reader->locations, number_at(record, "id"), index + 1));
}

static bool read_place(struct json_reader *reader, const json_t *object,
                       struct st_profile_stack *stack, struct st_error *err)
{
    size_t i;
    const json_t *id;
    reader->path.count = 0;
    json_array_foreach (json_object_get(object, "locations"), i, id) {
        uint64_t index = json_is_number(id) ? st_map_get(&reader->locations, number_of(id)) : 0;
        if (!index) {
            return st_fail(err, "no line before it has the location %ju", (uintmax_t)number_of(id));
        }
        st_vec_add(&reader->path, (uint32_t)index - 1);
    }

    struct st_profile_thread thread = {
        .pid = (uint32_t)number_at(object, "pid"),
        .tid = (uint32_t)number_at(object, "tid"),
        .name = json_string_value(json_object_get(object, "command")),
        .process_name = json_string_value(json_object_get(object, "process")),
    };
    *stack = (struct st_profile_stack){
        .count = number_at(object, "count"),
        .call = st_profile_add_calls(reader->profile, 0, reader->path.items, reader->path.count),
        .thread = st_profile_add_thread(reader->profile, &thread),
        .state = st_run_state_named(slice_of(json_object_get(object, "state"))),
    };
    return stack->count <= ST_LARGEST_TOTAL - reader->profile->total ||
           st_fail(err, "the counts add up to more than 2^62");
}

static bool read_stack(struct json_reader *reader, const json_t *record, struct st_error *err)
{
    struct st_profile_stack stack;
    if (!read_place(reader, record, &stack, err)) {
        return false;
    }

    size_t i;
    const json_t *time;
    const json_t *counts = json_object_get(record, "counts");
    json_array_foreach (json_object_get(record, "times_us"), i, time) {
        struct st_profile_stack part = stack;
        part.count = st_min(counts ? number_of(json_array_get(counts, i)) : 1, stack.count);
        st_profile_add_sample(reader->profile, part, number_of(time) * 1000);
        stack.count -= part.count;
    }
    if (stack.count > 0) {
        st_profile_add_stack(reader->profile, stack);
    }
    return true;
}

static bool read_wakeup(struct json_reader *reader, const json_t *record, struct st_error *err)
{
    struct st_profile_stack waiter;
    struct st_profile_stack waker;
    if (!read_place(reader, json_object_get(record, "waiter"), &waiter, err) ||
        !read_place(reader, json_object_get(record, "waker"), &waker, err)) {
        return false;
    }
    waiter.state = ST_RUN_BLOCKED;
    st_profile_add_wakeup(reader->profile,
                          &(struct st_profile_wakeup){waiter, waker.thread, waker.call});
    return true;
}

static bool read_record(struct json_reader *reader, struct st_slice text, struct st_error *err)
{
    json_error_t problem;
    json_t *record = json_loadb(text.text, text.length, 0, &problem);
    struct st_slice type = slice_of(json_object_get(record, "type"));
    bool ok = true;
    if (!record) {
        ok = st_fail(err, "%s", problem.text);
    } else if (st_slice_is(type, "profile") == reader->has_head) {
        ok = st_fail(err, reader->has_head ? "another profile begins"
                                           : "it is JSON, but no profile of symtrail's");
    } else if (!reader->has_head) {
        read_head(reader, record);
    } else if (st_slice_is(type, "mapping")) {
        read_mapping(reader, record);
    } else if (st_slice_is(type, "location")) {
        read_location(reader, record);
    } else if (st_slice_is(type, "stack")) {
        ok = read_stack(reader, record, err);
    } else if (st_slice_is(type, "wakeup")) {
        ok = read_wakeup(reader, record, err);
    }
    json_decref(record);
    return ok;
}

/*
 * A record is one line from its first brace, or several after a tool has indented it. So a title or
 * a log's prefix before the brace is left out.
 */
static bool read_lines(struct json_reader *reader, struct st_lines *lines, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer indented = {0};
    struct st_slice line;
    enum st_line_status status;
    while ((status = st_lines_next(lines, true, &line, err)) == ST_LINE) {
        const char *brace = memchr(line.text, '{', line.length);
        bool is_open = indented.bytes.count > 0;
        if (is_open || st_slice_is(line, "{")) {
            st_put_bytes(&indented, line.text, line.length);
            st_must(!indented.failed);
        } else if (brace) {
            line = (struct st_slice){brace, (size_t)(line.text + line.length - brace)};
            if (!read_record(reader, line, err)) {
                return false;
            }
        }

        if (is_open && st_slice_is(line, "}")) {
            if (!read_record(reader, st_buffer_slice(&indented), err)) {
                return false;
            }
            st_buffer_clear(&indented);
        }
    }
    return status == ST_LINE_END;
}

bool st_read_profile_json(struct st_profile_input *input, struct st_slice content,
                          struct st_error *err)
{
    struct st_profile *profile = &input->profile;
    struct json_reader reader = {.profile = profile};
    ST_CLEANUP(st_lines_free) struct st_lines lines;
    st_lines_init_text(&lines, &content);
    bool is_whole =
        read_lines(&reader, &lines, err) || st_fail_in(err, "line %ju", (uintmax_t)lines.number);
    st_map_free(&reader.mappings);
    st_map_free(&reader.locations);
    st_vec_free(&reader.path);

    if (!is_whole && profile->total == 0) {
        return false;
    }
    if (!reader.has_head) {
        return st_fail(err, "it is not symtrail's JSON, pprof or perf.data");
    }
    if (!is_whole) {
        st_profile_add_note(profile, "%s: %s; the rest is left out", input->path, err->message);
    }
    if (profile->total < reader.promised_total) {
        st_profile_add_note(profile, "%s has only %ju of its %ju %s", input->path,
                            (uintmax_t)profile->total, (uintmax_t)reader.promised_total,
                            profile->unit);
    }
    return true;
}
