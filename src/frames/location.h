/* Private to frames/: finding a variable in a frame (DWARF 5, 2.6). */
#pragma once

#include "frames/reader.h"

enum st_whereabouts {
    ST_IS_LOCATED,
    ST_IS_OPTIMIZED_OUT,
    ST_IS_NOT_SAVED, /* it is in a register or in memory that we do not have */
};

/*
 * Sets *addr to the address of a variable of frame `index`. One that is not in memory in one piece
 * is put together in the scratch of the reader's values, which may leave gaps.
 */
enum st_whereabouts st_locate_variable(struct st_frame_reader *reader,
                                       const struct st_call_stack *stack, size_t index,
                                       const struct st_scoped_variable *variable, uint64_t *addr);

/* The same for the value that an argument had when its function was called. */
bool st_locate_at_entry(struct st_frame_reader *reader, const struct st_call_stack *stack,
                        size_t index, const struct st_scoped_variable *variable, uint64_t *addr);

/* The value of an expression of a call site in that frame. */
bool st_evaluate_in_frame(struct st_frame_reader *reader, const struct st_call_stack *stack,
                          size_t index, struct st_cursor code, uint64_t *value);
