/* The "Zcmp" and "Zcmt" extensions: pushes, pops, paired moves and jumps through a table. */
#include "arch/riscv/disassemble.h"
#include "arch/riscv/opcodes.h"

#define FIRST_TABLE_CALL 32
#define FIRST_LIST 4 /* ra alone */
#define LAST_LIST 15 /* s10 comes only with s11 */
#define STACK_ALIGNMENT 16

static bool put_push_or_pop(struct st_buffer *out, uint32_t bits, unsigned xlen)
{
    static const char *const names[] = {"cm.push", "cm.pop", "cm.popretz", "cm.popret"};
    unsigned list = st_rv_field(bits, 4, 4);
    if (list < FIRST_LIST) {
        return false;
    }
    unsigned saved = list - FIRST_LIST + (list == LAST_LIST);
    unsigned operation = st_rv_field(bits, 9, 2);
    st_put_format(out, "%-7s {ra%s", names[operation], saved ? ", s0" : "");
    if (saved > 1) {
        st_put_format(out, "-s%u", saved - 1);
    }
    st_put(out, operation == 0 ? "}, -" : "}, ");
    st_put_decimal(out, st_align_up((saved + 1) * xlen / 8, STACK_ALIGNMENT) +
                            (uint64_t)st_rv_field(bits, 2, 2) * STACK_ALIGNMENT);
    return true;
}

bool st_rv_disassemble_zcm(struct st_buffer *out, uint32_t bits, unsigned xlen)
{
    if ((bits & 0xe003) != 0xa002) {
        return false;
    }
    if ((bits & 0xfc03) == 0xa002) {
        unsigned index = st_rv_field(bits, 2, 8);
        st_put_format(out, "%-7s %u", index < FIRST_TABLE_CALL ? "cm.jt" : "cm.jalt", index);
        return true;
    }
    if ((bits & 0xfc23) == 0xac22) {
        st_put_format(out, "%s s%u, s%u", st_rv_field(bits, 6, 1) ? "cm.mva01s" : "cm.mvsa01",
                      st_rv_field(bits, 7, 3), st_rv_field(bits, 2, 3));
        return true;
    }
    if ((bits & 0xf903) != 0xb802 || !put_push_or_pop(out, bits, xlen)) {
        st_put_format(out, "%-7s 0x%04x", ".insn", (uint16_t)bits); /* it is reserved */
    }
    return true;
}
