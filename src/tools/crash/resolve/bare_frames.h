/* Giving files and load biases to the frames that a log has only as runtime addresses. */
#pragma once

#include "tools/crash/resolve/bias_search.h"
#include "tools/crash/resolve/libraries.h"

/* Does all of the crash's anew. A frame whose place is not proven stays without one. */
void st_place_bare_frames(struct st_parsed_crash *parsed, struct st_libraries *libraries);

/* Whether the user has given any file that addresses alone could be sought in. */
bool st_has_files_to_place(const struct st_libraries *libraries);

/* Whether these numbers, of which nothing else is known, are a stack in one of those files. */
bool st_is_stack(struct st_libraries *libraries, const struct st_bare_stack *stack,
                 st_file_placements *placements);
