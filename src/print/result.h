/* The result of one address, as text for people and as JSON. */
#pragma once

#include <symtrail/symtrail.h>

#include "base/buffer.h"

/* Whether the result has any frame at all. */
ST_INLINE bool st_result_has_frames(const struct symtrail_result *result)
{
    return result->frame.function || result->frame.file || result->frame.caller;
}

/*
 * One line for each frame, innermost first:
 *
 *     0x1262: rotate at src/mix.h:14:10
 *       inlined in checksum+0x22 at src/util.c:17:16
 */
void st_put_result_text(struct st_buffer *out, uint64_t address,
                        const struct symtrail_result *result, bool with_module);

/* One object, with no newline after it. */
void st_put_result_json(struct st_buffer *out, uint64_t address,
                        const struct symtrail_result *result);
