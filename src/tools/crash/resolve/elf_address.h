/* Following a frame's clue to its address in one module. */
#pragma once

#include "module/module.h"
#include "tools/crash/resolve/load_bias.h"

ST_INLINE struct st_crash_file *st_file_of(const struct st_parsed_crash *parsed,
                                           const struct st_raw_frame *raw)
{
    return raw->file ? &parsed->files.items[raw->file - 1] : NULL;
}

ST_INLINE bool st_is_from_android(const struct st_parsed_crash *parsed)
{
    return strcmp(parsed->crash.format, "android-tombstone") == 0;
}

enum st_raw_frame_outcome st_locate_raw_frame_anew(struct st_parsed_crash *parsed, size_t index,
                                                   struct st_module *module);

/* Sets the elf_addr of clue `index`, and remembers it for this module. */
ST_INLINE enum st_raw_frame_outcome st_locate_raw_frame(struct st_parsed_crash *parsed,
                                                        size_t index, struct st_module *module)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    return raw->module == module ? raw->outcome : st_locate_raw_frame_anew(parsed, index, module);
}

/* Whether the writer took the frame for a return address. A kernel patches its calls at boot. */
ST_INLINE bool st_raw_frame_follows_call(const struct st_raw_frame *raw)
{
    return (raw->is_return || raw->is_moved) && raw->kind != ST_RAW_KERNEL_SYMBOL;
}

/* A placed clue's address as it was on the stack, before the writer moved it. */
uint64_t st_raw_frame_unmoved(const struct st_raw_frame *raw);

/* The code symbol that names an address. */
struct st_function_symbol {
    uint64_t start;
    uint64_t size; /* 0 if it has none */
    struct st_slice name;
};

bool st_find_function_symbol(struct st_module *module, uint64_t elf_addr,
                             struct st_function_symbol *enclosing);

/* Holds the functions of the clue's name against its elf_addr: PLACED, MISFIT or UNNAMED. */
enum st_raw_frame_outcome st_match_logged_name(const struct st_raw_frame *raw);
