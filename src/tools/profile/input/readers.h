/* The reader of each format, and what they share. Their errors do not name the file. */
#pragma once

#include "formats/elf/elf.h"
#include "tools/profile/input/input.h"

typedef bool st_profile_reader(struct st_profile_input *input, struct st_slice content,
                               struct st_error *err);
st_profile_reader st_read_profile_json;
st_profile_reader st_read_pprof;

/* Whether the content may be that format's. */
bool st_is_profile_json(struct st_slice content);
bool st_is_pprof(struct st_slice content);

/* A unit that is safe to print anywhere. */
const char *st_profile_unit(struct st_profile *profile, struct st_slice name);

/* Adds a frame outside those that the result has. `*last` is the one added before, or NULL. */
void st_add_outer_frame(struct st_profile *profile, struct symtrail_result *result,
                        struct symtrail_frame **last, struct symtrail_frame frame);

/* Names the locations that have no name, from the files that have their mappings' build ids. */
void st_name_stored_locations(struct st_profile_input *input);

/*
 * Names the kernel's locations, if the running kernel has that build id. `symbol` was at `address`
 * then, which tells how far the kernel has moved since. Otherwise it adds a note.
 */
void st_name_stored_kernel(struct st_profile_input *input, const struct st_build_id *id,
                           const char *symbol, uint64_t address);
