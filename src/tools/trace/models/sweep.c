#include "tools/trace/models/sweep.h"

#include "base/buffer.h"
#include "base/must.h"
#include "base/scan.h"

static bool parse_number(struct st_slice text, uint64_t *number)
{
    static const char *const units[][3] = {{"", "b", ""}, {"k", "kb", "kib"}, {"m", "mb", "mib"}};
    if (!st_scan_decimal(&text, number) || *number > UINT32_MAX) {
        return false;
    }
    for (size_t i = 0; i < ST_COUNT(units) * ST_COUNT(units[0]); i++) {
        if (st_is_word(text, units[i / 3][i % 3])) {
            *number <<= 10 * (i / 3);
            return true;
        }
    }
    return false;
}

static bool fail_value(const struct st_sweep_field *field, struct st_slice text,
                       struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer choices = {0};
    if (field->highest) {
        st_put_format(&choices, "%s from %ju to %ju",
                      field->is_power_of_two ? "a power of two" : "a number",
                      (uintmax_t)field->lowest, (uintmax_t)field->highest);
    }
    for (const char *const *word = field->words; word && *word; word++) {
        const char *joint = word[1] ? ", " : " or ";
        st_put_format(&choices, "%s%s", choices.bytes.count ? joint : "", *word);
    }
    return st_fail(err, "the %s must be %s, not '%.*s'", field->name,
                   st_must(st_buffer_string(&choices)), (int)st_min(text.length, 100), text.text);
}

static bool add_values(const struct st_sweep_field *field, struct st_slice text, st_u64s *values,
                       struct st_error *err)
{
    for (size_t i = 0; field->words && field->words[i]; i++) {
        if (st_is_word(text, field->words[i])) {
            st_vec_add(values, i);
            return true;
        }
    }

    struct st_slice from = text;
    struct st_slice to = text;
    const char *dots = memmem(text.text, text.length, "..", 2);
    if (dots) {
        from.length = (size_t)(dots - text.text);
        st_scan_drop(&to, from.length + 2);
    }
    uint64_t value;
    uint64_t last;
    if (!field->highest || !parse_number(from, &value) || !parse_number(to, &last) ||
        value < field->lowest || value > last || last > field->highest ||
        (field->is_power_of_two && (value & (value - 1)))) {
        return fail_value(field, text, err);
    }
    for (; value <= last; value = value ? value * 2 : 1) {
        st_vec_add(values, value);
    }
    return true;
}

static bool parse_field(const struct st_sweep_field *field, struct st_slice text, st_u64s *values,
                        struct st_error *err)
{
    if (text.length == 0) {
        st_vec_add(values, field->usual);
    }
    while (text.length > 0) {
        if (!add_values(field, st_slice_trim(st_scan_until(&text, ',')), values, err)) {
            return false;
        }
    }
    return true;
}

/* Repeats the settings, once for each value of one more field. */
static bool multiply(st_settings_list *out, size_t field, const st_u64s *values,
                     struct st_error *err)
{
    size_t count = out->count;
    assert(count > 0);
    if (count * values->count > ST_MOST_SETTINGS) {
        return st_fail(err, "that makes more than %d settings", ST_MOST_SETTINGS);
    }
    st_must(st_vec_extend(out, count * values->count));
    for (size_t i = 0; i < out->count; i++) {
        out->items[i] = out->items[i % count];
        out->items[i].values[field] = values->items[i / count];
    }
    return true;
}

bool st_sweep_expand(const char *text, const struct st_sweep_field fields[ST_MOST_FIELDS],
                     st_settings_list *out, struct st_error *err)
{
    struct st_slice rest = st_slice_of(text);
    st_vec_add(out, (struct st_setting){0});
    for (size_t i = 0; i < ST_MOST_FIELDS && fields[i].name; i++) {
        ST_AUTO_FREE st_u64s values = {0};
        if (!parse_field(&fields[i], st_scan_until(&rest, ':'), &values, err) ||
            !multiply(out, i, &values, err)) {
            return false;
        }
    }
    return rest.length == 0 || st_fail(err, "'%s' is one field too many", rest.text);
}
