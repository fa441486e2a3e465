/* The flow of RISC-V instructions. */
#include "arch/instruction.h"
#include "arch/riscv/decode.h"

static bool describe(struct st_cursor *in, unsigned xlen, struct st_instruction_history *history,
                     struct st_instruction *out)
{
    uint32_t bits = st_read_u16(in);
    bits |= st_rv_size(bits) == 4 ? (uint32_t)st_read_u16(in) << 16 : 0;
    struct st_rv_instruction decoded = st_rv_decode(bits, xlen);
    const char *name = decoded.name ? decoded.name : "";
    uint64_t upper = history->uppers[decoded.rs1];
    uint64_t whole = upper ? st_rv_wrap(upper + (uint64_t)decoded.immediate, xlen) : 0;
    out->size = (uint8_t)st_rv_size(bits);
    if (decoded.flow == ST_RV_BRANCH || decoded.flow == ST_RV_JUMP) {
        out->target = st_rv_target(&decoded, out->elf_addr, xlen);
        out->flow = decoded.flow == ST_RV_BRANCH ? ST_FLOW_BRANCH
                    : decoded.rd                 ? ST_FLOW_CALL
                                                 : ST_FLOW_JUMP;
    } else if (decoded.flow == ST_RV_JUMP_REGISTER) {
        out->target = whole;
        out->flow = decoded.rd                ? ST_FLOW_CALL
                    : whole                   ? ST_FLOW_JUMP
                    : decoded.rs1 == ST_RV_RA ? ST_FLOW_RETURN
                                              : ST_FLOW_ONWARDS;
    } else if (decoded.flow != ST_RV_NEXT && strcmp(name, "ecall") != 0) {
        out->flow = ST_FLOW_TRAP;
    } else if (strcmp(name, "addi") == 0) {
        out->target = whole;
    }
    out->loads_byte = decoded.loads && decoded.access_size == 1;
    out->stores_byte = decoded.stores && decoded.access_size == 1;
    out->base = decoded.rs1;
    out->offset = (int32_t)decoded.immediate;

    bool is_sum = strcmp(name, "add") == 0 || strstr(name, "add.uw") || strcmp(name, "sh2add") == 0;
    st_recognize_switch(history, is_sum, ST_JUMP_TABLE_REACH, true, out);

    bool is_relative = strcmp(name, "auipc") == 0;
    bool is_upper = is_relative || strcmp(name, "lui") == 0;
    history->uppers[decoded.rd] =
        is_upper && decoded.rd ? (uint64_t)decoded.immediate + (is_relative ? out->elf_addr : 0)
                               : 0;
    return !in->failed;
}

bool st_riscv32_instruction(struct st_cursor *in, struct st_instruction_history *history,
                            struct st_instruction *out)
{
    return describe(in, 32, history, out);
}

bool st_riscv64_instruction(struct st_cursor *in, struct st_instruction_history *history,
                            struct st_instruction *out)
{
    return describe(in, 64, history, out);
}
