#include "profile_data/writing.h"

#include "base/clock.h"
#include "print/result.h"

void st_put_profile_count(struct st_buffer *out, const struct st_profile *profile, uint64_t count)
{
    st_put_count(out, count);
    st_put_char(out, ' ');
    st_put_bytes(out, profile->unit, strlen(profile->unit) - (count == 1));
}

void st_put_profile_totals(struct st_buffer *out, const struct st_profile *profile)
{
    st_put_profile_count(out, profile, profile->total);
    if (profile->duration_ns) {
        st_put_format(out, " in %.2f s", (double)profile->duration_ns / ST_NS_PER_SECOND);
    }
    if (profile->period_ns) {
        double busy_ns = (double)profile->total * (double)profile->period_ns;
        st_put_format(out, ", %.2f s of processor time", busy_ns / ST_NS_PER_SECOND);
    }
    if (profile->lost) {
        st_put(out, ", ");
        st_put_count(out, profile->lost);
        st_put(out, " lost");
    }
}

struct symtrail_result st_location_result(const struct st_profile *profile,
                                          const struct st_profile_location *location)
{
    struct symtrail_result result = location->result;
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
