/* Finding a raw frame's ELF address in one module. */
#pragma once

#include "module/enclosing_symbol.h"
#include "tools/crash/resolve/load_bias.h"

enum st_raw_frame_outcome st_locate_raw_frame_anew(struct st_parsed_crash *parsed, size_t index,
                                                   struct st_module *module);

/* Sets the elf_addr of raw frame `index`, and remembers it for this module. */
ST_INLINE enum st_raw_frame_outcome st_locate_raw_frame(struct st_parsed_crash *parsed,
                                                        size_t index, struct st_module *module)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    return raw->module == module ? raw->outcome : st_locate_raw_frame_anew(parsed, index, module);
}

/* Whether the log has the frame as a return address. A kernel patches its calls at boot. */
ST_INLINE bool st_raw_frame_follows_call(const struct st_raw_frame *raw)
{
    return (raw->is_return || raw->is_moved) && raw->kind != ST_RAW_KERNEL_SYMBOL;
}

/* A located frame's address as it was on the stack, before it was moved for the log. */
uint64_t st_raw_frame_unmoved(const struct st_raw_frame *raw);

/* Whether a function with the frame's logged name holds its elf_addr. */
enum st_raw_frame_outcome st_match_logged_name(const struct st_raw_frame *raw);
