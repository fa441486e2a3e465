/* Names and paths for a program that reads lines. */
#pragma once

#include "io/escape.h"

/*
 * Callers open the paths that we print, so only what could end a line or drive a terminal changes.
 * `part` lies in `text`. With no text, it writes "??".
 */
ST_INLINE void st_put_verbatim_part(struct st_buffer *out, const struct st_text *text,
                                    struct st_slice part)
{
    if (ST_LIKELY(text && text->is_plain)) {
        st_put_text_as_is(out, part);
    } else {
        st_put_without_controls(out, part.text ? part : st_slice_of("??"));
    }
}

ST_INLINE void st_put_verbatim(struct st_buffer *out, const struct st_text *text)
{
    st_put_verbatim_part(out, text, st_text_slice(text));
}
