/*
 * The strings of a result as texts. The public structs can hold only C strings, so whoever fills
 * one sets each of its strings to the `chars` of a text, or to NULL.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "base/text.h"

#define ST_TEXT_IN(type, accessor, field)                                                          \
    ST_INLINE const struct st_text *accessor(const struct type *owner)                             \
    {                                                                                              \
        return owner->field ? (const void *)(owner->field - offsetof(struct st_text, chars))       \
                            : NULL;                                                                \
    }

ST_TEXT_IN(symtrail_frame, st_frame_function, function)
ST_TEXT_IN(symtrail_frame, st_frame_file, file)
ST_TEXT_IN(symtrail_result, st_result_module, module)
ST_TEXT_IN(symtrail_result, st_result_build_id, build_id)
ST_TEXT_IN(symtrail_result, st_result_symbol, symbol)

#undef ST_TEXT_IN

/* Whether the result has any frame at all. */
ST_INLINE bool st_result_has_frames(const struct symtrail_result *result)
{
    return result->frame.function || result->frame.file || result->frame.caller;
}
