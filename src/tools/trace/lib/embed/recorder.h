/* Making a trace file of what a simulator tells, one instruction at a time. */
#pragma once

#include <symtrail/trace.h>

#include "tools/trace/lib/embed/slots.h"
#include "tools/trace/lib/file/writer.h"

/* Set the first two members and zero the rest. */
struct st_trace_recorder {
    struct st_trace_writer *writer;
    unsigned xlen;
    bool has_failed; /* memory ran out */

    /* Those of the instructions that are still in their slots. A position is a slot's number. */
    ST_VEC(struct st_access) accesses;
    ST_VEC(struct st_write) writes;

    struct st_code code;
    uint32_t recent[4096]; /* by the hash of a pc: the block that last began there */
};

/*
 * Writes the first slots and their details, and then the trap, if it is not NULL. The details of
 * later slots stay, and move down as those slots must. False once anything has failed.
 */
bool st_recorder_add(struct st_trace_recorder *recorder, const struct st_slots *slots,
                     const struct st_trap *trap);

/* Ends the file, and frees all that the recorder holds. */
bool st_recorder_close(struct st_trace_recorder *recorder, struct st_error *err);
