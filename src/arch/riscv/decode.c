#include "arch/riscv/decode.h"

#include "arch/riscv/opcodes.h"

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

/* Quad precision, and the vector loads and stores of the "V" extension's section 7.3. */
static void read_wide_access(struct st_rv_instruction *out, bool is_store)
{
    static const uint8_t sizes[8] = {[0] = 1, [4] = 16, [5] = 2, [6] = 4, [7] = 8};
    uint32_t width = st_rv_field(out->full, 12, 3);
    out->loads = !is_store;
    out->stores = is_store;
    out->is_vector = width != 4;
    read_operand(out, 's', out->full);
    if (!out->is_vector) {
        read_operand(out, is_store ? 'o' : 'i', out->full);
        read_operand(out, is_store ? 'T' : 'D', out->full);
    }

    /* An indexed access states the width of its indices. That of its data is in vtype. */
    bool is_indexed = out->is_vector && st_rv_field(out->full, 26, 1);
    out->access_size = is_indexed ? 0 : sizes[width];
}

/* Zabha, Zacas, Zalasr and Zicfiss all keep the width where the "A" extension has it. */
static void read_atomic(struct st_rv_instruction *out)
{
    enum {
        LOAD_ACQUIRE = 6,
        STORE_RELEASE = 7,
        WIDEST = 4,
    };
    uint32_t width = st_rv_field(out->full, 12, 3);
    uint32_t operation = st_rv_field(out->full, 27, 5);
    if (width <= WIDEST) {
        out->access_size = (uint8_t)(1U << width);
        out->loads = operation != STORE_RELEASE;
        out->stores = operation != LOAD_ACQUIRE;
        for (const char *letter = "dst"; *letter; letter++) {
            read_operand(out, *letter, out->full);
        }
    }
}

/* The scalar that a vector operation takes. */
static void read_vector_operation(struct st_rv_instruction *out)
{
    enum {
        WITH_INTEGER = 4,
        WITH_FLOAT = 5,
        CONFIGURES = 7,
    };
    uint32_t category = st_rv_field(out->full, 12, 3);
    bool is_vsetivli = category == CONFIGURES && out->full >> 30 == 3;
    out->is_vector = true;
    if (category >= WITH_INTEGER && !is_vsetivli) {
        read_operand(out, category == WITH_FLOAT ? 'S' : 's', out->full);
    }
}

/* What the major opcode tells of an instruction that the tables lack. */
static void read_unnamed(struct st_rv_instruction *out)
{
    uint32_t opcode = st_rv_major(out->full);
    if (opcode == ST_RV_MAJOR_LOAD_FP || opcode == ST_RV_MAJOR_STORE_FP) {
        read_wide_access(out, opcode == ST_RV_MAJOR_STORE_FP);
    } else if (opcode == ST_RV_MAJOR_AMO) {
        read_atomic(out);
    } else if (opcode == ST_RV_MAJOR_VECTOR) {
        read_vector_operation(out);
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
    } else {
        read_unnamed(&out);
    }
    return out;
}

unsigned st_rv_access_size(uint32_t bits, unsigned xlen, bool is_store)
{
    /* Zcmp and Zcmt move whole registers, and have the encodings of c.fsdsp, which never loads. */
    bool may_be_zcmp = (bits & 0xe003) == 0xa002;
    bool may_push = (bits & 0xff03) == 0xb802 && st_rv_field(bits, 4, 4) >= 4;
    if (may_be_zcmp && !is_store) {
        return xlen / 8;
    }
    return may_push && xlen == 32 ? 0 : st_rv_decode(bits, xlen).access_size;
}
