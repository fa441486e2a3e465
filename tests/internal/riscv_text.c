/*
 * usage: riscv_text XLEN <WORDS
 *
 * For each little-endian 32-bit word, at pc 0x10000000: the exact text, the readable text, and the
 * fields, with `|` between them.
 */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "arch/riscv/decode.h"
#include "arch/riscv/disassemble.h"

#define PC 0x10000000

int main(int argc, char **argv)
{
    unsigned xlen = argc == 2 && strcmp(argv[1], "32") == 0 ? 32 : 64;
    struct st_buffer out = {0};
    for (uint8_t word[4]; fread(word, sizeof word, 1, stdin) == 1;) {
        uint32_t bits = st_load32(word, false);
        struct st_rv_instruction op = st_rv_decode(bits, xlen);
        if (op.flow != ST_RV_NEXT && !st_rv_may_leave(bits, xlen)) {
            st_put(&out, "the quick test misses ");
        }
        st_rv_disassemble(&out, bits, PC, xlen, ST_RV_EXACT);
        st_put_char(&out, '|');
        st_rv_disassemble(&out, bits, PC, xlen, ST_RV_READABLE);
        st_put_format(&out, "|%u %u %u %u %u %" PRId64 " %u %d %d\n", op.flow, op.rd, op.rs1,
                      op.rs2, op.rs3, op.immediate, op.access_size, op.loads, op.stores);
    }

    struct st_error err;
    bool ok = st_buffer_flush(&out, STDOUT_FILENO, &err);
    st_buffer_free(&out);
    return !ok;
}
