/* The flow of x86-64 instructions. */
#include "arch/instruction.h"
#include "arch/x86/decode.h"

#define ADD 0x01
#define SUM_REACH 3

static enum st_flow flow_of(const struct st_x86_fields *fields)
{
    unsigned opcode = fields->opcode;
    if (opcode >> 4 == 0x7 || opcode >> 4 == 0x18 || opcode >> 2 == 0xe0 >> 2) {
        return ST_FLOW_BRANCH;
    }
    switch (opcode) {
    case 0xe8:
        return ST_FLOW_CALL;
    case 0xe9:
    case 0xeb:
        return ST_FLOW_JUMP;
    case 0xc2:
    case 0xc3:
        return ST_FLOW_RETURN;
    case 0xcc:
    case ST_X86_TWO_BYTE | 0x0b:
        return ST_FLOW_TRAP;
    case 0xff:
        if (fields->extension == 4) {
            return fields->has_index && fields->base == ST_X86_NO_BASE ? ST_FLOW_SWITCH
                                                                       : ST_FLOW_ONWARDS;
        }
        return fields->extension == 2 ? ST_FLOW_CALL : ST_FLOW_NEXT;
    default:
        return ST_FLOW_NEXT;
    }
}

static void describe(const struct st_x86_fields *fields, struct st_instruction *out)
{
    unsigned opcode = fields->opcode;
    uint64_t next = out->elf_addr + out->size;
    out->flow = (uint8_t)flow_of(fields);
    if (out->flow == ST_FLOW_SWITCH) {
        out->target = (uint64_t)(int64_t)fields->displacement;
    } else if (fields->is_relative && (opcode == 0x8d || out->flow != ST_FLOW_NEXT)) {
        out->target = next + (uint64_t)(int64_t)fields->displacement;
        out->is_through_slot = opcode == 0xff;
    } else if (opcode != 0xff && out->flow >= ST_FLOW_CALL && out->flow <= ST_FLOW_JUMP) {
        out->target = next + (uint64_t)fields->immediate;
    }

    if (fields->is_memory && !fields->has_index && fields->base != ST_X86_NO_BASE) {
        out->loads_byte = opcode == (ST_X86_TWO_BYTE | 0xb6) || opcode == 0x8a ||
                          (opcode == 0x80 && fields->extension == 7);
        out->stores_byte = opcode == 0x88 || (opcode == 0xc6 && fields->extension == 0);
        out->base = st_x86_dwarf_number(fields->base);
        out->offset = fields->displacement;
    }
}

bool st_x86_64_instruction(struct st_cursor *in, struct st_instruction_history *history,
                           struct st_instruction *out)
{
    struct st_x86_fields fields;
    if (!st_x86_decode(in, 8, &fields)) {
        return false;
    }
    out->size = fields.size;
    describe(&fields, out);
    st_recognize_switch(history, fields.opcode == ADD && !fields.is_memory, SUM_REACH, false, out);
    return true;
}
