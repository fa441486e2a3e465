/* The reader of each format, and what they share. Their errors do not name the file. */
#pragma once

#include "formats/elf/elf.h"
#include "io/decoder.h"
#include "tools/profile/input/input.h"

/* The path of the kernel's mapping, before the name of the symbol at its start. */
#define ST_KERNEL_MAPPING "[kernel.kallsyms]"

typedef bool st_profile_reader(struct st_profile_input *input, struct st_slice content,
                               struct st_error *err);
st_profile_reader st_read_profile_json;
st_profile_reader st_read_pprof;
st_profile_reader st_read_perf_data;

void st_perf_replay_free(struct st_perf_replay *replay);

/* Whether the content may be that format's. */
bool st_is_profile_json(struct st_slice content);
bool st_is_pprof(struct st_slice content);
bool st_is_perf_data(struct st_slice content);

/* Appends what the content decodes to. Data that is cut short is no error. */
bool st_decompress_profile(enum st_codec codec, struct st_slice content, st_bytes *out,
                           bool *was_cut, struct st_error *err);

/* A unit that is safe to print anywhere. */
const char *st_profile_unit(struct st_profile *profile, struct st_slice name);

/* Adds a frame outside those that the result has. `*last` is the one added before, or NULL. */
void st_add_outer_frame(struct st_profile *profile, struct symtrail_result *result,
                        struct symtrail_frame **last, struct symtrail_frame frame);

struct st_address_space;
struct st_query;

/* False without a build id, since then nothing shows that a file here is the one that ran. */
bool st_query_by_build_id(struct st_address_space *space, const struct st_profile *profile,
                          const struct st_profile_location *location, struct st_query *query);

/* Names the locations that have no name, from the files that have their mappings' build ids. */
void st_name_stored_locations(struct st_profile_input *input);

/* Names the locations in the kernel's mapping, if that kernel is running. Else it adds a note. */
void st_name_stored_kernel(struct st_profile_input *input);
