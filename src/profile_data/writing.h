/* What the writers of a profile share. */
#pragma once

#include "io/json.h"
#include "profile_data/profile.h"

/* A count with the profile's unit. */
void st_put_profile_count(struct st_buffer *out, const struct st_profile *profile, uint64_t count);

ST_INLINE double st_percent(uint64_t count, const struct st_profile *profile)
{
    return profile->total ? 100.0 * (double)count / (double)profile->total : 0;
}

/* "1,980 samples in 10.00 s, 20.00 s of processor time, 3 lost" */
void st_put_profile_totals(struct st_buffer *out, const struct st_profile *profile);

/* The result of a location. Where nothing was looked up, the mapping still tells the file. */
struct symtrail_result st_location_result(const struct st_profile *profile,
                                          const struct st_profile_location *location);

/* The keys that `symbolize` prints, for a location that is shown at this address. */
void st_json_location_keys(struct st_json *json, const struct st_profile *profile,
                           const struct st_profile_location *location, uint64_t address);
