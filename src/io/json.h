/*
 * The one writer of JSON. It owns the commas, the quotes and the escapes.
 *
 *     struct st_json json = st_json_into(out);
 *     st_json_object(&json, NULL);
 *     st_json_string(&json, "name", name);
 *     st_json_end_object(&json);
 *     st_json_end_line(&json);
 *
 * Each value takes its key, which must need no escapes; in an array and at the top the key is NULL.
 * The buffer may be flushed between any two calls.
 */
#pragma once

#include <assert.h>

#include "io/escape.h"

struct st_json {
    struct st_buffer *out;
    unsigned depth;
    bool needs_comma;
    bool is_indented; /* for people: a line for each value */
};

ST_INLINE struct st_json st_json_into(struct st_buffer *out)
{
    return (struct st_json){.out = out};
}

/* For members that a hot path writes once, and then copies into objects by st_json_splice. */
ST_INLINE struct st_json st_json_members_into(struct st_buffer *out)
{
    return (struct st_json){.out = out, .depth = 1, .needs_comma = true};
}

/* The open object must have a member already. */
ST_INLINE void st_json_splice(struct st_json *json, struct st_slice members)
{
    assert(json->needs_comma);
    st_put_bytes(json->out, members.text, members.length);
}

void st_json_begin_indented(struct st_json json, const char *key);
void st_json_break_line(struct st_json json);

/* Begins a value, which the caller then writes to the buffer that this returns. */
ST_INLINE struct st_buffer *st_json_value(struct st_json *json, const char *key)
{
    if (ST_UNLIKELY(json->is_indented)) {
        st_json_begin_indented(*json, key);
        json->needs_comma = true;
        return json->out;
    }

    size_t length = key ? strlen(key) : 0;
    char *at = st_buffer_room(json->out, length + strlen(",\"\":"));
    if (ST_LIKELY(at)) {
        *at = ',';
        at += json->needs_comma;
        if (key) {
            *at++ = '"';
            at = mempcpy(at, key, length);
            *at++ = '"';
            *at++ = ':';
        }
        st_buffer_keep(json->out, at);
    }
    json->needs_comma = true;
    return json->out;
}

ST_INLINE void st_json_open(struct st_json *json, const char *key, char bracket)
{
    st_put_char(st_json_value(json, key), bracket);
    json->depth++;
    json->needs_comma = false;
}

ST_INLINE void st_json_close(struct st_json *json, char bracket)
{
    assert(json->depth > 0);
    json->depth--;
    if (ST_UNLIKELY(json->is_indented && json->needs_comma)) {
        st_json_break_line(*json);
    }
    st_put_char(json->out, bracket);
    json->needs_comma = true;
}

#define st_json_object(json, key) st_json_open(json, key, '{')
#define st_json_end_object(json) st_json_close(json, '}')
#define st_json_array(json, key) st_json_open(json, key, '[')
#define st_json_end_array(json) st_json_close(json, ']')

/* Ends one value of JSON Lines. The writer can then take the next. */
ST_INLINE void st_json_end_line(struct st_json *json)
{
    assert(json->depth == 0);
    st_put_char(json->out, '\n');
    json->needs_comma = false;
}

ST_INLINE void st_json_null(struct st_json *json, const char *key)
{
    st_put(st_json_value(json, key), "null");
}

ST_INLINE void st_json_bool(struct st_json *json, const char *key, bool value)
{
    st_put(st_json_value(json, key), value ? "true" : "false");
}

ST_INLINE void st_json_number(struct st_json *json, const char *key, uint64_t value)
{
    st_put_decimal(st_json_value(json, key), value);
}

ST_INLINE void st_json_number_or_null(struct st_json *json, const char *key, uint64_t value,
                                      bool is_known)
{
    if (is_known) {
        st_json_number(json, key, value);
    } else {
        st_json_null(json, key);
    }
}

void st_json_signed(struct st_json *json, const char *key, int64_t value);
void st_json_fraction(struct st_json *json, const char *key, double value, int decimals);

/* A string such as "0x1262", since a JSON number cannot hold 64 bits. */
ST_INLINE void st_json_address(struct st_json *json, const char *key, uint64_t value)
{
    struct st_buffer *out = st_json_value(json, key);
    st_put(out, "\"0x");
    st_put_hex(out, value, 1);
    st_put_char(out, '"');
}

/* A string of our own, which needs no escapes. */
ST_INLINE void st_json_word(struct st_json *json, const char *key, const char *word)
{
    struct st_buffer *out = st_json_value(json, key);
    size_t length = strlen(word);
    char *at = st_buffer_room(out, length + strlen("\"\""));
    if (ST_LIKELY(at)) {
        *at++ = '"';
        at = mempcpy(at, word, length);
        *at++ = '"';
        st_buffer_keep(out, at);
    }
}

/* These write null for NULL. */

ST_INLINE void st_json_slice(struct st_json *json, const char *key, struct st_slice value)
{
    st_put_json_string(st_json_value(json, key), value);
}

ST_INLINE void st_json_string(struct st_json *json, const char *key, const char *value)
{
    st_json_slice(json, key, st_slice_of(value));
}

/* A text, or a part of it. */
ST_INLINE void st_json_text_part(struct st_json *json, const char *key, const struct st_text *text,
                                 struct st_slice part)
{
    struct st_buffer *out = st_json_value(json, key);
    if (ST_LIKELY(text && text->is_plain)) {
        st_put_char(out, '"');
        st_put_text_as_is(out, part);
        st_put_char(out, '"');
    } else {
        st_put_json_string(out, part);
    }
}

ST_INLINE void st_json_text(struct st_json *json, const char *key, const struct st_text *value)
{
    st_json_text_part(json, key, value, st_text_slice(value));
}

/* Leaves the key out for NULL. */
void st_json_string_if_known(struct st_json *json, const char *key, const char *value);

/* A string of the buffer's content. It empties the buffer, and passes its failure on. */
void st_json_take(struct st_json *json, const char *key, struct st_buffer *value);
