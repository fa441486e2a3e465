/* Intel's manual, volume 2, chapter 2. */
#include "arch/x86/decode.h"

enum {
    EVEX = 0x62,
    VEX_3 = 0xc4,
    VEX_2,
};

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

/* These prefixes hold REX's bits and a third register, all inverted, and the opcode's map. */
static char read_vector_opcode(struct st_cursor *in, uint8_t prefix, struct st_x86_fields *fields)
{
    uint8_t first = st_read_u8(in);
    uint8_t second = prefix == VEX_2 ? first : st_read_u8(in);
    st_skip(in, prefix == EVEX);
    unsigned map = prefix == VEX_2 ? 1 : first & 7;
    uint8_t opcode = st_read_u8(in);

    fields->rex = (first >> 5 ^ 7) & (prefix == VEX_2 ? ST_X86_REX_R : 7);
    fields->is_short = (second & 3) == 1;
    fields->has_f3 = (second & 3) == 2;
    fields->third = (second >> 3 & 15) ^ 15;
    if (fields->word_size == 4) {
        fields->rex = 0;
        fields->third &= 7;
    }
    fields->opcode = ST_X86_VECTOR | map << 8 | opcode;
    return shape_in_map(map, opcode);
}

/* In 32-bit code, the bytes of REX are INC and DEC. */
static char shape_of(uint8_t byte, const struct st_x86_fields *fields)
{
    return (char)(fields->word_size == 4 && byte >> 4 == 4 ? '.' : one_byte[byte]);
}

static char read_opcode(struct st_cursor *in, struct st_x86_fields *fields)
{
    uint8_t byte = st_read_u8(in);
    for (int count = 0; shape_of(byte, fields) == 'p' && count < ST_X86_LONGEST; count++) {
        fields->is_short |= byte == 0x66;
        fields->has_f3 |= byte == 0xf3;
        fields->has_short_address |= byte == 0x67;
        fields->has_segment |= byte == 0x64 || byte == 0x65;
        fields->rex = byte >> 4 == 4 ? byte : 0;
        byte = st_read_u8(in);
    }

    if (byte == VEX_2 || byte == VEX_3 || byte == EVEX) {
        return read_vector_opcode(in, byte, fields);
    }
    if (byte != 0x0f) {
        fields->opcode = byte;
        return shape_of(byte, fields);
    }
    byte = st_read_u8(in);
    if (byte == 0x38 || byte == 0x3a) {
        unsigned map = byte == 0x38 ? 2 : 3;
        byte = st_read_u8(in);
        fields->opcode = map << 8 | byte;
        return shape_in_map(map, byte);
    }
    fields->opcode = ST_X86_TWO_BYTE | byte;
    return two_byte[byte];
}

static void read_operand(struct st_cursor *in, struct st_x86_fields *fields)
{
    uint8_t modrm = st_read_u8(in);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    fields->extension = modrm >> 3 & 7;
    fields->is_memory = mode != 3;
    fields->is_relative = mode == 0 && base == 5 && fields->word_size == 8;
    if (fields->is_memory && fields->has_short_address && fields->word_size == 4) {
        st_cursor_fail(in); /* no compiler uses 16-bit addresses */
    }
    if (fields->is_memory && base == 4) {
        uint8_t sib = st_read_u8(in);
        base = sib & 7;
        fields->index = (uint8_t)((sib >> 3 & 7) + (fields->rex & ST_X86_REX_X ? 8U : 0));
        fields->scale = sib >> 6;
        fields->has_index = fields->index != 4;
    }
    bool has_base = mode != 0 || base != 5;
    fields->base =
        has_base ? (uint8_t)(base + (fields->rex & ST_X86_REX_B ? 8U : 0)) : ST_X86_NO_BASE;
    fields->displacement = (int32_t)read_signed(in, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
}

static unsigned immediate_size(char shape, const struct st_x86_fields *fields)
{
    unsigned full = fields->is_short && !(fields->rex & ST_X86_REX_W) ? 2 : 4;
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
        return fields->rex & ST_X86_REX_W ? 8 : full;
    case 'o':
        return fields->has_short_address ? fields->word_size / 2 : fields->word_size;
    case 't':
    case 'T':
        return fields->extension >= 2 ? 0 : shape == 't' ? 1 : full;
    default:
        return 0;
    }
}

bool st_x86_decode(struct st_cursor *in, uint8_t word_size, struct st_x86_fields *fields)
{
    const uint8_t *start = in->at;
    *fields = (struct st_x86_fields){.word_size = word_size};
    char shape = read_opcode(in, fields);
    if (strchr("mBZtT", shape)) {
        read_operand(in, fields);
    }
    fields->immediate = read_signed(in, immediate_size(shape, fields));
    fields->size = (uint8_t)(in->at - start);
    return !in->failed && shape != 'x' && shape != 'p' && fields->size <= ST_X86_LONGEST;
}
