/* Private to stacks.c: from the threads of a target to those of its crash. */
#pragma once

#include "frames/frames.h"
#include "tools/crash/locks.h"

struct st_thread_reader {
    struct st_crash *crash; /* it has its target */
    st_futex_waits waits;

    /* The rest is private. */
    struct st_frame_reader *frames;
    struct st_call_stack stack;
    ST_VEC(struct st_crash_variable) variables;
    st_u32s chain_lengths; /* per frame, by its DIEs */
};

void st_thread_reader_init(struct st_thread_reader *reader, struct st_crash *crash);
void st_thread_reader_free(struct st_thread_reader *reader);

/* Takes all threads and findings out of the crash, and keeps what it has read of the debug data. */
void st_thread_reader_restart(struct st_thread_reader *reader);

/* A st_stack_visitor, with the reader as its context. The frames have no names yet. */
bool st_add_thread(void *context, const struct st_thread_stack *stack);

/* Names all frames as one batch, and lists the files that could not be used. */
void st_name_threads(struct st_thread_reader *reader);
