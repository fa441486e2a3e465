#include "io/json.h"

#include <inttypes.h>
#include <math.h>

void st_json_break_line(struct st_json json)
{
    st_put_char(json.out, '\n');
    st_put_repeated(json.out, ' ', 2 * (size_t)json.depth);
}

void st_json_begin_indented(struct st_json json, const char *key)
{
    st_put(json.out, json.needs_comma ? "," : "");
    if (json.depth > 0) {
        st_json_break_line(json);
    }
    if (key) {
        st_put_format(json.out, "\"%s\": ", key);
    }
}

void st_json_signed(struct st_json *json, const char *key, int64_t value)
{
    struct st_buffer *out = st_json_value(json, key);
    st_put_bytes(out, "-", value < 0);
    st_put_decimal(out, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

void st_json_fraction(struct st_json *json, const char *key, double value, int decimals)
{
    if (isfinite(value)) {
        st_put_format(st_json_value(json, key), "%.*f", decimals, value);
    } else {
        st_json_null(json, key);
    }
}

void st_json_string_if_known(struct st_json *json, const char *key, const char *value)
{
    if (value) {
        st_json_string(json, key, value);
    }
}

void st_json_take(struct st_json *json, const char *key, struct st_buffer *value)
{
    st_json_slice(json, key, value->bytes.count ? st_buffer_slice(value) : st_slice_of(""));
    json->out->failed |= value->failed;
    st_buffer_clear(value);
}
