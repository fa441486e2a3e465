#include "print/result.h"

#include "module/reason.h"

ST_INLINE void put_offset(struct st_buffer *out, uint64_t offset)
{
    st_put(out, "+0x");
    st_put_hex(out, offset, 1);
}

/* The outermost frame shows the offset, and the symbol too where that has another name. */
static void put_symbol(struct st_buffer *out, const struct st_text *function,
                       const struct symtrail_result *result)
{
    if (function == st_result_symbol(result) ||
        st_slice_equal(st_text_slice(function), st_text_slice(st_result_symbol(result)))) {
        put_offset(out, result->offset);
        return;
    }
    st_put(out, " [");
    st_put_text(out, st_result_symbol(result));
    put_offset(out, result->offset);
    st_put_char(out, ']');
}

ST_INLINE void put_location(struct st_buffer *out, const struct symtrail_frame *frame)
{
    st_put(out, " at ");
    st_put_text(out, st_frame_file(frame));
    if (frame->line) {
        st_put_char(out, ':');
        st_put_decimal(out, frame->line);
    }
    if (frame->line && frame->column) {
        st_put_char(out, ':');
        st_put_decimal(out, frame->column);
    }
}

void st_put_result_text(struct st_buffer *out, uint64_t address,
                        const struct symtrail_result *result, bool with_module)
{
    st_put_address(out, address);
    st_put(out, ": ");
    for (const struct symtrail_frame *frame = &result->frame;; frame = frame->caller) {
        if (frame->function) {
            st_put_text(out, st_frame_function(frame));
        } else {
            st_put(out, "??");
        }
        if (!frame->caller && result->symbol) {
            put_symbol(out, st_frame_function(frame), result);
        }
        if (frame->file) {
            put_location(out, frame);
        }
        if (!frame->caller) {
            break;
        }
        st_put(out, "\n  inlined in ");
    }

    if (with_module && result->module) {
        st_put(out, " from ");
        st_put_text(out, st_result_module(result));
    }
    if (result->reason != SYMTRAIL_COMPLETE) {
        st_put(out, " (");
        st_put(out, symtrail_reason_text(result->reason));
        st_put_char(out, ')');
    }
    st_put_char(out, '\n');
}

ST_INLINE void put_result_keys(struct st_json *json, uint64_t address,
                               const struct symtrail_result *result)
{
    st_json_address(json, "address", address);
    st_json_text(json, "module", st_result_module(result));
    st_json_text(json, "build_id", st_result_build_id(result));
    st_json_text(json, "symbol", st_result_symbol(result));
    st_json_number_or_null(json, "offset", result->offset, result->symbol != NULL);

    st_json_array(json, "frames");
    const struct symtrail_frame *frame = st_result_has_frames(result) ? &result->frame : NULL;
    for (; frame; frame = frame->caller) {
        st_json_object(json, NULL);
        st_json_text(json, "function", st_frame_function(frame));
        st_json_text(json, "file", st_frame_file(frame));
        st_json_number(json, "line", frame->line);
        st_json_number(json, "column", frame->column);
        st_json_end_object(json);
    }
    st_json_end_array(json);
    if (result->reason != SYMTRAIL_COMPLETE) {
        st_json_string(json, "reason", st_reason_key(result->reason));
    }
}

void st_json_result_keys(struct st_json *json, uint64_t address,
                         const struct symtrail_result *result)
{
    put_result_keys(json, address, result);
}

void st_put_result_json(struct st_buffer *out, uint64_t address,
                        const struct symtrail_result *result)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    put_result_keys(&json, address, result);
    st_json_end_object(&json);
}
