/* llvm-symbolizer's JSON style, byte for byte: keys are sorted, and what is unknown is "" or 0. */
#include "io/json.h"
#include "tools/compat/llvm/answer.h"

/* `part` lies in `text`, if that is not NULL. */
ST_INLINE void put_part(struct st_json *json, const char *key, const struct st_text *text,
                        struct st_slice part)
{
    st_json_text_part(json, key, text, part.text ? part : st_slice_of(""));
}

ST_INLINE void put_text(struct st_json *json, const char *key, const struct st_text *text)
{
    put_part(json, key, text, st_text_slice(text));
}

ST_INLINE void put_hex(struct st_json *json, const char *key, bool is_known, uint64_t number)
{
    if (is_known) {
        st_json_address(json, key, number);
    } else {
        st_json_string(json, key, "");
    }
}

/* Line ends and tabs get their short escapes. */
static void put_source(struct st_json *json, const struct st_llvm_style *style,
                       const struct symtrail_frame *place)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer lines = {0};
    st_put_llvm_context(&lines, style, place);
    json->out->failed |= lines.failed;
    if (lines.bytes.count > 0) {
        st_put_char(st_json_value(json, "Source"), '"');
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
}

static void put_frames(struct st_json *json, const struct st_llvm_style *style,
                       const struct st_llvm_answer *answer)
{
    struct st_llvm_frames frames;
    struct st_llvm_frame frame;
    st_llvm_frames_begin(&frames, style, answer);
    while (st_llvm_frames_next(&frames, &frame)) {
        st_json_object(json, NULL);
        if (ST_UNLIKELY(frame.is_approximate)) {
            st_json_bool(json, "Approximate", true);
        }
        st_json_number(json, "Column", frame.column);
        st_json_number(json, "Discriminator", frame.place->discriminator);
        put_part(json, "FileName", st_frame_file(frame.place), frame.file);
        put_text(json, "FunctionName", frame.function);
        st_json_number(json, "Line", frame.place->line);
        if (ST_UNLIKELY(style->context_lines)) {
            put_source(json, style, frame.place);
        }
        put_hex(json, "StartAddress", frame.has_start_address, frame.start_address);
        put_part(json, "StartFileName", frame.start_path, frame.start_file);
        st_json_number(json, "StartLine", frame.start_line);
        st_json_end_object(json);
    }
}

static void put_data(struct st_json *json, const struct st_llvm_answer *answer)
{
    struct st_datum datum = st_llvm_datum(answer);
    st_json_object(json, "Data");
    put_text(json, "Name", datum.symbol);
    put_hex(json, "Size", true, datum.size);
    put_hex(json, "Start", true, datum.start);
    st_json_end_object(json);
}

static void put_local(const struct st_local *local, void *context)
{
    struct st_json *json = context;
    st_json_object(json, NULL);
    put_text(json, "DeclFile", local->declared.path);
    st_json_number(json, "DeclLine", local->declared.line);
    if (local->has_frame_offset) {
        st_json_signed(json, "FrameOffset", local->frame_offset);
    }
    put_part(json, "FunctionName", NULL, local->function);
    put_part(json, "Name", NULL, local->name);
    put_hex(json, "Size", local->has_size, local->size);
    put_hex(json, "TagOffset", local->has_tag_offset, local->tag_offset);
    st_json_end_object(json);
}

/* The members that sort before ModuleName. False if the answer's next part has more of them. */
static bool put_findings(struct st_json *json, const struct st_llvm_style *style,
                         const struct st_llvm_answer *answer)
{
    if (answer->has_address) {
        put_hex(json, "Address", true, answer->address);
    }
    if (answer->error) {
        st_json_object(json, "Error");
        st_json_string(json, "Message", answer->error);
        st_json_end_object(json);
    } else if (answer->command == ST_LLVM_DATA) {
        put_data(json, answer);
    } else if (answer->command == ST_LLVM_FRAME) {
        st_json_array(json, "Frame");
        st_llvm_visit_locals(answer, put_local, json);
        st_json_end_array(json);
    } else if (answer->symbol.length > 0) {
        if (answer->is_first_part) {
            st_json_array(json, "Loc");
        }
        if (answer->variables) {
            put_frames(json, style, answer);
        }
        if (answer->is_last_part) {
            st_json_end_array(json);
        }
    }
    return answer->is_last_part;
}

void st_put_llvm_json(struct st_buffer *out, const struct st_llvm_style *style,
                      const struct st_llvm_answer *answer)
{
    /* The parts are written side by side, so each picks up where the one before leaves off. */
    struct st_json json = {
        .out = out,
        .depth =
            (unsigned)(style->is_list && !answer->opens_list) + (answer->is_first_part ? 0 : 2),
        .is_indented = style->pretty,
    };
    json.needs_comma = json.depth > 0;
    if (answer->opens_list) {
        st_json_array(&json, NULL);
    }
    if (answer->is_first_part) {
        st_json_object(&json, NULL);
    }
    if (!put_findings(&json, style, answer)) {
        return;
    }

    st_json_text(&json, "ModuleName", answer->module);
    if (answer->symbol.length > 0) {
        put_part(&json, "SymName", NULL, answer->symbol);
    } else if (answer->command == ST_LLVM_CODE && !answer->error) {
        st_json_array(&json, "Symbol");
        put_frames(&json, style, answer);
        st_json_end_array(&json);
    }
    st_json_end_object(&json);
    if (answer->closes_list) {
        st_json_end_array(&json);
    }
    if (json.depth == 0) {
        st_json_end_line(&json);
    }
}
