/* Intel's manual, volume 2, appendix A. */
#include "arch/effects.h"
#include "arch/x86/decode.h"

/* The DWARF numbers of x86-64. */
enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R11 = 11,
    TARGET = 17, /* no register of the machine: it holds where an indirect call or jump goes */
};

#define TWO_BYTE ST_X86_TWO_BYTE
#define INT_0X80 (-0x80)

/*
 * The general registers that each opcode writes. r: ModRM's middle. e: its operand. x: both.
 * o: the one in the opcode. R, E, X, O: the same, as a byte. a: rax. d: rax and rdx.
 * s: those of string instructions. ?: see written_by_group.
 */
static const char one_byte[] = "EeRraa..EeRraa.."
                               "EeRraa..EeRraa.."
                               "EeRraa..EeRraa.."
                               "EeRraa.........."
                               "................"
                               "........oooooooo"
                               "...r.....r.rssss"
                               "................"
                               "??.?..XxEeRrer.e"
                               ".oooooooad.....a"
                               "aa..ssss..ssssss"
                               "OOOOOOOOoooooooo"
                               "Ee....Ee........"
                               "EeEe...a.......a"
                               "sss.aa......aa.."
                               "......??......??";

static const char two_byte[] = "edrr............"
                               "..............?."
                               "ee..........rr.."
                               ".ddd............"
                               "rrrrrrrrrrrrrrrr"
                               "r..............."
                               "................"
                               "........rr....?."
                               "................"
                               "EEEEEEEEEEEEEEEE"
                               "..?.ee.....eee?r"
                               "??.e..rrr.?errrr"
                               "Xx...r.?oooooooo"
                               ".......r........"
                               "................"
                               "................";

static unsigned middle(const struct st_x86_fields *fields)
{
    return fields->extension + (fields->rex & ST_X86_REX_R ? 8U : 0);
}

static unsigned in_opcode(const struct st_x86_fields *fields)
{
    return (fields->opcode & 7) + (fields->rex & ST_X86_REX_B ? 8U : 0);
}

/* Without REX, the bytes 4 to 7 are ah, ch, dh and bh. */
static void forget(const struct st_x86_fields *fields, unsigned encoded, bool is_byte,
                   struct st_effects *out)
{
    st_add_forget(out, st_x86_dwarf_number(is_byte && !fields->rex ? encoded & 3 : encoded));
}

/* For opcodes whose prefix or extension says what they do. c: rax and the operand. */
static char written_by_group(const struct st_x86_fields *fields)
{
    unsigned extension = fields->extension;
    switch (fields->opcode & ~(unsigned)ST_X86_VECTOR) {
    case 0x80:
        return "EEEEEEE."[extension];
    case 0x81:
    case 0x83:
        return "eeeeeee."[extension];
    case 0xf6:
        return "..EEaaaa"[extension];
    case 0xf7:
        return "..eedddd"[extension];
    case 0xfe:
        return 'E';
    case 0xff:
        return "ee......"[extension];
    case TWO_BYTE | 0x1e: /* rdssp */
        return extension == 1 ? 'e' : '.';
    case TWO_BYTE | 0x7e: /* movd and movq */
        return fields->has_f3 ? '.' : 'e';
    case TWO_BYTE | 0xa2: /* cpuid */
        return 'i';
    case TWO_BYTE | 0xae: /* rdfsbase and rdgsbase */
        return "ee......"[extension];
    case TWO_BYTE | 0xba:
        return ".....eee"[extension];
    case TWO_BYTE | 0xc7: /* cmpxchg16b, rdrand and rdseed */
        return ".d....ee"[extension];
    default: /* cmpxchg */
        return 'c';
    }
}

/* Few instructions outside the first two maps write general registers. v: also VEX's register. */
static char written_by_extension(const struct st_x86_fields *fields)
{
    bool is_vector = fields->opcode & ST_X86_VECTOR;
    switch (fields->opcode & ~(unsigned)ST_X86_VECTOR) {
    case TWO_BYTE | 0x2c ... TWO_BYTE | 0x2d: /* conversions */
    case TWO_BYTE | 0x78 ... TWO_BYTE | 0x79:
    case TWO_BYTE | 0x50: /* masks, and pextrw */
    case TWO_BYTE | 0x93:
    case TWO_BYTE | 0xc5:
    case TWO_BYTE | 0xd7:
    case ST_X86_MAP_38 | 0xf0 ... ST_X86_MAP_38 | 0xf2: /* movbe, crc32, and BMI */
    case ST_X86_MAP_38 | 0xf5:
    case ST_X86_MAP_38 | 0xf7:
    case ST_X86_MAP_3A | 0xf0:
        return 'r';
    case ST_X86_MAP_38 | 0xf3:
        return 'V';
    case ST_X86_MAP_38 | 0xf6: /* mulx, adcx and adox */
        return is_vector ? 'v' : 'r';
    case TWO_BYTE | 0x7e:
        return written_by_group(fields);
    case ST_X86_MAP_3A | 0x14 ... ST_X86_MAP_3A | 0x17: /* extractions */
        return 'e';
    case ST_X86_MAP_3A | 0x60 ... ST_X86_MAP_3A | 0x63: /* comparisons of strings */
        return 's';
    default:
        return '.';
    }
}

static void forget_written(const struct st_x86_fields *fields, struct st_effects *out)
{
    unsigned opcode = fields->opcode;
    const char *table = opcode < TWO_BYTE ? one_byte : two_byte;
    char written =
        (char)(opcode < ST_X86_MAP_38 ? table[opcode & 0xff] : written_by_extension(fields));
    written = (char)(written == '?' ? written_by_group(fields) : written);
    if (written == '.') {
        return;
    }

    bool is_byte = strchr("REXO", written);
    if (strchr("rRxXv", written)) {
        forget(fields, middle(fields), is_byte, out);
    }
    if (strchr("eExXc", written) && !fields->is_memory) {
        forget(fields, fields->base, is_byte, out);
    }
    if (strchr("oOvV", written)) {
        forget(fields, strchr("vV", written) ? fields->third : in_opcode(fields), is_byte, out);
    }

    static const char *const implied[] = {
        [RAX] = "adsci", [RDX] = "di", [RCX] = "si", [RBX] = "i", [RSI] = "s", [RDI] = "s"};
    for (unsigned number = 0; number < ST_COUNT(implied); number++) {
        if (strchr(implied[number], written) || (number == RAX && opcode >> 3 == 0x90 >> 3)) {
            st_add_forget(out, number);
        }
    }
}

/* Whether the operand is at a register plus a constant. */
static bool is_plain_memory(const struct st_x86_fields *fields)
{
    return fields->is_memory && !fields->has_index && fields->base != ST_X86_NO_BASE &&
           !fields->has_short_address;
}

static void read_operand(const struct st_x86_fields *fields, uint64_t next, unsigned rd,
                         struct st_effects *out)
{
    if (!fields->is_memory) {
        st_add_sum(out, rd, st_x86_dwarf_number(fields->base), 0);
    } else if (fields->is_relative) {
        st_add_address(out, TARGET, next);
        st_add_load(out, rd, TARGET, fields->displacement);
    } else if (is_plain_memory(fields)) {
        st_add_load(out, rd, st_x86_dwarf_number(fields->base), fields->displacement);
    } else {
        st_add_forget(out, rd);
    }
}

static bool describe_control(const struct st_x86_fields *fields, uint64_t next,
                             struct st_effects *out)
{
    out->target = next + (uint64_t)fields->immediate;
    switch (fields->opcode) {
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case TWO_BYTE | 0x80 ... TWO_BYTE | 0x8f:
        out->control = ST_CONTROL_BRANCH;
        return fields->opcode >> 4 != 0xe; /* `loop` counts in rcx */
    case 0xe8:
        out->control = ST_CONTROL_CALL;
        return true;
    case 0xe9:
    case 0xeb:
        out->control = ST_CONTROL_JUMP;
        return true;
    case 0xc2:
    case 0xc3:
        out->control = ST_CONTROL_RETURN;
        out->target = (uint16_t)fields->immediate;
        return true;
    case 0xc8: /* enter */
    case 0xca ... 0xcf:
    case 0xf4:
    case TWO_BYTE | 0x07:
    case TWO_BYTE | 0x0b:
    case TWO_BYTE | 0xb9:
    case TWO_BYTE | 0xff:
        out->control = ST_CONTROL_TRAP;
        return true;
    case TWO_BYTE | 0x05:
        out->control = ST_CONTROL_SYSTEM_CALL;
        st_add_forget(out, RCX);
        st_add_forget(out, R11);
        return true;
    case 0x90:
    case TWO_BYTE | 0x1f:
        out->control = fields->rex & ST_X86_REX_B ? ST_CONTROL_NEXT : ST_CONTROL_PADDING;
        return out->control == ST_CONTROL_PADDING;
    default:
        return false;
    }
}

static void push(const struct st_x86_fields *fields, unsigned number, struct st_effects *out)
{
    st_add_store(out, number, RSP, -fields->word_size);
    st_add_sum(out, RSP, RSP, -fields->word_size);
}

static void pop(const struct st_x86_fields *fields, unsigned number, struct st_effects *out)
{
    st_add_load(out, number, RSP, 0);
    st_add_sum(out, RSP, RSP, fields->word_size);
}

static bool describe_group_5(const struct st_x86_fields *fields, uint64_t next,
                             struct st_effects *out)
{
    if (fields->extension < 2) {
        return false;
    }
    read_operand(fields, next, TARGET, out);
    if (fields->extension == 6) {
        push(fields, TARGET, out);
        return true;
    }
    out->control = fields->extension == 2   ? ST_CONTROL_CALL
                   : fields->extension == 4 ? ST_CONTROL_JUMP
                                            : ST_CONTROL_TRAP;
    out->via = TARGET;
    out->target = 0;
    return true;
}

static bool describe_stack(const struct st_x86_fields *fields, uint64_t next,
                           struct st_effects *out)
{
    switch (fields->opcode) {
    case 0x50 ... 0x57:
        push(fields, st_x86_dwarf_number(in_opcode(fields)), out);
        return true;
    case 0x58 ... 0x5f:
        pop(fields, st_x86_dwarf_number(in_opcode(fields)), out);
        return true;
    case 0x68:
    case 0x6a:
    case 0x9c:
        st_add_forget(out, TARGET);
        push(fields, TARGET, out);
        return true;
    case 0x8f:
    case 0x9d:
        pop(fields,
            fields->opcode == 0x9d || fields->is_memory ? TARGET
                                                        : st_x86_dwarf_number(fields->base),
            out);
        return true;
    case 0xc9: /* leave */
        st_add_sum(out, RSP, RBP, 0);
        pop(fields, RBP, out);
        return true;
    case 0xff:
        return describe_group_5(fields, next, out);
    default:
        return false;
    }
}

static bool describe_constant(const struct st_x86_fields *fields, struct st_effects *out)
{
    switch (fields->opcode) {
    case 0x31: /* xor */
    case 0x33:
        if (fields->is_memory || fields->base != middle(fields)) {
            return false;
        }
        st_add_sum(out, st_x86_dwarf_number(fields->base), ST_ZERO_REGISTER, 0);
        return true;
    case 0xb0:
        st_add_effect(out, ST_DO_INSERT, st_x86_dwarf_number(in_opcode(fields)), 0, 8,
                      (uint8_t)fields->immediate);
        return true;
    case 0xb8 ... 0xbf:
        st_add_sum(out, st_x86_dwarf_number(in_opcode(fields)), ST_ZERO_REGISTER,
                   fields->rex & ST_X86_REX_W ? fields->immediate : (uint32_t)fields->immediate);
        return true;
    default:
        return false;
    }
}

/* The moves and sums of whole registers. */
static bool describe_arithmetic(const struct st_x86_fields *fields, uint64_t next,
                                struct st_effects *out)
{
    unsigned opcode = fields->opcode;
    unsigned other = st_x86_dwarf_number(middle(fields));
    if (opcode == 0x8b) {
        read_operand(fields, next, other, out);
    } else if (opcode == 0x8d && fields->is_relative) {
        st_add_address(out, other, next + (uint64_t)(int64_t)fields->displacement);
    } else if (opcode == 0x8d && is_plain_memory(fields)) {
        st_add_sum(out, other, st_x86_dwarf_number(fields->base), fields->displacement);
    } else if (opcode == 0x89 && is_plain_memory(fields)) {
        st_add_store(out, other, st_x86_dwarf_number(fields->base), fields->displacement);
    } else if (!fields->is_memory) {
        unsigned own = st_x86_dwarf_number(fields->base);
        if (opcode == 0x89) {
            st_add_sum(out, own, other, 0);
        } else if (opcode == 0x01 || opcode == 0x29) {
            st_add_effect(out, opcode == 0x01 ? ST_DO_ADD : ST_DO_SUBTRACT, own, own, other, 0);
        } else if ((opcode == 0x81 || opcode == 0x83) && fields->extension % 5 == 0) {
            st_add_sum(out, own, own, fields->extension ? -fields->immediate : fields->immediate);
        }
    }
    return out->count > 0;
}

/* What only 32-bit code has. */
static bool describe_legacy(const struct st_x86_fields *fields, struct st_effects *out)
{
    if (fields->opcode >> 4 == 4) { /* inc and dec */
        st_add_forget(out, st_x86_dwarf_number(in_opcode(fields)));
    } else if (fields->opcode == 0xe8 && fields->immediate == 0) { /* to pop its own address */
        st_add_forget(out, TARGET);
        push(fields, TARGET, out);
    } else if (fields->opcode == 0xcd && fields->immediate == INT_0X80) {
        out->control = ST_CONTROL_SYSTEM_CALL;
    } else {
        return false;
    }
    return true;
}

static bool describe(struct st_cursor *in, uint64_t pc, uint8_t word_size, struct st_effects *out)
{
    struct st_x86_fields fields;
    if (!st_x86_decode(in, word_size, &fields)) {
        return false;
    }

    uint64_t next = pc + fields.size;
    bool is_word = word_size == 8 ? fields.rex & ST_X86_REX_W : !fields.is_short;
    bool is_described = (word_size == 4 && describe_legacy(&fields, out)) ||
                        describe_control(&fields, next, out) ||
                        describe_stack(&fields, next, out) ||
                        (!fields.is_short && describe_constant(&fields, out)) ||
                        (is_word && describe_arithmetic(&fields, next, out));
    if (!is_described) {
        forget_written(&fields, out);
    }
    out->size = fields.size;
    return true;
}

bool st_x86_64_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    return describe(in, pc, 8, out);
}

/* i386 numbers its registers as the encoding does. */
static void renumber(uint8_t *number)
{
    static const uint8_t numbers[] = {
        [RAX] = 0, [RCX] = 1, [RDX] = 2, [RBX] = 3, [RSP] = 4, [RBP] = 5, [RSI] = 6, [RDI] = 7};
    *number = *number < ST_COUNT(numbers) ? numbers[*number] : *number;
}

bool st_i386_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    if (!describe(in, pc, 4, out)) {
        return false;
    }
    renumber(&out->via);
    for (struct st_effect *effect = out->items; effect < out->items + out->count; effect++) {
        renumber(&effect->rd);
        if (effect->action != ST_DO_INSERT) {
            renumber(&effect->rs1);
            renumber(&effect->rs2);
        }
    }
    return true;
}
