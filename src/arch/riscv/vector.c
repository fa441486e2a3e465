/* The "V" extension, version 1.0, as text. */
#include "arch/riscv/opcodes.h"
#include "arch/riscv/registers.h"

/* funct3, as a bit: integer, floating-point or other; with a vector, immediate or scalar. */
enum {
    IV = 1 << 0,
    FV = 1 << 1,
    MV = 1 << 2,
    II = 1 << 3,
    IX = 1 << 4,
    FF = 1 << 5,
    MX = 1 << 6,
    CONFIGURES = 7,

    I_ALL = IV | IX | II,
    I_BOTH = IV | IX,
    M_BOTH = MV | MX,
    F_BOTH = FV | FF,
};

/*
 * In a name, % stands for the category's letter. In `operands`:
 *
 *   d t   vd, vs2      s u   the first source, whose immediate is signed or unsigned
 *   x f   rd           m c   the mask if there is one; v0 as a carry
 */
struct vector_opcode {
    uint8_t funct6;
    uint8_t categories;
    const char *name;
    const char *operands;
    uint32_t match; /* of any other fields */
    uint32_t mask;
};

#define VM (1U << 25)
#define VS1 (31U << 15)
#define VS2 (31U << 20)

#define PLAIN(name) name ".v%", "dtsm"
#define SHIFT(name) name ".v%", "dtum"
#define WIDE(name) name ".w%", "dtum"
#define FUSED(name) name ".v%", "dstm"
#define REDUCTION(name) name ".vs", "dtsm"
#define LOGICAL(name) name ".mm", "dts", VM, VM
#define CARRY(name) name ".v%m", "dtsc", 0, VM
#define NO_CARRY(name) name ".v%", "dts", VM, VM
#define UNARY(name, vs1) name, "dtm", (vs1) << 15, VS1
#define UNMASKED(name, operands, vs1) name, operands, VM | (vs1) << 15, VM | VS1
#define MOVE(name) name, "ds", VM, VM | VS2

static const struct vector_opcode opcodes[] = {
    {0x00, I_ALL, PLAIN("vadd")},
    {0x02, I_BOTH, PLAIN("vsub")},
    {0x03, IX | II, PLAIN("vrsub")},
    {0x04, I_BOTH, PLAIN("vminu")},
    {0x05, I_BOTH, PLAIN("vmin")},
    {0x06, I_BOTH, PLAIN("vmaxu")},
    {0x07, I_BOTH, PLAIN("vmax")},
    {0x09, I_ALL, PLAIN("vand")},
    {0x0a, I_ALL, PLAIN("vor")},
    {0x0b, I_ALL, PLAIN("vxor")},
    {0x0c, I_ALL, SHIFT("vrgather")},
    {0x0e, IV, PLAIN("vrgatherei16")},
    {0x0e, IX | II, SHIFT("vslideup")},
    {0x0f, IX | II, SHIFT("vslidedown")},
    {0x10, I_ALL, CARRY("vadc")},
    {0x11, I_ALL, CARRY("vmadc")},
    {0x11, I_ALL, NO_CARRY("vmadc")},
    {0x12, I_BOTH, CARRY("vsbc")},
    {0x13, I_BOTH, CARRY("vmsbc")},
    {0x13, I_BOTH, NO_CARRY("vmsbc")},
    {0x17, I_ALL, CARRY("vmerge")},
    {0x17, I_ALL, MOVE("vmv.v.%")},
    {0x18, I_ALL, PLAIN("vmseq")},
    {0x19, I_ALL, PLAIN("vmsne")},
    {0x1a, I_BOTH, PLAIN("vmsltu")},
    {0x1b, I_BOTH, PLAIN("vmslt")},
    {0x1c, I_ALL, PLAIN("vmsleu")},
    {0x1d, I_ALL, PLAIN("vmsle")},
    {0x1e, IX | II, PLAIN("vmsgtu")},
    {0x1f, IX | II, PLAIN("vmsgt")},
    {0x20, I_ALL, PLAIN("vsaddu")},
    {0x21, I_ALL, PLAIN("vsadd")},
    {0x22, I_BOTH, PLAIN("vssubu")},
    {0x23, I_BOTH, PLAIN("vssub")},
    {0x25, I_ALL, SHIFT("vsll")},
    {0x27, I_BOTH, PLAIN("vsmul")},
    {0x27, II, UNMASKED("vmv1r.v", "dt", 0)},
    {0x27, II, UNMASKED("vmv2r.v", "dt", 1)},
    {0x27, II, UNMASKED("vmv4r.v", "dt", 3)},
    {0x27, II, UNMASKED("vmv8r.v", "dt", 7)},
    {0x28, I_ALL, SHIFT("vsrl")},
    {0x29, I_ALL, SHIFT("vsra")},
    {0x2a, I_ALL, SHIFT("vssrl")},
    {0x2b, I_ALL, SHIFT("vssra")},
    {0x2c, I_ALL, WIDE("vnsrl")},
    {0x2d, I_ALL, WIDE("vnsra")},
    {0x2e, I_ALL, WIDE("vnclipu")},
    {0x2f, I_ALL, WIDE("vnclip")},
    {0x30, IV, REDUCTION("vwredsumu")},
    {0x31, IV, REDUCTION("vwredsum")},

    {0x00, MV, REDUCTION("vredsum")},
    {0x01, MV, REDUCTION("vredand")},
    {0x02, MV, REDUCTION("vredor")},
    {0x03, MV, REDUCTION("vredxor")},
    {0x04, MV, REDUCTION("vredminu")},
    {0x05, MV, REDUCTION("vredmin")},
    {0x06, MV, REDUCTION("vredmaxu")},
    {0x07, MV, REDUCTION("vredmax")},
    {0x08, M_BOTH, PLAIN("vaaddu")},
    {0x09, M_BOTH, PLAIN("vaadd")},
    {0x0a, M_BOTH, PLAIN("vasubu")},
    {0x0b, M_BOTH, PLAIN("vasub")},
    {0x0e, MX, PLAIN("vslide1up")},
    {0x0f, MX, PLAIN("vslide1down")},
    {0x10, MV, UNMASKED("vmv.x.s", "xt", 0)},
    {0x10, MV, "vcpop.m", "xtm", 16 << 15, VS1},
    {0x10, MV, "vfirst.m", "xtm", 17 << 15, VS1},
    {0x10, MX, MOVE("vmv.s.x")},
    {0x12, MV, UNARY("vzext.vf8", 2)},
    {0x12, MV, UNARY("vsext.vf8", 3)},
    {0x12, MV, UNARY("vzext.vf4", 4)},
    {0x12, MV, UNARY("vsext.vf4", 5)},
    {0x12, MV, UNARY("vzext.vf2", 6)},
    {0x12, MV, UNARY("vsext.vf2", 7)},
    {0x14, MV, UNARY("vmsbf.m", 1)},
    {0x14, MV, UNARY("vmsof.m", 2)},
    {0x14, MV, UNARY("vmsif.m", 3)},
    {0x14, MV, UNARY("viota.m", 16)},
    {0x14, MV, "vid.v", "dm", 17 << 15, VS1 | VS2},
    {0x17, MV, "vcompress.vm", "dts", VM, VM},
    {0x18, MV, LOGICAL("vmandn")},
    {0x19, MV, LOGICAL("vmand")},
    {0x1a, MV, LOGICAL("vmor")},
    {0x1b, MV, LOGICAL("vmxor")},
    {0x1c, MV, LOGICAL("vmorn")},
    {0x1d, MV, LOGICAL("vmnand")},
    {0x1e, MV, LOGICAL("vmnor")},
    {0x1f, MV, LOGICAL("vmxnor")},
    {0x20, M_BOTH, PLAIN("vdivu")},
    {0x21, M_BOTH, PLAIN("vdiv")},
    {0x22, M_BOTH, PLAIN("vremu")},
    {0x23, M_BOTH, PLAIN("vrem")},
    {0x24, M_BOTH, PLAIN("vmulhu")},
    {0x25, M_BOTH, PLAIN("vmul")},
    {0x26, M_BOTH, PLAIN("vmulhsu")},
    {0x27, M_BOTH, PLAIN("vmulh")},
    {0x29, M_BOTH, FUSED("vmadd")},
    {0x2b, M_BOTH, FUSED("vnmsub")},
    {0x2d, M_BOTH, FUSED("vmacc")},
    {0x2f, M_BOTH, FUSED("vnmsac")},
    {0x30, M_BOTH, PLAIN("vwaddu")},
    {0x31, M_BOTH, PLAIN("vwadd")},
    {0x32, M_BOTH, PLAIN("vwsubu")},
    {0x33, M_BOTH, PLAIN("vwsub")},
    {0x34, M_BOTH, WIDE("vwaddu")},
    {0x35, M_BOTH, WIDE("vwadd")},
    {0x36, M_BOTH, WIDE("vwsubu")},
    {0x37, M_BOTH, WIDE("vwsub")},
    {0x38, M_BOTH, PLAIN("vwmulu")},
    {0x3a, M_BOTH, PLAIN("vwmulsu")},
    {0x3b, M_BOTH, PLAIN("vwmul")},
    {0x3c, M_BOTH, FUSED("vwmaccu")},
    {0x3d, M_BOTH, FUSED("vwmacc")},
    {0x3e, MX, FUSED("vwmaccus")},
    {0x3f, M_BOTH, FUSED("vwmaccsu")},

    {0x00, F_BOTH, PLAIN("vfadd")},
    {0x01, FV, REDUCTION("vfredusum")},
    {0x02, F_BOTH, PLAIN("vfsub")},
    {0x03, FV, REDUCTION("vfredosum")},
    {0x04, F_BOTH, PLAIN("vfmin")},
    {0x05, FV, REDUCTION("vfredmin")},
    {0x06, F_BOTH, PLAIN("vfmax")},
    {0x07, FV, REDUCTION("vfredmax")},
    {0x08, F_BOTH, PLAIN("vfsgnj")},
    {0x09, F_BOTH, PLAIN("vfsgnjn")},
    {0x0a, F_BOTH, PLAIN("vfsgnjx")},
    {0x0e, FF, PLAIN("vfslide1up")},
    {0x0f, FF, PLAIN("vfslide1down")},
    {0x10, FV, UNMASKED("vfmv.f.s", "ft", 0)},
    {0x10, FF, MOVE("vfmv.s.f")},
    {0x12, FV, UNARY("vfcvt.xu.f.v", 0)},
    {0x12, FV, UNARY("vfcvt.x.f.v", 1)},
    {0x12, FV, UNARY("vfcvt.f.xu.v", 2)},
    {0x12, FV, UNARY("vfcvt.f.x.v", 3)},
    {0x12, FV, UNARY("vfcvt.rtz.xu.f.v", 6)},
    {0x12, FV, UNARY("vfcvt.rtz.x.f.v", 7)},
    {0x12, FV, UNARY("vfwcvt.xu.f.v", 8)},
    {0x12, FV, UNARY("vfwcvt.x.f.v", 9)},
    {0x12, FV, UNARY("vfwcvt.f.xu.v", 10)},
    {0x12, FV, UNARY("vfwcvt.f.x.v", 11)},
    {0x12, FV, UNARY("vfwcvt.f.f.v", 12)},
    {0x12, FV, UNARY("vfwcvt.rtz.xu.f.v", 14)},
    {0x12, FV, UNARY("vfwcvt.rtz.x.f.v", 15)},
    {0x12, FV, UNARY("vfncvt.xu.f.w", 16)},
    {0x12, FV, UNARY("vfncvt.x.f.w", 17)},
    {0x12, FV, UNARY("vfncvt.f.xu.w", 18)},
    {0x12, FV, UNARY("vfncvt.f.x.w", 19)},
    {0x12, FV, UNARY("vfncvt.f.f.w", 20)},
    {0x12, FV, UNARY("vfncvt.rod.f.f.w", 21)},
    {0x12, FV, UNARY("vfncvt.rtz.xu.f.w", 22)},
    {0x12, FV, UNARY("vfncvt.rtz.x.f.w", 23)},
    {0x13, FV, UNARY("vfsqrt.v", 0)},
    {0x13, FV, UNARY("vfrsqrt7.v", 4)},
    {0x13, FV, UNARY("vfrec7.v", 5)},
    {0x13, FV, UNARY("vfclass.v", 16)},
    {0x17, FF, CARRY("vfmerge")},
    {0x17, FF, MOVE("vfmv.v.f")},
    {0x18, F_BOTH, PLAIN("vmfeq")},
    {0x19, F_BOTH, PLAIN("vmfle")},
    {0x1b, F_BOTH, PLAIN("vmflt")},
    {0x1c, F_BOTH, PLAIN("vmfne")},
    {0x1d, FF, PLAIN("vmfgt")},
    {0x1f, FF, PLAIN("vmfge")},
    {0x20, F_BOTH, PLAIN("vfdiv")},
    {0x21, FF, PLAIN("vfrdiv")},
    {0x24, F_BOTH, PLAIN("vfmul")},
    {0x27, FF, PLAIN("vfrsub")},
    {0x28, F_BOTH, FUSED("vfmadd")},
    {0x29, F_BOTH, FUSED("vfnmadd")},
    {0x2a, F_BOTH, FUSED("vfmsub")},
    {0x2b, F_BOTH, FUSED("vfnmsub")},
    {0x2c, F_BOTH, FUSED("vfmacc")},
    {0x2d, F_BOTH, FUSED("vfnmacc")},
    {0x2e, F_BOTH, FUSED("vfmsac")},
    {0x2f, F_BOTH, FUSED("vfnmsac")},
    {0x30, F_BOTH, PLAIN("vfwadd")},
    {0x31, FV, REDUCTION("vfwredusum")},
    {0x32, F_BOTH, PLAIN("vfwsub")},
    {0x33, FV, REDUCTION("vfwredosum")},
    {0x34, F_BOTH, WIDE("vfwadd")},
    {0x36, F_BOTH, WIDE("vfwsub")},
    {0x38, F_BOTH, PLAIN("vfwmul")},
    {0x3c, F_BOTH, FUSED("vfwmacc")},
    {0x3d, F_BOTH, FUSED("vfwnmacc")},
    {0x3e, F_BOTH, FUSED("vfwmsac")},
    {0x3f, F_BOTH, FUSED("vfwnmsac")},

};

static void put_operand(struct st_buffer *out, char letter, uint32_t bits)
{
    unsigned category = 1U << st_rv_field(bits, 12, 3);
    unsigned rd = st_rv_field(bits, 7, 5);
    unsigned source = st_rv_field(bits, 15, 5);
    if (letter == 'd' || letter == 't') {
        st_put_format(out, "v%u", letter == 'd' ? rd : st_rv_field(bits, 20, 5));
    } else if (letter == 'x' || letter == 'f') {
        st_put(out, st_rv_register_name(rd + (letter == 'f' ? ST_RV_FIRST_FLOAT : 0)));
    } else if (letter == 'm' || letter == 'c') {
        st_put(out, letter == 'm' ? "v0.t" : "v0");
    } else if (category == II) {
        st_put_format(out, "%d", (int)source - (letter == 's' && source >= 16 ? 32 : 0));
    } else if (category & (IV | FV | MV)) {
        st_put_format(out, "v%u", source);
    } else {
        st_put(out, st_rv_register_name(source + (category == FF ? ST_RV_FIRST_FLOAT : 0)));
    }
}

/* A move of whole registers needs groups that are aligned. */
static bool is_misaligned_move(const struct vector_opcode *row, uint32_t bits)
{
    return row->categories == II &&
           (st_rv_field(bits, 7, 5) | st_rv_field(bits, 20, 5)) & st_rv_field(bits, 15, 5);
}

static bool put_arithmetic(struct st_rv_text *text, uint32_t bits)
{
    unsigned category = st_rv_field(bits, 12, 3);
    const struct vector_opcode *row = opcodes;
    while (row->funct6 != bits >> 26 || !(row->categories >> category & 1) ||
           (bits & row->mask) != row->match) {
        if (++row == opcodes + ST_COUNT(opcodes)) {
            return false;
        }
    }
    if (is_misaligned_move(row, bits)) {
        return false;
    }

    for (const char *at = row->name; *at; at++) {
        st_put_bytes(text->out, *at == '%' ? &"vvvixfx"[category] : at, 1);
    }
    st_rv_put_gap(text);
    for (const char *letter = row->operands; *letter && !(*letter == 'm' && bits & VM); letter++) {
        st_put(text->out, letter == row->operands ? "" : ", ");
        put_operand(text->out, *letter, bits);
    }
    return true;
}

static void put_vtype(struct st_buffer *out, unsigned vtype)
{
    static const char *const groups[] = {"m1", "m2", "m4", "m8", NULL, "mf8", "mf4", "mf2"};
    unsigned width = st_rv_field(vtype, 3, 3);
    if (vtype >> 8 || width > 3 || !groups[vtype & 7]) {
        st_put_decimal(out, vtype);
        return;
    }
    st_put_format(out, "e%u, %s, t%c, m%c", 8U << width, groups[vtype & 7], "ua"[vtype >> 6 & 1],
                  "ua"[vtype >> 7]);
}

static bool put_configuration(struct st_rv_text *text, uint32_t bits)
{
    bool has_length = bits >> 30 == 3;
    bool has_register = bits >> 30 == 2;
    if (has_register && st_rv_field(bits, 25, 5)) {
        return false;
    }

    st_put(text->out, has_length ? "vsetivli" : has_register ? "vsetvl" : "vsetvli");
    st_rv_put_gap(text);
    st_put_format(text->out, "%s, ", st_rv_register_name(st_rv_field(bits, 7, 5)));
    if (has_length) {
        st_put_format(text->out, "%u, ", st_rv_field(bits, 15, 5));
    } else {
        st_put_format(text->out, "%s, ", st_rv_register_name(st_rv_field(bits, 15, 5)));
    }
    if (has_register) {
        st_put(text->out, st_rv_register_name(st_rv_field(bits, 20, 5)));
    } else {
        put_vtype(text->out, st_rv_field(bits, 20, has_length ? 10 : 11));
    }
    return true;
}

enum addressing {
    UNIT_STRIDE,
    UNORDERED,
    STRIDED,
    ORDERED,
};

/* What a unit-stride access has in rs2's place. */
enum {
    ELEMENTS = 0,
    WHOLE_REGISTERS = 8,
    MASK_BITS = 11,
    FAULT_ONLY_FIRST = 16,
};

static bool put_access_name(struct st_buffer *out, uint32_t bits, unsigned width)
{
    static const char *const infixes[] = {"", "ux", "s", "ox"};
    bool is_store = st_rv_major(bits) == ST_RV_MAJOR_STORE_FP;
    char direction = "ls"[is_store];
    unsigned fields = (bits >> 29) + 1;
    enum addressing addressing = st_rv_field(bits, 26, 2);
    unsigned kind = addressing == UNIT_STRIDE ? st_rv_field(bits, 20, 5) : ELEMENTS;

    if (kind == WHOLE_REGISTERS && bits & VM && (fields & (fields - 1)) == 0 &&
        st_rv_field(bits, 7, 5) % fields == 0 && (!is_store || width == 8)) {
        st_put_format(out, "v%c%ur", direction, fields);
        if (!is_store) {
            st_put_format(out, "e%u", width);
        }
        st_put(out, ".v");
    } else if (kind == MASK_BITS && bits & VM && fields == 1 && width == 8) {
        st_put_format(out, "v%cm.v", direction);
    } else if (kind == ELEMENTS || (kind == FAULT_ONLY_FIRST && !is_store)) {
        st_put_format(out, "v%c%s", direction, infixes[addressing]);
        if (fields > 1) {
            st_put_format(out, "seg%u", fields);
        }
        st_put_format(out, "e%s%u%s.v", addressing == UNORDERED || addressing == ORDERED ? "i" : "",
                      width, kind == ELEMENTS ? "" : "ff");
    } else {
        return false;
    }
    return true;
}

static bool put_access(struct st_rv_text *text, uint32_t bits)
{
    static const uint8_t widths[8] = {[0] = 8, [5] = 16, [6] = 32, [7] = 64};
    unsigned width = widths[st_rv_field(bits, 12, 3)];
    bool is_extended = st_rv_field(bits, 28, 1);
    enum addressing addressing = st_rv_field(bits, 26, 2);
    bool has_wide_index = (addressing == UNORDERED || addressing == ORDERED) && width > text->xlen;
    if (!width || is_extended || has_wide_index || !put_access_name(text->out, bits, width)) {
        return false;
    }

    st_rv_put_gap(text);
    st_put_format(text->out, "v%u, (%s)", st_rv_field(bits, 7, 5),
                  st_rv_register_name(st_rv_field(bits, 15, 5)));
    if (addressing == STRIDED) {
        st_put_format(text->out, ", %s", st_rv_register_name(st_rv_field(bits, 20, 5)));
    } else if (addressing != UNIT_STRIDE) {
        st_put_format(text->out, ", v%u", st_rv_field(bits, 20, 5));
    }
    st_put(text->out, bits & VM ? "" : ", v0.t");
    return true;
}

bool st_rv_put_vector(struct st_rv_text *text, uint32_t bits)
{
    if (st_rv_major(bits) != ST_RV_MAJOR_VECTOR) {
        return put_access(text, bits);
    }
    return st_rv_field(bits, 12, 3) == CONFIGURES ? put_configuration(text, bits)
                                                  : put_arithmetic(text, bits);
}
