/* Names and paths for a program that reads lines. */
#pragma once

#include "io/escape.h"

/*
 * Writes `part` of a text of base/text.h. Callers open the paths that we print, so only what could
 * end a line or drive a terminal changes. With no text it writes "??".
 */
ST_INLINE void st_put_verbatim(struct st_buffer *out, const char *text, struct st_slice part)
{
    if (ST_UNLIKELY(!text)) {
        st_put(out, "??");
    } else if (ST_LIKELY(st_untyped_header(text).is_plain)) {
        st_put_plain_bytes(out, part.text, part.length);
    } else {
        st_put_without_controls(out, part);
    }
}
