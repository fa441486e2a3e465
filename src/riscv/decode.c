#include "riscv/decode.h"

#include "riscv/opcodes.h"

/* The top `width` bits as a signed number. */
static int64_t top(uint32_t bits, unsigned width)
{
    return (int32_t)bits >> (32 - width);
}

static uint8_t register_at(uint32_t bits, unsigned low, char letter)
{
    return (uint8_t)(st_rv_field(bits, low, 5) + (letter < 'a' ? ST_RV_FIRST_FLOAT : 0));
}

static void read_operand(struct st_rv_instruction *out, char letter, uint32_t bits)
{
    switch (letter) {
    case 'd':
    case 'D':
        out->rd = register_at(bits, 7, letter);
        break;
    case 's':
    case 'S':
        out->rs1 = register_at(bits, 15, letter);
        break;
    case 't':
    case 'T':
        out->rs2 = register_at(bits, 20, letter);
        break;
    case 'R':
        out->rs3 = register_at(bits, 27, letter);
        break;
    case 'i':
        out->immediate = top(bits, 12);
        break;
    case 'o':
        out->immediate = top(bits, 7) * 32 + st_rv_field(bits, 7, 5);
        break;
    case 'b':
        out->immediate =
            top(bits, 1) * 4096 + (st_rv_field(bits, 7, 1) << 11 | st_rv_field(bits, 25, 6) << 5 |
                                   st_rv_field(bits, 8, 4) << 1);
        break;
    case 'j':
        out->immediate =
            top(bits, 1) * 0x100000 +
            ((bits & 0xff000) | st_rv_field(bits, 20, 1) << 11 | st_rv_field(bits, 21, 10) << 1);
        break;
    case 'u':
        out->immediate = top(bits, 20) * 4096;
        break;
    case 'h':
        out->immediate = st_rv_field(bits, 20, 6);
        break;
    case 'z':
        out->immediate = st_rv_field(bits, 15, 5);
        break;
    case 'c':
        out->csr = (uint16_t)(bits >> 20);
        out->has_csr = true;
        break;
    default:
        break;
    }
}

struct st_rv_instruction st_rv_decode(uint32_t bits, unsigned xlen)
{
    struct st_rv_instruction out = {.size = (uint8_t)st_rv_size(bits)};
    out.full = out.size == 4 ? bits : st_rv_expand(bits, xlen).full;

    const struct st_rv_opcode *row = st_rv_find_opcode(out.full, xlen);
    if (row) {
        out.name = row->name;
        out.flow = row->kind & ST_RV_FLOW_MASK;
        out.loads = row->kind & ST_RV_LOADS;
        out.stores = row->kind & ST_RV_STORES;
        out.access_size = row->access_size;
        for (const char *letter = row->operands; *letter; letter++) {
            read_operand(&out, *letter, out.full);
        }
    }
    return out;
}
