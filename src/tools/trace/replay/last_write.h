/* The last instruction that wrote a register or some memory. */
#pragma once

#include "tools/trace/replay/replay.h"

struct st_write_question {
    int reg; /* an x or f register; -1 for memory */
    struct st_replay_span span;
    bool is_json;
};

/*
 * Appends the answer, with the call stack there. The trace is read more than once. Without a hart
 * in the options, all are searched for memory, and hart 0 for a register.
 */
bool st_put_last_write(struct st_buffer *out, const struct st_replay_source *source,
                       const struct st_write_question *question, struct st_error *err);
