/* Opening and closing frames, with the events that tell of it. */
#pragma once

#include "tools/trace/lib/calls/state.h"

void st_calls_flush(struct st_calls *calls);

ST_INLINE struct st_open_call *st_top(const struct st_context *context)
{
    return st_vec_last(&context->frames);
}

/* Emits an event for the stack's innermost frame. */
ST_INLINE void st_emit_event(struct st_calls *calls, const struct st_hart_state *hart,
                             const struct st_context *context, enum st_call_kind kind,
                             unsigned flags)
{
    if (!calls->options.listener.on_events) {
        return;
    }
    calls->events[calls->event_count++] = (struct st_call_event){
        .index = hart->index,
        .ran = context->ran,
        .cycles = context->cycles,
        .from = hart->from,
        .to = calls->to,
        .function = st_top(context)->function,
        .depth = (uint32_t)context->frames.count - 1,
        .context = context->number,
        .cause = kind == ST_CALL_TRAP ? (uint32_t)hart->trap.cause : 0,
        .slot = context->slot,
        .hart = hart->number,
        .kind = (uint8_t)kind,
        .flags = (uint8_t)flags,
    };
    if (ST_UNLIKELY(calls->event_count == ST_HELD_EVENTS)) {
        st_calls_flush(calls);
    }
}

/* The frame stays readable until the next is opened. */
ST_INLINE const struct st_open_call *st_close_frame(struct st_calls *calls,
                                                    const struct st_hart_state *hart,
                                                    struct st_context *context, unsigned flags)
{
    const struct st_open_call *frame = st_top(context);
    st_emit_event(calls, hart, context, ST_CALL_RETURN, flags);
    context->trap_count -= frame->is_trap;
    context->frames.count--;
    return frame;
}

/* Grows the stack, or else closes its innermost frame. A stack has room for one from its start. */
void st_make_frame_room(struct st_calls *calls, const struct st_hart_state *hart,
                        struct st_context *context) ST_COLD;

ST_INLINE void st_open_frame(struct st_calls *calls, const struct st_hart_state *hart,
                             struct st_context *context, struct st_open_call frame,
                             enum st_call_kind kind, unsigned flags)
{
    if (ST_UNLIKELY(context->frames.count >= st_min(context->frames.capacity, ST_MAX_CALL_DEPTH))) {
        st_make_frame_room(calls, hart, context);
    }
    context->frames.items[context->frames.count++] = frame;
    context->trap_count += frame.is_trap;
    st_emit_event(calls, hart, context, kind, flags);
}

ST_INLINE uint32_t st_function_of(struct st_calls *calls, struct st_call_place *place)
{
    return ST_LIKELY(place->function != ST_CALLS_NONE) ? place->function
                                                       : st_calls_name_place(calls, place);
}

/* A frame that starts at `to`. */
ST_INLINE struct st_open_call st_frame_at(struct st_calls *calls, const struct st_hart_state *hart,
                                          struct st_call_place *to, uint64_t return_addr,
                                          uint32_t exit)
{
    return (struct st_open_call){
        .return_addr = return_addr,
        .sp = hart->sp,
        .symbol = to->symbol,
        .function = st_function_of(calls, to),
        .exit = exit,
    };
}

/* The innermost frame goes on at `to`. If that is in another function, it is a tail call. */
ST_INLINE void st_continue_at(struct st_calls *calls, struct st_hart_state *hart,
                              struct st_call_place *to, unsigned flags)
{
    struct st_open_call *frame = st_top(hart->context);
    if (to->symbol != frame->symbol && !to->is_borrowed) {
        frame->symbol = to->symbol;
        frame->function = st_function_of(calls, to);
        frame->is_tail = true;
        st_emit_event(calls, hart, hart->context, ST_CALL_TAIL, flags);
    }
}

ST_INLINE void st_call(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                       struct st_call_place *to)
{
    struct st_context *context = hart->context;
    struct st_block_exit *exit = &calls->exits.items[number];
    if (ST_LIKELY(st_exit_calls(exit, to))) {
        uint64_t caller = st_calling_frame(context, context->frames.count - 1);
        calls->places.items[exit->next].called_from = caller;
        if (ST_UNLIKELY(calls->context_count > 1)) {
            calls->has_failed |= !st_map_put(&context->callers, exit->next, caller);
        }
        st_open_frame(calls, hart, context, st_frame_at(calls, hart, to, exit->next_pc, number),
                      ST_CALL, 0);
    }
}

/* Closes frames that never returned, until `count` are left. */
ST_INLINE void st_unwind(struct st_calls *calls, const struct st_hart_state *hart,
                         struct st_context *context, size_t count, unsigned flags)
{
    while (context->frames.count > count) {
        st_close_frame(calls, hart, context, flags);
    }
}
