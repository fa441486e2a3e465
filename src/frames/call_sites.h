/* Private to frames/: the calls that a function makes, and where they lead. */
#pragma once

#include "frames/reader.h"

/* Fills in the function's `sites`. */
void st_read_call_sites(struct st_frame_reader *reader, struct st_dwarf_function *function);

/* The call that a frame is making, or NULL. */
struct st_call_site *st_call_site_of(struct st_frame_reader *reader,
                                     const struct st_call_stack *stack, size_t index);

/* Where a call through a pointer went, as far as the frame that makes it still tells; or 0. */
uint64_t st_indirect_target(struct st_frame_reader *reader, const struct st_call_stack *stack,
                            size_t index, const struct st_call_site *site);

/* Whether a direct call goes to the function that a scope is in. */
bool st_calls_directly(const struct st_call_site *site, const struct st_code_scope *callee);

/* The function that a direct call goes to, or NULL if the debug data does not describe it. */
struct st_dwarf_function *st_direct_target(struct st_frame_reader *reader,
                                           struct st_call_site *site);

/* Whether a function may come back to itself by tail calls, which would leave no trace. */
bool st_may_reenter(struct st_frame_reader *reader, struct st_dwarf_function *function);

/* An attribute by its name in DWARF 5, or by that of the GNU extension before it. */
ST_INLINE struct st_value st_call_attribute(const struct st_die *die, uint64_t name, uint64_t gnu)
{
    struct st_value value = st_die_value(die, name);
    return value.form ? value : st_die_value(die, gnu);
}
