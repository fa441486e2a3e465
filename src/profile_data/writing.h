/* What the writers of a profile share. */
#pragma once

#include "base/clock.h"
#include "io/json.h"
#include "profile_data/profile.h"

/* The writers behind st_profile_write. The profile is tallied. */
typedef bool st_profile_writer(const struct st_profile *profile, int fd, struct st_error *err);
st_profile_writer st_profile_write_summary;
st_profile_writer st_profile_write_changes;
st_profile_writer st_profile_write_page;
st_profile_writer st_profile_write_firefox;
st_profile_writer st_profile_write_json;
st_profile_writer st_profile_write_folded;
st_profile_writer st_profile_write_svg;
st_profile_writer st_profile_write_pprof;

struct st_sample_run {
    const struct st_profile_sample *first;
    const struct st_profile_sample *end;
};

/* A stack's samples, given those of the stack before it, or zero for the first. */
struct st_sample_run st_samples_of(const struct st_profile *profile,
                                   const struct st_profile_stack *stack,
                                   struct st_sample_run previous);

ST_INLINE double st_seconds_of(const struct st_profile *profile, uint64_t count)
{
    return (double)count * (double)profile->period_ns / ST_NS_PER_SECOND;
}

void st_json_strings(struct st_json *json, const char *key, const char *const *strings,
                     size_t count);

/* A count with the profile's unit. */
void st_put_profile_count(struct st_buffer *out, const struct st_profile *profile, uint64_t count);

ST_INLINE double st_percent(uint64_t count, const struct st_profile *profile)
{
    return profile->total ? 100.0 * (double)count / (double)profile->total : 0;
}

/* For a difference: "from 2.00 s to 1.00 s (-50.0%)" */
void st_put_change(struct st_buffer *out, const struct st_profile *profile, uint64_t base,
                   uint64_t newer);

/* "1,980 samples in 10.00 s, 20.00 s of processor time, 3 lost" */
void st_put_profile_totals(struct st_buffer *out, const struct st_profile *profile);

/* For a terminal: a line with the title and the totals, and one for each note. */
void st_put_profile_heading(struct st_buffer *out, const struct st_profile *profile);

/* The result of a location. Where nothing was looked up, the mapping still tells the file. */
struct symtrail_result st_location_result(const struct st_profile *profile,
                                          const struct st_profile_location *location);

/* The keys that `symbolize` prints, for a location that is shown at this address. */
void st_json_location_keys(struct st_json *json, const struct st_profile *profile,
                           const struct st_profile_location *location, uint64_t address);
