/* The summary's tables of threads and of waits. The profile is tallied. */
#pragma once

#include "profile_data/profile.h"

/* The busiest threads: with wall time, their seconds in each state; else their shares. */
void st_put_thread_times(struct st_buffer *out, const struct st_profile *profile);

/* The places in the user's code that waited longest, and who ended each wait. */
void st_put_longest_waits(struct st_buffer *out, const struct st_profile *profile);
