/* The call tracker's stack, written out. */
#include "symbolize/result.h"
#include "tools/trace/lib/calls/tracker.h"
#include "tools/trace/lib/listing.h"

static void put_text_frame(struct st_buffer *out, size_t number, const struct st_call_frame *frame,
                           const struct symtrail_result *result)
{
    for (const struct symtrail_frame *level = &result->frame; level; level = level->caller) {
        const struct st_text *name =
            !level->caller && result->symbol ? st_result_symbol(result) : st_frame_function(level);
        st_put_format(out, "  #%-2zu ", number);
        st_put_hex(out, frame->pc, 8);
        if (name) {
            st_put(out, "  ");
            st_put_text(out, name);
        } else if (result->reason == SYMTRAIL_MODULE_MISMATCHED) {
            st_put(out, "  ");
            st_put_mismatch(out, result->module);
        }
        if (level->file && level->line) {
            st_put(out, " at ");
            st_put_text(out, st_frame_file(level));
            st_put_format(out, ":%u", level->line);
        }
        st_put(out, level->caller ? " (inlined)" : "");
        st_put(out, !level->caller && frame->is_tail ? " (by a tail call)" : "");
        st_put(out, !level->caller && frame->is_trap ? " (by a trap)" : "");
        st_put_char(out, '\n');
    }
}

static bool is_same(const struct st_call_frame *a, const struct st_call_frame *b)
{
    return a->pc == b->pc && a->is_tail == b->is_tail && a->is_trap == b->is_trap;
}

void st_put_stack(struct st_buffer *out, const struct st_trace_program *program,
                  const struct st_calls *calls, uint32_t hart, uint64_t pc)
{
    ST_AUTO_FREE st_call_frames frames = {0};
    out->failed |= !st_calls_stack(calls, hart, pc, &frames);
    st_put(out, "call stack");
    st_put_format(out, hart ? " of hart %u:\n" : ":\n", hart);
    for (size_t i = 0; i < frames.count;) {
        const struct st_call_frame *frame = &frames.items[i];
        struct symtrail_result result = st_trace_lookup(program, frame->owner, frame->pc);
        put_text_frame(out, i++, frame, &result);

        size_t end = i;
        while (end < frames.count && is_same(frame, &frames.items[end])) {
            end++;
        }
        if (end - i > 2) {
            st_put_format(out, "      the same, %zu more times\n", end - i);
            i = end;
        }
    }
}

void st_json_stack(struct st_json *json, const struct st_trace_program *program,
                   const struct st_calls *calls, uint32_t hart, uint64_t pc)
{
    ST_AUTO_FREE st_call_frames frames = {0};
    json->out->failed |= !st_calls_stack(calls, hart, pc, &frames);
    st_json_array(json, "stack");
    ST_VEC_EACH (frame, &frames) {
        struct symtrail_result result = st_trace_lookup(program, frame->owner, frame->pc);
        st_json_object(json, NULL);
        st_json_address(json, "pc", frame->pc);
        st_json_source(json, &result);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}
