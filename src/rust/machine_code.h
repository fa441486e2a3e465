/* A module's instructions, as far as they tell where control goes. Not thread-safe. */
#pragma once

#include "arch/instruction.h"
#include "formats/dwarf/ranges.h"
#include "module/module.h"

#define ST_LARGEST_HOST (16 * ST_MIB)

typedef ST_VEC(struct st_instruction) st_instructions;

struct st_machine_code;

struct st_machine_code *st_machine_code_open(struct st_module *module);
void st_machine_code_close(struct st_machine_code *code);

/* Replaces `out`, which is empty if the code makes no sense. */
void st_machine_code_decode(struct st_machine_code *code, struct st_address_range function,
                            st_instructions *out);

/* The 32-bit number that the file has at an address, or 0. */
uint32_t st_machine_code_constant(struct st_machine_code *code, uint64_t elf_addr);

/* The address of code that a word of constant data has once it is loaded, or 0. */
uint64_t st_machine_code_pointer(struct st_machine_code *code, uint64_t elf_addr);

/* The index of the instruction that starts at the address, or SIZE_MAX. */
size_t st_instruction_at(const st_instructions *instructions, uint64_t elf_addr);

/* A jump, a branch or a call to a fixed address. The kernel emulates these at a probe. */
ST_INLINE bool st_is_direct_transfer(const struct st_instruction *at)
{
    return at->flow >= ST_FLOW_CALL && at->flow <= ST_FLOW_JUMP && at->target &&
           !at->is_through_slot;
}

/* False for an instruction at which the kernel sets no uprobe. It may not even say so. */
bool st_machine_code_takes_probe(struct st_machine_code *code, const struct st_instruction *at);

/* Whether the callee is known never to return. */
bool st_machine_code_diverges(struct st_machine_code *code, const struct st_instruction *call);

/*
 * Appends the indexes of the instructions that the switch at `index` may go to, and perhaps of
 * some more. It appends none if there is no table to be found.
 */
void st_machine_code_cases(struct st_machine_code *code, const st_instructions *instructions,
                           size_t index, st_u32s *cases);
