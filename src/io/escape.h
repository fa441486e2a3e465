/* Writing names and paths from untrusted input so that they stay text. */
#pragma once

#include "base/buffer.h"
#include "base/text.h"

/* For people: control characters and bytes that are not UTF-8 become \xNN. */
void st_put_printable(struct st_buffer *out, struct st_slice string);

/* For programs that read lines: the same, but bytes that are not UTF-8 stay as they are. */
void st_put_without_controls(struct st_buffer *out, struct st_slice string);

/* The same, but tabs stay too. */
void st_put_with_tabs(struct st_buffer *out, struct st_slice text);

/* The inside of a JSON string. A byte that is not UTF-8 becomes the four characters \xNN. */
void st_put_json_content(struct st_buffer *out, struct st_slice string);

/* A quoted JSON string, or null if the slice has no text. For JSON itself, see io/json.h. */
void st_put_json_string(struct st_buffer *out, struct st_slice string);

/* Copies a text, or a part of one, in whole vectors; both sides have the slack for it. */
ST_INLINE void st_put_text_as_is(struct st_buffer *out, struct st_slice text)
{
    size_t length = text.length;
    char *at = st_buffer_room(out, length);
    if (ST_UNLIKELY(!at)) {
        return;
    }
#ifdef ST_THREAD_SANITIZER
    memcpy(at, text.text, length); /* the slack may be another thread's, and is never used */
#else
    if (ST_LIKELY(length <= ST_SLACK)) {
        memcpy(at, text.text, ST_SLACK);
    } else {
        memcpy(at, text.text, length);
    }
#endif
    st_buffer_keep(out, at + length);
}

/* st_put_printable for a text. */
ST_INLINE void st_put_text(struct st_buffer *out, const struct st_text *text)
{
    if (ST_LIKELY(text->is_plain)) {
        st_put_text_as_is(out, st_text_slice(text));
    } else {
        st_put_printable(out, st_text_slice(text));
    }
}
