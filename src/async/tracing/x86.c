/* The lengths and the flow of x86-64 instructions (Intel's manual, volume 2, chapter 2). */
#include "async/tracing/machine_code.h"

#define LONGEST 15
#define NO_BASE 0xff

/*
 * What follows each opcode. m: ModRM. b, w: one or two bytes. z: four, or two after 0x66.
 * B, Z: ModRM and then b or z. v: z, or eight with REX.W. o: an address. e: three bytes.
 * t, T: ModRM, and for TEST then b or z. p: it is a prefix. x: it is invalid.
 */
static const char one_byte[] = "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzpxmmmmbzpx"
                               "mmmmbzpxmmmmbzpx"
                               "pppppppppppppppp"
                               "................"
                               "xxxmppppzZbB...."
                               "bbbbbbbbbbbbbbbb"
                               "BZxBmmmmmmmmmmmm"
                               "..........x....."
                               "oooo....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.xxBZe.w..bx."
                               "mmmmxxx.mmmmmmmm"
                               "bbbbbbbbzzxb...."
                               "p.pp..tT......mm";

static const char two_byte[] = "mmmmx.....x.xm.B"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmxxxxmmmmmmmm"
                               "......x.xxxxxxxx"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.mmxxmmmm"
                               "zzzzzzzzzzzzzzzz"
                               "mmmmmmmmmmmmmmmm"
                               "...mBmxx...mBmmm"
                               "mmmmmmmmmmBmmmmm"
                               "mmBmBBBm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm";

enum {
    REX_B = 1,
    REX_X = 2,
    REX_W = 8,
    TWO_BYTE = 0x100,
    OTHER_MAP = 0x200,
};

struct fields {
    bool is_short; /* 0x66 */
    bool has_short_address;
    uint8_t rex;
    unsigned opcode;
    uint8_t extension; /* ModRM's middle bits */
    bool is_memory;
    bool is_relative;
    bool has_index;
    uint8_t base;
    int32_t displacement;
    int64_t immediate;
};

static int64_t read_signed(struct st_cursor *in, unsigned size)
{
    unsigned unused = 64 - 8 * size;
    return size ? (int64_t)(st_read_sized(in, size) << unused) >> unused : 0;
}

static char shape_in_map(unsigned map, uint8_t opcode)
{
    if (map == 1) {
        return (char)(two_byte[opcode] == 'B' || opcode == 0x77 ? two_byte[opcode] : 'm');
    }
    return map == 3 ? 'B' : 'm';
}

static char read_opcode(struct st_cursor *in, struct fields *fields)
{
    uint8_t byte = st_read_u8(in);
    for (int count = 0; one_byte[byte] == 'p' && count < LONGEST; count++) {
        fields->is_short |= byte == 0x66;
        fields->has_short_address |= byte == 0x67;
        fields->rex = byte >> 4 == 4 ? byte : 0;
        byte = st_read_u8(in);
    }

    fields->opcode = OTHER_MAP;
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) { /* VEX and EVEX */
        unsigned map = st_read_u8(in) & 7;
        st_skip(in, byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2);
        return shape_in_map(byte == 0xc5 ? 1 : map, st_read_u8(in));
    }
    if (byte != 0x0f) {
        fields->opcode = byte;
        return one_byte[byte];
    }
    byte = st_read_u8(in);
    if (byte == 0x38 || byte == 0x3a) {
        return shape_in_map(byte == 0x38 ? 2 : 3, st_read_u8(in));
    }
    fields->opcode = TWO_BYTE | byte;
    return two_byte[byte];
}

static void read_operand(struct st_cursor *in, struct fields *fields)
{
    uint8_t modrm = st_read_u8(in);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    fields->extension = modrm >> 3 & 7;
    fields->is_memory = mode != 3;
    fields->is_relative = mode == 0 && base == 5;
    if (fields->is_memory && base == 4) {
        uint8_t sib = st_read_u8(in);
        base = sib & 7;
        fields->has_index = (sib >> 3 & 7) != 4 || (fields->rex & REX_X);
    }
    bool has_base = mode != 0 || base != 5;
    fields->base = has_base ? (uint8_t)(base + (fields->rex & REX_B ? 8U : 0)) : NO_BASE;
    fields->displacement = (int32_t)read_signed(in, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
}

static unsigned immediate_size(char shape, const struct fields *fields)
{
    unsigned full = fields->is_short && !(fields->rex & REX_W) ? 2 : 4;
    switch (shape) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'z':
    case 'Z':
        return full;
    case 'v':
        return fields->rex & REX_W ? 8 : full;
    case 'o':
        return fields->has_short_address ? 4 : 8;
    case 't':
    case 'T':
        return fields->extension >= 2 ? 0 : shape == 't' ? 1 : full;
    default:
        return 0;
    }
}

static enum st_flow flow_of(const struct fields *fields)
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
    case TWO_BYTE | 0x0b:
        return ST_FLOW_TRAP;
    case 0xff:
        if (fields->extension == 4) {
            return fields->has_index && fields->base == NO_BASE ? ST_FLOW_SWITCH : ST_FLOW_ONWARDS;
        }
        return fields->extension == 2 ? ST_FLOW_CALL : ST_FLOW_NEXT;
    default:
        return ST_FLOW_NEXT;
    }
}

static void describe(const struct fields *fields, struct st_instruction *out)
{
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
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

    out->is_sum = opcode == 0x01 && !fields->is_memory;
    if (fields->is_memory && !fields->has_index && fields->base != NO_BASE) {
        out->loads_byte = opcode == (TWO_BYTE | 0xb6) || opcode == 0x8a ||
                          (opcode == 0x80 && fields->extension == 7);
        out->stores_byte = opcode == 0x88 || (opcode == 0xc6 && fields->extension == 0);
        out->base = dwarf_numbers[fields->base];
        out->offset = fields->displacement;
    }
}

bool st_decode_x86(struct st_cursor *in, struct st_instruction *out)
{
    const uint8_t *start = in->at;
    struct fields fields = {0};
    char shape = read_opcode(in, &fields);
    if (strchr("mBZtT", shape)) {
        read_operand(in, &fields);
    }
    fields.immediate = read_signed(in, immediate_size(shape, &fields));
    if (in->failed || shape == 'x' || shape == 'p' || in->at - start > LONGEST) {
        return false;
    }
    out->size = (uint8_t)(in->at - start);
    describe(&fields, out);
    return true;
}
