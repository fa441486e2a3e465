/* Following a frame's clue to its address in one module. */
#pragma once

#include "module/module.h"
#include "tools/crash/load_bias.h"

ST_INLINE struct st_crash_file *st_image_of(const struct st_parsed_crash *evidence,
                                            const struct st_raw_frame *clue)
{
    return clue->image ? &evidence->images.items[clue->image - 1] : NULL;
}

ST_INLINE bool st_is_from_android(const struct st_parsed_crash *evidence)
{
    return strcmp(evidence->crash.format, "android-tombstone") == 0;
}

enum st_raw_frame_outcome st_locate_raw_frame_anew(struct st_parsed_crash *evidence, size_t index,
                                                   struct st_module *module);

/* Sets the elf_addr of clue `index`, and remembers it for this module. */
ST_INLINE enum st_raw_frame_outcome st_locate_raw_frame(struct st_parsed_crash *evidence,
                                                        size_t index, struct st_module *module)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    return clue->followed_in == module ? clue->outcome
                                       : st_locate_raw_frame_anew(evidence, index, module);
}

/* Whether the writer took the frame for a return address. A kernel patches its calls at boot. */
ST_INLINE bool st_raw_frame_follows_call(const struct st_raw_frame *clue)
{
    return (clue->is_return || clue->is_moved) && clue->kind != ST_RAW_KERNEL_SYMBOL;
}

/* A placed clue's address as it was on the stack, before the writer moved it. */
uint64_t st_raw_frame_unmoved(const struct st_raw_frame *clue);

/* The code symbol that names an address. */
struct st_holder {
    uint64_t start;
    uint64_t size; /* 0 if it has none */
    struct st_slice name;
};

bool st_find_holder(struct st_module *module, uint64_t elf_addr, struct st_holder *holder);

/* Holds the functions of the clue's name against its elf_addr: PLACED, MISFIT or UNNAMED. */
enum st_raw_frame_outcome st_place_name(const struct st_raw_frame *clue);
