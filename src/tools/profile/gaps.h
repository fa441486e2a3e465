/* Telling what a profile lacks, why, and what would help. */
#pragma once

#include "tools/profile/recorder.h"
#include "tools/profile/sampler.h"

const struct st_profile_reason *st_reason_of_cut(enum st_cut cut);

/*
 * Adds notes to the recorder's profile, which is finished, with its names if it gets any. The
 * sampler has counted its losses. For a recording it is NULL.
 */
void st_note_gaps(const struct st_recorder *recorder, const struct st_sampler *sampler,
                  bool has_names);
