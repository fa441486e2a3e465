/* The flow of A64 instructions. */
#include "arch/instruction.h"
#include "arch/arch.h"

bool st_aarch64_instruction(struct st_cursor *in, struct st_instruction_history *history,
                            struct st_instruction *out)
{
    (void)history;
    uint32_t bits = st_read_u32(in);
    int64_t distance = 0;
    out->size = sizeof bits;
    if ((bits & 0x7c000000) == 0x14000000) {
        out->flow = bits >> 31 ? ST_FLOW_CALL : ST_FLOW_JUMP;
        distance = st_sign_extend(bits, 26);
    } else if (bits >> 24 == 0x54 || (bits & 0x7c000000) == 0x34000000) {
        out->flow = ST_FLOW_BRANCH;
        distance = st_sign_extend(bits >> 5, bits >> 25 & 1 ? 14 : 19);
    } else if (bits >> 25 == 0x6b) { /* through a register, with or without authentication */
        static const uint8_t flows[] = {ST_FLOW_ONWARDS, ST_FLOW_CALL, ST_FLOW_RETURN,
                                        ST_FLOW_TRAP};
        out->flow = flows[bits >> 21 & 3];
    } else if (bits >> 21 == 0x6a1 || bits >> 16 == 0) {
        out->flow = ST_FLOW_TRAP;
    }
    out->target = distance ? out->elf_addr + (uint64_t)distance * 4 : 0;
    out->loads_byte = bits >> 22 == 0xe5;
    out->stores_byte = bits >> 22 == 0xe4;
    out->base = bits >> 5 & 31;
    out->offset = (int32_t)(bits >> 10 & 0xfff);
    return !in->failed;
}
