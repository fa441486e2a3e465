/* The source text of a profile's hottest lines. */
#pragma once

#include "print/source_lines.h"
#include "profile_data/profile.h"

/* Tallies the profile and fills its `lines`, from the sources that its programs vouch for. */
void st_add_hot_lines(struct st_profile *profile, struct symtrail *symbolizer,
                      const struct st_source_options *options);
