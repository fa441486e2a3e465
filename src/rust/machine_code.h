/* A module's instructions, as far as they tell where control goes. Not thread-safe. */
#pragma once

#include "formats/dwarf/ranges.h"
#include "module/module.h"

#define ST_LARGEST_HOST (16 * ST_MIB)

enum st_flow {
    ST_FLOW_NEXT,
    ST_FLOW_CALL,
    ST_FLOW_BRANCH,
    ST_FLOW_JUMP,
    ST_FLOW_SWITCH,  /* through a table of places in the same function */
    ST_FLOW_ONWARDS, /* through a register or memory: a tail call, for all that we know */
    ST_FLOW_RETURN,
    ST_FLOW_TRAP,
};

struct st_instruction {
    uint64_t elf_addr;

    /* Where it goes; or for ST_FLOW_NEXT and ST_FLOW_SWITCH an address that it uses. Or 0. */
    uint64_t target;
    uint8_t size;
    uint8_t flow;         /* an enum st_flow */
    bool is_through_slot; /* `target` holds the address that it goes to */
    bool is_sum;          /* it adds two registers, as the jump through a table of offsets does */
    bool loads_byte;      /* from a register plus `offset` */
    bool stores_byte;     /* likewise */
    uint8_t base;         /* that register's DWARF number */
    int32_t offset;
};

typedef ST_VEC(struct st_instruction) st_instructions;

/* Decodes one instruction of 64-bit code, at out->elf_addr. False if it is none. */
bool st_decode_x86(struct st_cursor *in, struct st_instruction *out);

struct st_machine_code;

/* NULL when memory is out. */
struct st_machine_code *st_machine_code_open(struct st_module *module);
void st_machine_code_close(struct st_machine_code *code);

/* Replaces `out`, which is empty if the code makes no sense. False when memory is out. */
bool st_machine_code_decode(struct st_machine_code *code, struct st_address_range function,
                            st_instructions *out);

/* The 32-bit number that the file has at an address, or 0. */
uint32_t st_machine_code_constant(struct st_machine_code *code, uint64_t elf_addr);

/* The address of code that a word of constant data has once it is loaded, or 0. */
uint64_t st_machine_code_pointer(struct st_machine_code *code, uint64_t elf_addr);

/* The index of the instruction that starts at the address, or SIZE_MAX. */
size_t st_instruction_at(const st_instructions *instructions, uint64_t elf_addr);

/* Whether the callee is known never to return. */
bool st_machine_code_diverges(struct st_machine_code *code, const struct st_instruction *call);

/*
 * Appends the indexes of the instructions that the switch at `index` may go to, and perhaps of
 * some more. It appends none if there is no table to be found. False when memory is out.
 */
bool st_machine_code_cases(struct st_machine_code *code, const st_instructions *instructions,
                           size_t index, st_u32s *cases);
