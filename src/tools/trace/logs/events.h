/*
 * Private to trace/logs: what the lines of a log have said, in order.
 *
 * A later line can take an instruction back, or add to it. So the newest events are held back
 * before they are joined into blocks.
 */
#pragma once

#include "base/must.h"
#include "tools/trace/lib/batch.h"

enum st_log_kind {
    ST_LOG_RAN,       /* value is the pc, and number the bits */
    ST_LOG_CANCELLED, /* the same, but it did not run after all */
    ST_LOG_WRITE,     /* number is the register */
    ST_LOG_LOAD,      /* value is the address, and number the size or 0; one detail follows */
    ST_LOG_STORE,
    ST_LOG_TRAP, /* value is the epc; the cause and tval follow as details */
    ST_LOG_DETAIL,
    ST_LOG_CYCLE, /* these two are the value */
    ST_LOG_TIME,
};

enum {
    ST_LOG_CONTINUES = 1 << 0, /* of an instruction: one line told of it and the one before */
    ST_LOG_IS_OPEN = 1 << 1,   /* of an instruction: a later line tells what it did */
    ST_LOG_IS_DEVICE = 1 << 2,
    ST_LOG_IS_INTERRUPT = 1 << 3,
    ST_LOG_IS_KNOWN = 1 << 4,       /* of a detail */
    ST_LOG_MAY_END_SOONER = 1 << 5, /* of an instruction: its line may stand for fewer */
    ST_LOG_COMPLETES = 1 << 6,      /* of a line's first event: see st_log_completes */
    ST_LOG_MAY_BE_EXCEPTION = 1 << 7,
};

struct st_log_event {
    uint64_t value;
    uint32_t number;
    uint16_t hart;
    uint8_t kind;
    uint8_t flags;
};

struct st_log_events {
    ST_VEC(struct st_log_event) list;
    size_t at;        /* the first that is not yet in a block */
    uint64_t pc_mask; /* for ST_LOG_COMPLETES: one of the two lines may sign-extend a pc */

    /* Private. These count the dropped events too, and are brought up to date on demand. */
    uint64_t dropped;
    uint64_t indexed;
    uint64_t after_newest[ST_MAX_HARTS];
};

ST_INLINE void st_log_add(struct st_log_events *events, struct st_log_event event)
{
    st_vec_add(&events->list, event);
}

ST_INLINE bool st_log_is_instruction(const struct st_log_event *event)
{
    return event->kind <= ST_LOG_CANCELLED;
}

/* Whether an event takes the place of the open one before it. */
ST_INLINE bool st_log_completes(const struct st_log_events *events,
                                const struct st_log_event *event, const struct st_log_event *before)
{
    return (event->flags & ST_LOG_COMPLETES) && before->kind == ST_LOG_RAN &&
           (before->flags & ST_LOG_IS_OPEN) && before->hart == event->hart &&
           ((before->value ^ event->value) & events->pc_mask) == 0 &&
           before->number == event->number;
}

/* The hart's newest instruction, cancelled or not, if it is still held; or NULL. */
struct st_log_event *st_log_newest(struct st_log_events *events, uint32_t hart);

/* Moves the last event to before the `count` that it follows. */
void st_log_move_back(struct st_log_events *events, size_t count);

/* Forgets the events before `at`. */
void st_log_drop_taken(struct st_log_events *events);
