/* Two profiles as one, in which each stack is the base's or the newer one's. */
#pragma once

#include "profile_data/profile.h"

/*
 * Fills an empty profile, which both others must outlive. Times become microseconds, so that the
 * two may differ in frequency. With `normalizes`, the base is scaled to the newer one's total.
 * It fails if the two count different things.
 */
bool st_profile_difference(struct st_profile *out, struct st_profile *base,
                           struct st_profile *newer, bool normalizes, struct st_error *err);

/* Whether two counts differ by more than sampling alone explains. */
bool st_is_real_change(const struct st_profile *difference, uint64_t base, uint64_t newer);
