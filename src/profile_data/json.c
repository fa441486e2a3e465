/* A profile as JSON lines. A line refers only to lines before it. */
#include "profile_data/writing.h"

static void begin_record(struct st_json *json, const char *type)
{
    st_json_object(json, NULL);
    st_json_string(json, "type", type);
}

static void end_record(struct st_json *json)
{
    st_json_end_object(json);
    st_json_end_line(json);
}

static void put_head(struct st_json *json, const struct st_profile *profile)
{
    begin_record(json, "profile");
    st_json_string(json, "title", profile->title);
    st_json_string(json, "unit", profile->unit);
    st_json_number(json, "total", profile->total);
    st_json_number(json, "lost", profile->lost);
    st_json_number_or_null(json, "period_ns", profile->period_ns, profile->period_ns != 0);
    st_json_number_or_null(json, "start_ns", profile->start_ns, profile->start_ns != 0);
    st_json_number_or_null(json, "duration_ns", profile->duration_ns, profile->duration_ns != 0);
    if (profile->notes.count > 0) {
        st_json_array(json, "notes");
        ST_VEC_EACH (note, &profile->notes) {
            st_json_string(json, NULL, *note);
        }
        st_json_end_array(json);
    }
    end_record(json);
}

static void put_mapping(struct st_json *json, size_t id, const struct st_profile_mapping *mapping)
{
    begin_record(json, "mapping");
    st_json_number(json, "id", id);
    st_json_address(json, "start", mapping->start);
    st_json_address(json, "end", mapping->end);
    st_json_address(json, "file_offset", mapping->file_offset);
    st_json_string(json, "module", mapping->path);
    st_json_string(json, "build_id", mapping->build_id);
    end_record(json);
}

static void put_location(struct st_json *json, const struct st_profile *profile, size_t id)
{
    const struct st_profile_location *location = &profile->locations.items[id];
    begin_record(json, "location");
    st_json_number(json, "id", id);
    st_json_number_or_null(json, "mapping", location->mapping,
                           location->mapping != ST_PROFILE_NONE);
    st_json_bool(json, "kernel", location->is_kernel);
    st_json_location_keys(json, profile, location, location->runtime_addr);
    end_record(json);
}

static void put_stack(struct st_json *json, const struct st_profile_stack *stack)
{
    begin_record(json, "stack");
    st_json_number(json, "count", stack->count);
    st_json_string(json, "command", stack->command);
    st_json_number_or_null(json, "pid", stack->pid, stack->pid != 0);
    st_json_array(json, "locations");
    for (uint32_t i = 0; i < stack->depth; i++) {
        st_json_number(json, NULL, stack->locations[i]);
    }
    st_json_end_array(json);
    end_record(json);
}

bool st_profile_write_json(const struct st_profile *profile, int fd, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    struct st_json json = st_json_into(&out);
    put_head(&json, profile);
    for (size_t i = 0; i < profile->mappings.count; i++) {
        put_mapping(&json, i, &profile->mappings.items[i]);
    }

    bool ok = true;
    for (size_t i = 0; ok && i < profile->locations.count; i++) {
        put_location(&json, profile, i);
        ok = st_spill(&out, fd, err);
    }
    for (size_t i = 0; ok && i < profile->stacks.count; i++) {
        put_stack(&json, &profile->stacks.items[i]);
        ok = st_spill(&out, fd, err);
    }
    return ok && st_buffer_flush(&out, fd, err);
}
