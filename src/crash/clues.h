/* Following clues into one module: to an ELF address, or to proof that it is the wrong file. */
#pragma once

#include "crash/placement.h"
#include "symbolize/module.h"

/* The ELF address of frame `index`, not yet moved into the call. False if the clue does not fit. */
bool st_follow_clue(struct st_evidence *evidence, size_t index, struct st_module *module,
                    uint64_t *elf_addr);

/* Holds a module against the image's ranges and clues. If that refutes it, `why` says how. */
enum st_fit st_judge_module(const struct st_evidence *evidence, const struct st_crash_image *image,
                            struct st_module *module, struct st_error *why);
