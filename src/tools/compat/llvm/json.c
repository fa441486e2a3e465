/* llvm-symbolizer's JSON style, byte for byte: keys are sorted, and what is unknown is "" or 0. */
#include <inttypes.h>

#include "io/escape.h"
#include "tools/compat/llvm/answer.h"

struct json {
    struct st_buffer *out;
    const struct st_llvm_style *style;
    size_t depth;
    bool is_empty; /* the array or object that is open */
};

ST_INLINE void break_line(const struct json *json)
{
    if (ST_UNLIKELY(json->style->pretty)) {
        st_put_char(json->out, '\n');
        st_put_repeated(json->out, ' ', 2 * json->depth);
    }
}

ST_INLINE void next_element(struct json *json)
{
    if (!json->is_empty) {
        st_put_char(json->out, ',');
    }
    json->is_empty = false;
    break_line(json);
}

ST_INLINE void put_quoted_key(struct json *json, const char *key)
{
    next_element(json);
    st_put(json->out, key);
    if (ST_UNLIKELY(json->style->pretty)) {
        st_put_char(json->out, ' ');
    }
}

/* Begins a member, and gives the buffer for its value. */
#define KEY(json, name) (put_quoted_key(json, "\"" name "\":"), (json)->out)

ST_INLINE void open_with(struct json *json, struct st_buffer *out, char bracket)
{
    st_put_char(out, bracket);
    json->depth++;
    json->is_empty = true;
}

ST_INLINE void close_with(struct json *json, char bracket)
{
    json->depth--;
    if (!json->is_empty) {
        break_line(json);
    }
    json->is_empty = false;
    st_put_char(json->out, bracket);
}

static void put_string(struct st_buffer *out, struct st_slice string)
{
    st_put_char(out, '"');
    st_put_json_content(out, string);
    st_put_char(out, '"');
}

/* A string that is a text of base/text.h, a part of one, or missing. */
static void put_part(struct st_buffer *out, const char *text, struct st_slice part)
{
    if (ST_LIKELY(text && st_untyped_header(text).is_plain)) {
        st_put_char(out, '"');
        st_put_plain_bytes(out, part.text, part.length);
        st_put_char(out, '"');
    } else {
        put_string(out, part);
    }
}

static void put_text(struct st_buffer *out, const char *text)
{
    put_part(out, text, st_untyped_slice(text));
}

static void put_hex(struct st_buffer *out, bool is_known, uint64_t number)
{
    st_put_char(out, '"');
    if (is_known) {
        st_put_address(out, number);
    }
    st_put_char(out, '"');
}

/* Line ends and tabs get their short escapes. */
static void put_source(struct json *json, const struct symtrail_frame *place)
{
    struct st_buffer lines = {0};
    st_put_llvm_context(&lines, json->style, place);
    json->out->failed |= lines.failed;
    if (lines.bytes.count > 0) {
        st_put_char(KEY(json, "Source"), '"');
        const char *start = lines.bytes.items;
        ST_VEC_EACH (at, &lines.bytes) {
            if (*at == '\n' || *at == '\t') {
                st_put_json_content(json->out, (struct st_slice){start, (size_t)(at - start)});
                st_put(json->out, *at == '\n' ? "\\n" : "\\t");
                start = at + 1;
            }
        }
        st_put_char(json->out, '"');
    }
    st_buffer_free(&lines);
}

static void put_frames(struct json *json, const struct st_llvm_answer *answer)
{
    struct st_llvm_frames frames;
    struct st_llvm_frame frame;
    st_llvm_frames_begin(&frames, json->style, answer);
    while (st_llvm_frames_next(&frames, &frame)) {
        next_element(json);
        open_with(json, json->out, '{');
        if (ST_UNLIKELY(frame.is_approximate)) {
            st_put(KEY(json, "Approximate"), "true");
        }
        st_put_decimal(KEY(json, "Column"), frame.column);
        st_put_decimal(KEY(json, "Discriminator"), frame.place->discriminator);
        put_part(KEY(json, "FileName"), frame.place->file, frame.file);
        put_text(KEY(json, "FunctionName"), frame.function);
        st_put_decimal(KEY(json, "Line"), frame.place->line);
        if (ST_UNLIKELY(json->style->context_lines)) {
            put_source(json, frame.place);
        }
        put_hex(KEY(json, "StartAddress"), frame.has_start_address, frame.start_address);
        put_part(KEY(json, "StartFileName"), frame.start_path, frame.start_file);
        st_put_decimal(KEY(json, "StartLine"), frame.start_line);
        close_with(json, '}');
    }
}

static void put_data(struct json *json, const struct st_llvm_answer *answer)
{
    struct st_datum datum = st_llvm_datum(json->out, answer);
    open_with(json, KEY(json, "Data"), '{');
    put_text(KEY(json, "Name"), datum.name);
    put_hex(KEY(json, "Size"), true, datum.size);
    put_hex(KEY(json, "Start"), true, datum.start);
    close_with(json, '}');
}

static void put_local(const struct st_local *local, void *context)
{
    struct json *json = context;
    next_element(json);
    open_with(json, json->out, '{');
    put_text(KEY(json, "DeclFile"), local->declared.file);
    st_put_decimal(KEY(json, "DeclLine"), local->declared.line);
    if (local->has_frame_offset) {
        st_put_format(KEY(json, "FrameOffset"), "%" PRId64, local->frame_offset);
    }
    put_string(KEY(json, "FunctionName"), local->function);
    put_string(KEY(json, "Name"), local->name);
    put_hex(KEY(json, "Size"), local->has_size, local->size);
    put_hex(KEY(json, "TagOffset"), local->has_tag_offset, local->tag_offset);
    close_with(json, '}');
}

/* The members that sort before ModuleName. False if the answer's next part has more of them. */
static bool put_findings(struct json *json, const struct st_llvm_answer *answer)
{
    if (answer->has_address) {
        put_hex(KEY(json, "Address"), true, answer->address);
    }
    if (answer->error) {
        open_with(json, KEY(json, "Error"), '{');
        put_string(KEY(json, "Message"), st_slice_of(answer->error));
        close_with(json, '}');
    } else if (answer->command == ST_LLVM_DATA) {
        put_data(json, answer);
    } else if (answer->command == ST_LLVM_FRAME) {
        open_with(json, KEY(json, "Frame"), '[');
        st_llvm_visit_locals(json->out, answer, put_local, json);
        close_with(json, ']');
    } else if (answer->symbol.length > 0) {
        if (answer->is_first_part) {
            open_with(json, KEY(json, "Loc"), '[');
        }
        if (answer->variables) {
            put_frames(json, answer);
        }
        if (answer->is_last_part) {
            close_with(json, ']');
        }
    }
    return answer->is_last_part;
}

void st_put_llvm_json(struct st_buffer *out, const struct st_llvm_style *style,
                      const struct st_llvm_answer *answer)
{
    struct json json = {.out = out, .style = style, .depth = style->is_list && !answer->opens_list};
    if (answer->opens_list) {
        open_with(&json, out, '[');
    }
    if (!answer->is_first_part) {
        json.depth += 2;
    } else {
        if (style->is_list) {
            next_element(&json);
        }
        open_with(&json, out, '{');
    }
    if (!put_findings(&json, answer)) {
        return;
    }

    put_text(KEY(&json, "ModuleName"), answer->module);
    if (answer->symbol.length > 0) {
        put_string(KEY(&json, "SymName"), answer->symbol);
    } else if (answer->command == ST_LLVM_CODE && !answer->error) {
        open_with(&json, KEY(&json, "Symbol"), '[');
        put_frames(&json, answer);
        close_with(&json, ']');
    }
    close_with(&json, '}');
    if (answer->closes_list) {
        close_with(&json, ']');
    }
    if (json.depth == 0) {
        st_put_char(out, '\n');
    }
}
