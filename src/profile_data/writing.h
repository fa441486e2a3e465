/* What the writers of a profile share. */
#pragma once

#include "profile_data/profile.h"

/* Writes the buffer out if it has grown large, so that memory does not follow the output's size. */
ST_INLINE bool st_spill(struct st_buffer *out, int fd, struct st_error *err)
{
    return out->bytes.count < 256 * ST_KIB || st_buffer_flush(out, fd, err);
}

/* With commas between thousands. */
void st_put_count(struct st_buffer *out, uint64_t count);

/* Likewise with a noun, which is given in the singular: "1 root", "1,024 roots". */
void st_put_counted(struct st_buffer *out, uint64_t count, const char *noun);

/* Likewise with the profile's unit. */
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

/* The object that `symbolize` prints, for a location that is shown at this address. */
void st_put_location_json(struct st_buffer *out, const struct st_profile *profile,
                          const struct st_profile_location *location, uint64_t address);
