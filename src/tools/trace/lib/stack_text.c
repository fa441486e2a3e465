#include "tools/trace/lib/stack_text.h"

#include "io/escape.h"

struct stack {
    const struct st_call_frame *frames;
    size_t count;
    struct st_trace_program *program;
};

static void put_text_frame(struct st_buffer *out, size_t number, const struct st_call_frame *frame,
                           const struct symtrail_result *result)
{
    for (const struct symtrail_frame *level = &result->frame; level; level = level->caller) {
        const char *name = !level->caller && result->symbol ? result->symbol : level->function;
        st_put_format(out, "  #%-2zu ", number);
        st_put_hex(out, frame->pc, 8);
        if (name) {
            st_put(out, "  ");
            st_put_untyped(out, name);
        } else if (result->reason == SYMTRAIL_MODULE_MISMATCHED) {
            st_put(out, "  ");
            st_put_mismatch(out, result->module);
        }
        if (level->file && level->line) {
            st_put(out, " at ");
            st_put_untyped(out, level->file);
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

static void put_text(struct st_buffer *out, const struct stack *stack, uint32_t hart)
{
    st_put(out, "call stack");
    st_put_format(out, hart ? " of hart %u:\n" : ":\n", hart);
    for (size_t i = 0; i < stack->count;) {
        const struct st_call_frame *frame = &stack->frames[i];
        struct symtrail_result result = st_trace_lookup(stack->program, frame->origin, frame->pc);
        put_text_frame(out, i++, frame, &result);

        size_t end = i;
        while (end < stack->count && is_same(frame, &stack->frames[end])) {
            end++;
        }
        if (end - i > 2) {
            st_put_format(out, "      the same, %zu more times\n", end - i);
            i = end;
        }
    }
}

static void put_json(struct st_buffer *out, const struct stack *stack)
{
    st_put(out, ",\"stack\":[");
    for (size_t i = 0; i < stack->count; i++) {
        struct symtrail_result result =
            st_trace_lookup(stack->program, stack->frames[i].origin, stack->frames[i].pc);
        st_put(out, i > 0 ? ",{\"pc\":\"" : "{\"pc\":\"");
        st_put_address(out, stack->frames[i].pc);
        st_put_char(out, '"');
        st_put_json_place(out, &result);
        st_put_char(out, '}');
    }
    st_put_char(out, ']');
}

void st_put_stack(struct st_buffer *out, struct st_trace_program *program,
                  const struct st_calls *calls, uint32_t hart, uint64_t pc,
                  enum st_listing_style style)
{
    ST_VEC(struct st_call_frame) frames = {0};
    size_t count = st_calls_stack(calls, hart, pc, NULL, 0);
    if (!st_vec_resize(&frames, count)) {
        out->failed = true;
        return;
    }
    st_calls_stack(calls, hart, pc, frames.items, count);

    struct stack stack = {frames.items, count, program};
    if (style == ST_LISTING_JSON) {
        put_json(out, &stack);
    } else {
        put_text(out, &stack, hart);
    }
    st_vec_free(&frames);
}
