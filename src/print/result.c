#include "print/result.h"

#include "io/escape.h"
#include "module/reason.h"

ST_INLINE void put_offset(struct st_buffer *out, uint64_t offset)
{
    st_put(out, "+0x");
    st_put_hex(out, offset, 1);
}

/* The outermost frame shows the offset, and the symbol too where that has another name. */
static void put_symbol(struct st_buffer *out, const char *function,
                       const struct symtrail_result *result)
{
    if (function == result->symbol ||
        st_slice_equal(st_text_slice(function), st_text_slice(result->symbol))) {
        put_offset(out, result->offset);
        return;
    }
    st_put(out, " [");
    st_put_text(out, result->symbol);
    put_offset(out, result->offset);
    st_put_char(out, ']');
}

ST_INLINE void put_location(struct st_buffer *out, const struct symtrail_frame *frame)
{
    st_put(out, " at ");
    st_put_text(out, frame->file);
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
            st_put_text(out, frame->function);
        } else {
            st_put(out, "??");
        }
        if (!frame->caller && result->symbol) {
            put_symbol(out, frame->function, result);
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
        st_put_text(out, result->module);
    }
    if (result->reason != SYMTRAIL_COMPLETE) {
        st_put(out, " (");
        st_put(out, symtrail_reason_text(result->reason));
        st_put_char(out, ')');
    }
    st_put_char(out, '\n');
}

static void put_frames_json(struct st_buffer *out, const struct symtrail_frame *frame)
{
    for (; frame; frame = frame->caller) {
        st_put(out, "{\"function\":");
        st_put_json_text(out, frame->function);
        st_put(out, ",\"file\":");
        st_put_json_text(out, frame->file);
        st_put(out, ",\"line\":");
        st_put_decimal(out, frame->line);
        st_put(out, ",\"column\":");
        st_put_decimal(out, frame->column);
        st_put_bytes(out, "},", frame->caller ? 2 : 1);
    }
}

void st_put_result_json(struct st_buffer *out, uint64_t address,
                        const struct symtrail_result *result)
{
    st_put(out, "{\"address\":\"");
    st_put_address(out, address);
    st_put(out, "\",\"module\":");
    st_put_json_text(out, result->module);
    st_put(out, ",\"build_id\":");
    st_put_json_text(out, result->build_id);
    st_put(out, ",\"symbol\":");
    st_put_json_text(out, result->symbol);
    if (result->symbol) {
        st_put(out, ",\"offset\":");
        st_put_decimal(out, result->offset);
    } else {
        st_put(out, ",\"offset\":null");
    }

    st_put(out, ",\"frames\":[");
    put_frames_json(out, st_result_has_frames(result) ? &result->frame : NULL);
    st_put_char(out, ']');
    if (result->reason != SYMTRAIL_COMPLETE) {
        st_put(out, ",\"reason\":\"");
        st_put(out, st_reason_key(result->reason));
        st_put_char(out, '"');
    }
    st_put_char(out, '}');
}
