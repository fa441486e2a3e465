/* Writing names and paths from untrusted input so that they stay text. */
#pragma once

#include "base/buffer.h"
#include "base/text.h"

/* For people: control characters and bytes that are not UTF-8 become \xNN. */
void st_put_printable(struct st_buffer *out, struct st_slice string);

/* For programs that read lines: the same, but bytes that are not UTF-8 stay as they are. */
void st_put_without_controls(struct st_buffer *out, struct st_slice string);

/* The inside of a JSON string. A byte that is not UTF-8 becomes the four characters \xNN. */
void st_put_json_content(struct st_buffer *out, struct st_slice string);

/* A quoted JSON string, or null if the slice has no text. */
void st_put_json_string(struct st_buffer *out, struct st_slice string);

/* A comma, a key that needs no escapes, and a colon. */
void st_put_json_key(struct st_buffer *out, const char *key);

/* Copies a text of base/text.h in whole vectors; both sides have the slack for it. */
ST_INLINE void st_put_text_as_is(struct st_buffer *out, const char *text, size_t length)
{
    char *at = st_buffer_room(out, length);
    if (ST_UNLIKELY(!at)) {
        return;
    }
#ifdef ST_THREAD_SANITIZER
    memcpy(at, text, length); /* the slack may be another thread's, and is never used */
#else
    if (ST_LIKELY(length <= ST_SLACK)) {
        memcpy(at, text, ST_SLACK);
    } else {
        memcpy(at, text, length);
    }
#endif
    st_buffer_keep(out, at + length);
}

/* st_put_printable for a text of base/text.h. */
ST_INLINE void st_put_text(struct st_buffer *out, const char *text)
{
    struct st_text_header header = st_text_header(text);
    if (ST_LIKELY(header.is_plain)) {
        st_put_text_as_is(out, text, header.length);
    } else {
        st_put_printable(out, st_text_slice(text));
    }
}

/* st_put_json_string for a text of base/text.h, or NULL. */
ST_INLINE void st_put_json_text(struct st_buffer *out, const char *text)
{
    if (ST_LIKELY(text && st_text_header(text).is_plain)) {
        st_put_char(out, '"');
        st_put_text_as_is(out, text, st_text_header(text).length);
        st_put_char(out, '"');
    } else {
        st_put_json_string(out, st_text_slice(text));
    }
}
