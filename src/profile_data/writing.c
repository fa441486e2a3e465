#include "profile_data/writing.h"

#include "print/result.h"

struct st_sample_run st_samples_of(const struct st_profile *profile,
                                   const struct st_profile_stack *stack,
                                   struct st_sample_run previous)
{
    const struct st_profile_sample *first = previous.end ? previous.end : profile->samples.items;
    const struct st_profile_sample *end = first;
    while (end && end < profile->samples.items + profile->samples.count &&
           st_sample_is_of(end, stack)) {
        end++;
    }
    return (struct st_sample_run){first, end};
}

void st_json_strings(struct st_json *json, const char *key, const char *const *strings,
                     size_t count)
{
    st_json_array(json, key);
    for (size_t i = 0; i < count; i++) {
        st_json_string(json, NULL, strings[i]);
    }
    st_json_end_array(json);
}

void st_put_profile_count(struct st_buffer *out, const struct st_profile *profile, uint64_t count)
{
    st_put_count(out, count);
    st_put_char(out, ' ');
    st_put_bytes(out, profile->unit, strlen(profile->unit) - (count == 1));
}

static void put_amount(struct st_buffer *out, const struct st_profile *profile, uint64_t count)
{
    if (profile->period_ns) {
        st_put_format(out, "%.2f s", st_seconds_of(profile, count));
    } else {
        st_put_profile_count(out, profile, count);
    }
}

void st_put_change(struct st_buffer *out, const struct st_profile *profile, uint64_t base,
                   uint64_t newer)
{
    st_put(out, "from ");
    put_amount(out, profile, base);
    st_put(out, " to ");
    put_amount(out, profile, newer);
    if (base) {
        st_put_format(out, " (%+.1f%%)", 100.0 * (double)newer / (double)base - 100);
    }
}

void st_put_profile_totals(struct st_buffer *out, const struct st_profile *profile)
{
    if (profile->is_difference) {
        st_put(out, !profile->period_ns ? "" : profile->is_wall ? "wall time " : "processor time ");
        st_put_change(out, profile, profile->base_total, profile->total - profile->base_total);
        return;
    }

    st_put_profile_count(out, profile, profile->total);
    if (profile->duration_ns) {
        st_put_format(out, " in %.2f s", (double)profile->duration_ns / ST_NS_PER_SECOND);
    }
    for (enum st_run_state state = 0; profile->period_ns && state < ST_RUN_STATES; state++) {
        if (state == ST_RUN_RUNNING || profile->total_by_state[state]) {
            st_put_format(out, ", %.2f s %s",
                          st_seconds_of(profile, profile->total_by_state[state]),
                          profile->is_wall ? st_run_state_names[state] : "of processor time");
        }
    }
    if (profile->lost) {
        st_put(out, ", ");
        st_put_count(out, profile->lost);
        st_put(out, " lost");
    }
    if (profile->throttled) {
        st_put(out, ", ");
        st_put_count(out, profile->throttled);
        st_put(out, " throttled");
    }
}

void st_put_profile_heading(struct st_buffer *out, const struct st_profile *profile)
{
    if (profile->title) {
        st_put_printable(out, st_slice_of(profile->title));
        st_put(out, ": ");
    }
    st_put_profile_totals(out, profile);
    st_put_char(out, '\n');
    ST_VEC_EACH (note, &profile->notes) {
        st_put(out, "note: ");
        st_put_printable(out, st_slice_of(*note));
        st_put_char(out, '\n');
    }
}

struct symtrail_result st_location_result(const struct st_profile *profile,
                                          const struct st_profile_location *location)
{
    struct symtrail_result result = *location->result;
    if (!result.module && location->mapping != ST_PROFILE_NONE) {
        result.module = profile->mappings.items[location->mapping].path;
        result.build_id = profile->mappings.items[location->mapping].build_id;
    }
    result.reason = location->reason ? SYMTRAIL_COMPLETE : result.reason;
    return result;
}

void st_json_location_keys(struct st_json *json, const struct st_profile *profile,
                           const struct st_profile_location *location, uint64_t address)
{
    struct symtrail_result result = st_location_result(profile, location);
    st_json_result_keys(json, address, &result);
    if (location->reason) {
        st_json_string(json, "reason", location->reason->key);
    }
}
