/* A profile as JSON lines. A line refers only to lines before it. */
#include "io/escape.h"
#include "profile_data/writing.h"

static void put_number(struct st_buffer *out, const char *key, uint64_t value)
{
    st_put_json_key(out, key);
    st_put_decimal(out, value);
}

static void put_number_or_null(struct st_buffer *out, const char *key, uint64_t value,
                               uint64_t none)
{
    if (value == none) {
        st_put_json_key(out, key);
        st_put(out, "null");
    } else {
        put_number(out, key, value);
    }
}

static void put_string(struct st_buffer *out, const char *key, const char *value)
{
    st_put_json_key(out, key);
    st_put_json_string(out, st_slice_of(value));
}

static void put_address(struct st_buffer *out, const char *key, uint64_t value)
{
    st_put_json_key(out, key);
    st_put_char(out, '"');
    st_put_address(out, value);
    st_put_char(out, '"');
}

static void put_head(struct st_buffer *out, const struct st_profile *profile)
{
    st_put(out, "{\"type\":\"profile\"");
    put_string(out, "title", profile->title);
    put_string(out, "unit", profile->unit);
    put_number(out, "total", profile->total);
    put_number(out, "lost", profile->lost);
    put_number_or_null(out, "period_ns", profile->period_ns, 0);
    put_number_or_null(out, "start_ns", profile->start_ns, 0);
    put_number_or_null(out, "duration_ns", profile->duration_ns, 0);
    for (size_t i = 0; i < profile->notes.count; i++) {
        st_put(out, i == 0 ? ",\"notes\":[" : ",");
        st_put_json_untyped(out, profile->notes.items[i]);
    }
    st_put(out, profile->notes.count > 0 ? "]" : "");
    st_put(out, "}\n");
}

static void put_mapping(struct st_buffer *out, size_t id, const struct st_profile_mapping *mapping)
{
    st_put(out, "{\"type\":\"mapping\"");
    put_number(out, "id", id);
    put_address(out, "start", mapping->start);
    put_address(out, "end", mapping->end);
    put_address(out, "file_offset", mapping->file_offset);
    put_string(out, "module", mapping->path);
    put_string(out, "build_id", mapping->build_id);
    st_put(out, "}\n");
}

/* The object that `symbolize` prints, with more keys. */
static void put_location(struct st_buffer *out, const struct st_profile *profile, size_t id)
{
    const struct st_profile_location *location = &profile->locations.items[id];
    st_put(out, "{\"type\":\"location\"");
    put_number(out, "id", id);
    put_number_or_null(out, "mapping", location->mapping, ST_PROFILE_NONE);
    st_put_json_key(out, "kernel");
    st_put(out, location->is_kernel ? "true" : "false");
    size_t brace = out->bytes.count;
    st_put_location_json(out, profile, location, location->runtime_addr);
    if (!out->failed) {
        out->bytes.items[brace] = ',';
    }
    st_put_char(out, '\n');
}

static void put_stack(struct st_buffer *out, const struct st_profile_stack *stack)
{
    st_put(out, "{\"type\":\"stack\"");
    put_number(out, "count", stack->count);
    put_string(out, "command", stack->command);
    put_number_or_null(out, "pid", stack->pid, 0);
    st_put_json_key(out, "locations");
    st_put_char(out, '[');
    for (uint32_t i = 0; i < stack->depth; i++) {
        st_put_bytes(out, ",", i > 0);
        st_put_decimal(out, stack->locations[i]);
    }
    st_put(out, "]}\n");
}

bool st_profile_write_json(const struct st_profile *profile, int fd, struct st_error *err)
{
    struct st_buffer out = {0};
    put_head(&out, profile);
    for (size_t i = 0; i < profile->mappings.count; i++) {
        put_mapping(&out, i, &profile->mappings.items[i]);
    }

    bool ok = true;
    for (size_t i = 0; ok && i < profile->locations.count; i++) {
        put_location(&out, profile, i);
        ok = st_spill(&out, fd, err);
    }
    for (size_t i = 0; ok && i < profile->stacks.count; i++) {
        put_stack(&out, &profile->stacks.items[i]);
        ok = st_spill(&out, fd, err);
    }

    ok = ok && st_buffer_flush(&out, fd, err);
    st_buffer_free(&out);
    return ok;
}
