#include "tools/trace/lib/calls/frames.h"

void st_calls_flush(struct st_calls *calls)
{
    const struct st_call_listener *listener = &calls->options.listener;
    if (calls->event_count > 0 && !calls->has_failed) {
        listener->on_events(listener->context, calls, calls->events, calls->event_count);
    }
    calls->event_count = 0;
}

void st_make_frame_room(struct st_calls *calls, const struct st_hart_state *hart,
                        struct st_context *context)
{
    if (context->frames.count >= ST_MAX_CALL_DEPTH) {
        calls->has_overflowed = true;
    } else if (st_vec_reserve(&context->frames, 1)) {
        return;
    } else {
        calls->has_failed = true;
    }
    st_close_frame(calls, hart, context, ST_CALL_IS_SILENT);
}
