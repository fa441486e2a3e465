#include "tools/crash/log/wrappers.h"

#include <jansson.h>

#include "base/must.h"
#include "tools/crash/log/pattern.h"

#define SYSLOG_LINE_FEED "#012"
#define JSON_FLAGS (JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL)
#define DEEPEST_FIELD 4
#define SPLIT_CHARACTER_GROWTH 12 /* each byte of one, at either end, becomes U+FFFD */

static const char *const message_keys[] = {
    "log",  "message", "msg",     "@message", "textPayload", "short_message",
    "line", "body",    "content", "text",     "_raw",        NULL,
};
static const char *const writer_keys[] = {
    "_HOSTNAME", "hostname", "host", "container_id", "container_name", "pod", "_PID", "pid", NULL,
};

void st_unwrapper_free(struct st_unwrapper *unwrapper)
{
    st_buffer_free(&unwrapper->text);
    st_buffer_free(&unwrapper->writer);
    st_buffer_free(&unwrapper->field);
    st_buffer_free(&unwrapper->outer);
    st_buffer_free(&unwrapper->pieces[0]);
    st_buffer_free(&unwrapper->pieces[1]);
}

/* A record's text is its message, and any other field of several lines, such as "stacktrace". */
static void add_field(struct st_unwrapper *self, struct st_slice key, struct st_slice value)
{
    value.length -= st_slice_ends(value, "\n");
    if (st_is_any_word(key, writer_keys)) {
        st_put_bytes(&self->writer, value.text, value.length);
        st_put_char(&self->writer, ' ');
    } else if (st_is_any_word(key, message_keys) || st_find(value, "\n")) {
        st_put_bytes(&self->text, "\n", self->text.bytes.count > 0);
        st_put_bytes(&self->text, value.text, value.length);
    }
}

static struct st_slice string_of(const json_t *value)
{
    return (struct st_slice){json_string_value(value), json_string_length(value)};
}

/* The journal writes a message with control characters as an array of its bytes. */
static struct st_slice bytes_of(struct st_unwrapper *self, const json_t *array)
{
    st_buffer_clear(&self->field);
    for (size_t i = 0; i < json_array_size(array); i++) {
        double byte = json_number_value(json_array_get(array, i));
        st_put_bytes(&self->field, &(uint8_t){(uint8_t)(byte > 0 && byte <= UINT8_MAX ? byte : 0)},
                     1);
    }
    return st_buffer_slice(&self->field);
}

static void add_members(struct st_unwrapper *self, json_t *object, unsigned depth)
{
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
    {
        struct st_slice key = st_slice_of(name);
        if (json_is_string(value)) {
            add_field(self, key, string_of(value));
        } else if (json_is_number(value) && st_is_any_word(key, writer_keys)) {
            st_put_format(&self->writer, "%.0f ", json_number_value(value));
        } else if (json_is_array(value) && st_slice_is(key, "MESSAGE")) {
            add_field(self, key, bytes_of(self, value));
        } else if (json_is_object(value) && depth < DEEPEST_FIELD) {
            add_members(self, value, depth + 1);
        }
    }
}

/* False if the object is no piece of a line. The last piece gives the whole line as the text. */
static bool add_piece(struct st_unwrapper *self, const json_t *object)
{
    struct st_slice piece = string_of(json_object_get(object, "log"));
    struct st_slice stream = string_of(json_object_get(object, "stream"));
    struct st_buffer *line = &self->pieces[st_slice_is(stream, "stderr")];
    bool goes_on = piece.length - ST_DOCKER_PIECE <= SPLIT_CHARACTER_GROWTH &&
                   !st_slice_ends(piece, "\n") && line->bytes.count < ST_LONGEST_WRAPPED;
    if (!piece.text || !stream.text || (!goes_on && line->bytes.count == 0)) {
        return false;
    }

    st_put_bytes(line, piece.text, piece.length);
    st_must(!line->failed);
    if (!goes_on) {
        add_field(self, st_slice_of("log"), st_buffer_slice(line));
        st_buffer_clear(line);
    }
    return true;
}

static bool read_object(struct st_unwrapper *self, struct st_slice text)
{
    json_t *object = json_loadb(text.text, text.length, JSON_FLAGS, NULL);
    bool is_object = json_is_object(object);
    if (is_object && !add_piece(self, object)) {
        add_members(self, object, 0);
    }
    json_decref(object);
    return is_object;
}

static bool is_brace(struct st_slice line)
{
    return st_slice_is(line, "{") || st_slice_is(line, "}") || st_slice_is(line, "},");
}

/* An object at the end of the line; or one member of an object that is printed over many. */
static bool unwrap_json(struct st_unwrapper *self, struct st_slice line)
{
    line.length -= st_slice_ends(line, ",");
    if (st_slice_ends(line, "}")) {
        const char *start = st_find(line, "{\"");
        return start && read_object(self, st_slice_from(line, start));
    }

    struct st_slice member = line;
    if (!st_match(&member, "\"%s\"%_:", NULL)) {
        return false;
    }
    self->has_members = true;
    ST_CLEANUP(st_buffer_free) struct st_buffer object = {0};
    st_put_char(&object, '{');
    st_put_bytes(&object, line.text, line.length);
    st_put_char(&object, '}');
    return !object.failed && read_object(self, st_buffer_slice(&object));
}

/* Takes a string with its quotes. It is empty if the string has no end. */
static struct st_slice take_quoted(struct st_slice *in)
{
    for (size_t i = 1; i < in->length; i += in->text[i] == '\\' ? 2 : 1) {
        if (in->text[i] == '"') {
            struct st_slice quoted = {in->text, i + 1};
            st_scan_drop(in, quoted.length);
            return quoted;
        }
    }
    return (struct st_slice){0};
}

/* logfmt has no specification, and its writers escape as JSON does. */
static void add_quoted_field(struct st_unwrapper *self, struct st_slice key, struct st_slice quoted)
{
    json_t *string = json_loadb(quoted.text, quoted.length, JSON_FLAGS, NULL);
    add_field(self, key,
              string ? string_of(string) : (struct st_slice){quoted.text + 1, quoted.length - 2});
    json_decref(string);
}

/* The pairs may follow a prefix, but must reach the end of the line. */
static bool unwrap_logfmt(struct st_unwrapper *self, struct st_slice line)
{
    bool has_pair = false;
    if (!st_find(line, "=\"") && !st_find(line, "msg=")) {
        return false;
    }
    for (st_scan_blanks(&line); line.length > 0; st_scan_blanks(&line)) {
        struct st_slice left = line;
        struct st_slice word = st_scan_word(&left);
        const char *equals = st_find(word, "=");
        if (!equals && has_pair) {
            return false;
        }

        struct st_slice key = equals ? st_slice_before(word, equals) : word;
        struct st_slice value = equals ? st_slice_from(word, equals + 1) : (struct st_slice){0};
        has_pair = equals;
        if (st_slice_starts(value, "\"")) {
            left = st_slice_from(line, value.text);
            struct st_slice quoted = take_quoted(&left);
            if (quoted.length == 0) {
                return false;
            }
            add_quoted_field(self, key, quoted);
        } else if (equals && !st_slice_is(key, "line")) {
            add_field(self, key, value);
        }
        line = left;
    }
    return self->text.bytes.count > 0;
}

/* Takes one field of RFC 4180 and its separator into `field`. False if its quotes stay open. */
static bool take_csv_field(struct st_unwrapper *self, struct st_slice *line, char separator,
                           bool is_open)
{
    st_buffer_clear(&self->field);
    for (is_open = is_open || st_scan_literal(line, "\""); is_open;) {
        bool has_quote = st_find(*line, "\"");
        struct st_slice part = st_scan_until(line, '"');
        st_put_bytes(&self->field, part.text, part.length);
        if (!has_quote) {
            return false;
        }
        is_open = st_scan_literal(line, "\"");
        st_put_bytes(&self->field, "\"", is_open);
    }

    struct st_slice rest = st_scan_until(line, separator);
    st_put_bytes(&self->field, rest.text, rest.length);
    return true;
}

void st_unwrapper_check_header(struct st_unwrapper *unwrapper, struct st_slice line)
{
    for (const char *separator = ",;\t"; *separator && !unwrapper->csv_separator; separator++) {
        struct st_slice left = line;
        bool is_table = line.length < ST_KIB && memchr(line.text, *separator, line.length);
        for (size_t column = 0; is_table && left.length > 0; column++) {
            if (take_csv_field(unwrapper, &left, *separator, false) &&
                st_is_any_word(st_buffer_slice(&unwrapper->field), message_keys)) {
                unwrapper->csv_separator = *separator;
                unwrapper->csv_message_column = column;
            }
        }
    }
}

static bool unwrap_table_row(struct st_unwrapper *self, struct st_slice line)
{
    bool is_open = self->csv_open_column > 0;
    bool has_message = false;
    size_t column = is_open ? self->csv_open_column - 1 : 0;
    for (; line.length > 0; column++) {
        is_open = !take_csv_field(self, &line, self->csv_separator, is_open);
        self->csv_open_column = is_open ? column + 1 : 0;
        if (column == self->csv_message_column) {
            st_put_bytes(&self->text, self->field.bytes.items, self->field.bytes.count);
            has_message = true;
        }
    }
    return has_message;
}

/* Without a header, the message is the longest field, and must be quoted. */
static bool unwrap_quoted_row(struct st_unwrapper *self, struct st_slice line)
{
    char separator = st_find(line, ";\"") || st_find(line, "\";") ? ';' : ',';
    if (!st_find(line, "\"")) {
        return false;
    }

    bool is_quoted = false;
    while (line.length > 0) {
        bool has_quote = line.text[0] == '"';
        if (!take_csv_field(self, &line, separator, false)) {
            return false;
        }
        if (self->field.bytes.count > self->text.bytes.count) {
            st_buffer_clear(&self->text);
            st_put_bytes(&self->text, self->field.bytes.items, self->field.bytes.count);
            is_quoted = has_quote;
        }
    }
    return is_quoted;
}

static void put_replaced(struct st_buffer *out, struct st_slice text, const char *const pairs[][2])
{
    while (text.length > 0) {
        size_t i = 0;
        while (pairs[i][0] &&
               (text.text[0] != pairs[i][0][0] || !st_scan_literal(&text, pairs[i][0]))) {
            i++;
        }
        if (pairs[i][0]) {
            st_put(out, pairs[i][1]);
        } else {
            st_put_char(out, text.text[0]);
            st_scan_drop(&text, 1);
        }
    }
}

/* A frame with the number 012 is no line feed. */
static bool unwrap_syslog(struct st_unwrapper *self, struct st_slice line)
{
    static const char *const escapes[][2] = {
        {"#015#012", "\n"}, {SYSLOG_LINE_FEED, "\n"}, {"#011", "\t"}, {NULL}};
    const char *first = st_find(line, SYSLOG_LINE_FEED);
    if (!first) {
        return false;
    }
    struct st_slice rest = st_slice_from(line, first + strlen(SYSLOG_LINE_FEED));
    if ((first == line.text || st_is_blank(first[-1])) && rest.length > 0 &&
        st_is_blank(rest.text[0]) && !st_find(rest, SYSLOG_LINE_FEED)) {
        return false;
    }
    put_replaced(&self->text, line, escapes);
    return true;
}

/* Rust's messages have backticks of their own, but not at the start of a line. */
static bool unwrap_markdown(struct st_unwrapper *self, struct st_slice line)
{
    static const char *const breaks[] = {"<br>", "<br/>", "<br />", "&lt;", "&gt;", NULL};
    static const char *const marks[][2] = {
        {"`", ""},     {"<br>", "\n"}, {"<br/>", "\n"},  {"<br />", "\n"}, {"&lt;", "<"},
        {"&gt;", ">"}, {"&amp;", "&"}, {"&quot;", "\""}, {"&nbsp;", " "},  {NULL},
    };
    struct st_slice left = line;
    while (left.length > 0 && strchr(" >-*", left.text[0])) {
        st_scan_drop(&left, 1);
    }
    bool is_code = (st_slice_starts(left, "`") && st_slice_ends(line, "`")) ||
                   st_slice_starts(left, "```") || st_slice_ends(line, "```");
    if (!is_code && !st_find_any(line, breaks)) {
        return false;
    }
    put_replaced(&self->text, st_slice_starts(left, "`") ? left : line, marks + !is_code);
    return true;
}

/* A container's runtime wraps each line of a program that has a logger of its own. */
static void unwrap_inner(struct st_unwrapper *self)
{
    struct st_slice text = st_buffer_slice(&self->text);
    bool is_json = st_slice_starts(text, "{\"") && st_slice_ends(text, "}");
    if (!(is_json || st_find(text, "msg=\"")) || st_find(text, "\n")) {
        return;
    }

    st_buffer_clear(&self->outer);
    st_put_bytes(&self->outer, text.text, text.length);
    st_must(st_buffer_room(&self->outer, 0) && !self->outer.failed);
    text = st_buffer_slice(&self->outer);
    st_buffer_clear(&self->text);
    if (!(is_json ? read_object(self, text) : unwrap_logfmt(self, text))) {
        st_buffer_clear(&self->text);
        st_put_bytes(&self->text, text.text, text.length);
    }
}

bool st_unwrap(struct st_unwrapper *unwrapper, struct st_slice line, struct st_unwrapped *out)
{
    static bool (*const wrappers[])(struct st_unwrapper *, struct st_slice) = {
        unwrap_json, unwrap_logfmt, unwrap_quoted_row, unwrap_syslog, unwrap_markdown,
    };
    st_buffer_clear(&unwrapper->text);
    st_buffer_clear(&unwrapper->writer);
    bool found = unwrapper->csv_separator && unwrap_table_row(unwrapper, line);
    out->is_record = true;
    found = found || (unwrapper->has_members && is_brace(st_slice_trim(line)));

    bool may_be_wrapped = false;
    for (size_t i = 0; i < line.length; i++) {
        static const bool marks[UINT8_MAX + 1] = {
            ['"'] = true, ['='] = true, ['`'] = true, ['<'] = true, ['&'] = true};
        may_be_wrapped |= marks[(uint8_t)line.text[i]];
    }
    may_be_wrapped =
        (may_be_wrapped || st_find(line, SYSLOG_LINE_FEED)) && line.length <= ST_LONGEST_WRAPPED;
    for (size_t i = 0; !found && may_be_wrapped && i < ST_COUNT(wrappers); i++) {
        st_buffer_clear(&unwrapper->text);
        st_buffer_clear(&unwrapper->writer);
        found = wrappers[i](unwrapper, st_slice_trim(line));
        out->is_record = wrappers[i] != unwrap_syslog && wrappers[i] != unwrap_markdown;
    }
    if (found && out->is_record) {
        unwrap_inner(unwrapper);
    }
    if (found) {
        st_must(st_buffer_room(&unwrapper->text, 0) && !unwrapper->text.failed &&
                !unwrapper->writer.failed && !unwrapper->field.failed);
        out->text = st_buffer_slice(&unwrapper->text);
        out->text.length -= st_slice_ends(out->text, "\n");
        out->writer = st_buffer_slice(&unwrapper->writer);
    }
    return found;
}
