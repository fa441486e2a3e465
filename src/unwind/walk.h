/* Private to unwind/: what the ways of finding a caller share. */
#pragma once

#include "unwind/unwind.h"

/* Ends the walk, and returns false. */
bool st_walk_stop(struct st_walk *walk, enum st_stop_reason reason, uint64_t address) ST_COLD;

/* The code at an address, or NULL. It lasts until the next call. */
const struct st_code_range *st_walk_find_code(struct st_walk *walk, uint64_t runtime_addr);

/* For st_code_query.read, with the walk as its context. */
bool st_walk_read_code(void *context, uint64_t runtime_addr, void *to, size_t size);

/* Gives the frame a row that is worked out from its code, if that tells. */
bool st_walk_derive_row(struct st_walk *walk);

/* Replaces the row and the CFA of an interrupted frame, if its code shows them to be outdated. */
void st_walk_mend_epilogue(struct st_walk *walk);

/* Decodes what precedes a return address. False if that code cannot be read. */
bool st_walk_call_before(struct st_walk *walk, uint64_t return_addr, struct st_call *call);

/* The signal trampoline that begins at an address, or NULL. */
const struct st_trampoline *st_walk_trampoline(struct st_walk *walk, uint64_t runtime_addr);

/* Reads a word of the machine. *value is 0 on failure. */
ST_INLINE enum st_memory_status st_walk_read_word(const struct st_walk *walk, uint64_t runtime_addr,
                                                  uint64_t *value)
{
    const struct st_unwind_target *target = walk->target;
    return st_memory_sized_word(&target->memory, runtime_addr, target->arch->word_size, value);
}

uint64_t st_walk_strip_signature(struct st_walk *walk, uint64_t return_addr);

/* A return address without its signature. */
ST_INLINE uint64_t st_walk_strip(struct st_walk *walk, uint64_t return_addr)
{
    return walk->target->arch->signature_note ? st_walk_strip_signature(walk, return_addr)
                                              : return_addr;
}

/* Each of these is false if it ends the walk. A step turns the frame into its caller. */

/* rules.c, for a frame with a row */
bool st_walk_find_cfa(struct st_walk *walk);
bool st_step_by_rules(struct st_walk *walk);

/* The return address that this step would find. False if it is unreadable; the walk goes on. */
bool st_walk_peek_return(struct st_walk *walk, uint64_t *return_addr);

/* go_switch.c, for a row whose frame has switched stacks */
bool st_step_to_goroutine(struct st_walk *walk);

/* Whether the frame pointer of such a frame is still one on the goroutine's stack. */
bool st_go_switch_keeps_fp(const struct st_arch *arch, const struct st_row *row);

/* fallback.c, for a row that is derived from code, and for a frame with none */
bool st_step_by_code(struct st_walk *walk);
bool st_step_without_rules(struct st_walk *walk);

/* Notes that the caller's frame lies at this address or above. It refuses to go in circles. */
bool st_walk_climb(struct st_walk *walk, uint64_t stack_addr);

/* The same, where that may be on another stack: what lies between the two has not been passed. */
bool st_walk_switch(struct st_walk *walk, uint64_t stack_addr);
