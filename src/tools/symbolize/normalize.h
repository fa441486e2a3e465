/* `normalize`: a process's addresses to lines of print/normalized.h. */
#pragma once

#include "io/output.h"
#include "symbolize/symbolizer.h"

struct st_normalizer {
    struct symtrail_source *process;
    bool is_json;
    const struct st_output *output;
    st_u64s addresses; /* not answered yet; the caller frees them */
};

/* In these two, `context` is the normalizer. The first is false for a malformed line. */
bool st_normalizer_take(void *context, struct st_slice line, struct st_error *err);
bool st_normalizer_answer(void *context, struct st_error *err);
