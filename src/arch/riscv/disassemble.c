#include "arch/riscv/disassemble.h"

#include "arch/riscv/opcodes.h"
#include "arch/riscv/registers.h"

#define OPERAND_COLUMN 8

#define RD 0x00000f80U
#define RS1 0x000f8000U
#define RS2 0x01f00000U

/* A mask that leaves these fields free. */
#define BUT(fields) (~(uint32_t)(fields))

/* The assembler's shorthands. The first that matches wins. */
static const struct st_rv_opcode aliases[] = {
    {"nop", "", 0x00000013, BUT(0)},
    {"li", "d, i", 0x00000013, BUT(RD | 0xfff00000)},
    {"mv", "d, s", 0x00000013, BUT(RD | RS1)},
    {"mv", "d, t", 0x00000033, BUT(RD | RS2)},
    {"not", "d, s", 0xfff04013, BUT(RD | RS1)},
    {"neg", "d, t", 0x40000033, BUT(RD | RS2)},
    {"negw", "d, t", 0x4000003b, BUT(RD | RS2)},
    {"sext.w", "d, s", 0x0000001b, BUT(RD | RS1)},
    {"zext.w", "d, s", 0x0800003b, BUT(RD | RS1)},
    {"seqz", "d, s", 0x00103013, BUT(RD | RS1)},
    {"snez", "d, t", 0x00003033, BUT(RD | RS2)},
    {"sltz", "d, s", 0x00002033, BUT(RD | RS1)},
    {"sgtz", "d, t", 0x00002033, BUT(RD | RS2)},
    {"beqz", "s, b", 0x00000063, 0x707f | RS2},
    {"bnez", "s, b", 0x00001063, 0x707f | RS2},
    {"bltz", "s, b", 0x00004063, 0x707f | RS2},
    {"blez", "t, b", 0x00005063, 0x707f | RS1},
    {"bgez", "s, b", 0x00005063, 0x707f | RS2},
    {"bgtz", "t, b", 0x00004063, 0x707f | RS1},
    {"j", "j", 0x0000006f, 0xfff},
    {"jal", "j", 0x000000ef, 0xfff},
    {"ret", "", 0x00008067, BUT(0)},
    {"jr", "s", 0x00000067, BUT(RS1)},
    {"jr", "i(s)", 0x00000067, 0x7fff},
    {"jalr", "s", 0x000000e7, BUT(RS1)},
    {"jalr", "i(s)", 0x000000e7, 0x7fff},
    {"unimp", "", 0xc0001073, BUT(0)},
    {"csrr", "d, c", 0x00002073, 0x707f | RS1},
    {"csrw", "c, s", 0x00001073, 0x7fff},
    {"csrs", "c, s", 0x00002073, 0x7fff},
    {"csrc", "c, s", 0x00003073, 0x7fff},
    {"csrwi", "c, z", 0x00005073, 0x7fff},
    {"csrsi", "c, z", 0x00006073, 0x7fff},
    {"csrci", "c, z", 0x00007073, 0x7fff},
    {"fence", "", 0x0ff0000f, BUT(0)},
    {"pause", "", 0x0100000f, BUT(0)},
    {"sfence.vma", "", 0x12000073, BUT(0)},
    {"sfence.vma", "s", 0x12000073, BUT(RS1)},
};

/* These hold only if the two sources are one register. */
static const struct st_rv_opcode sign_aliases[] = {
    {"fmv.s", "D, S", 0x20000053, BUT(RD | RS1 | RS2)},
    {"fneg.s", "D, S", 0x20001053, BUT(RD | RS1 | RS2)},
    {"fabs.s", "D, S", 0x20002053, BUT(RD | RS1 | RS2)},
    {"fmv.d", "D, S", 0x22000053, BUT(RD | RS1 | RS2)},
    {"fneg.d", "D, S", 0x22001053, BUT(RD | RS1 | RS2)},
    {"fabs.d", "D, S", 0x22002053, BUT(RD | RS1 | RS2)},
    {"fmv.h", "D, S", 0x24000053, BUT(RD | RS1 | RS2)},
    {"fneg.h", "D, S", 0x24001053, BUT(RD | RS1 | RS2)},
    {"fabs.h", "D, S", 0x24002053, BUT(RD | RS1 | RS2)},
};

struct disassembly {
    struct st_buffer *out;
    struct st_rv_instruction op;
    uint64_t pc;
    unsigned xlen;
    bool is_exact;
};

static const struct st_rv_opcode *find_alias(const struct st_rv_opcode *rows, size_t count,
                                             uint32_t bits)
{
    for (size_t i = 0; i < count; i++) {
        if ((bits & rows[i].mask) == rows[i].match) {
            return &rows[i];
        }
    }
    return NULL;
}

static struct st_rv_expansion choose_form(const struct disassembly *job, uint32_t bits)
{
    if (job->is_exact && job->op.size == 2) {
        return st_rv_expand(bits, job->xlen);
    }

    uint32_t full = job->op.full;
    const struct st_rv_opcode *row = NULL;
    if (!job->is_exact) {
        row = find_alias(aliases, ST_COUNT(aliases), full);
        if (!row && job->op.rs1 == job->op.rs2) {
            row = find_alias(sign_aliases, ST_COUNT(sign_aliases), full);
        }
    }
    row = row ? row : st_rv_find_opcode(full, job->xlen);
    return (struct st_rv_expansion){row->name, row->operands, full};
}

static void put_signed(struct st_buffer *out, int64_t value)
{
    st_put(out, value < 0 ? "-" : "");
    st_put_decimal(out, (uint64_t)(value < 0 ? -value : value));
}

static void put_fence_set(struct st_buffer *out, uint32_t set)
{
    for (unsigned i = 0; i < 4; i++) {
        st_put_bytes(out, &"iorw"[i], set >> (3 - i) & 1);
    }
    st_put(out, set ? "" : "0");
}

static void put_rounding(const struct disassembly *job, bool never_rounds)
{
    static const char *const modes[] = {"rne", "rtz", "rdn", "rup", "rmm", "", "", "dyn"};
    uint32_t mode = st_rv_field(job->op.full, 12, 3);
    bool is_default = never_rounds ? mode == 0 : mode == 7 && !job->is_exact;
    if (!is_default) {
        st_put(job->out, ", ");
        st_put(job->out, modes[mode]);
    }
}

static void put_number(const struct disassembly *job, char letter)
{
    if (letter == 'u') {
        (job->is_exact ? st_put_decimal : st_put_address)(job->out, job->op.full >> 12);
    } else if ((letter == 'b' || letter == 'j') && !job->is_exact) {
        st_put_address(job->out, st_rv_target(&job->op, job->pc, job->xlen));
    } else {
        put_signed(job->out, job->op.immediate);
    }
}

static void put_operand(const struct disassembly *job, char letter)
{
    static const char register_letters[] = "dDsStTRR";
    const uint8_t registers[] = {job->op.rd, job->op.rs1, job->op.rs2, job->op.rs3};
    const char *found = strchr(register_letters, letter);
    if (found) {
        st_put(job->out, st_rv_register_name(registers[(found - register_letters) / 2]));
    } else if (strchr("iobjuhz", letter)) {
        put_number(job, letter);
    } else if (letter == 'c') {
        st_rv_put_csr(job->out, job->op.csr);
    } else if (letter == 'p' || letter == 'q') {
        put_fence_set(job->out, st_rv_field(job->op.full, letter == 'p' ? 24 : 20, 4));
    } else if (letter == 'm' || letter == 'M') {
        put_rounding(job, letter == 'M');
    } else {
        st_put_char(job->out, letter);
    }
}

void st_rv_put_gap(const struct st_rv_text *text)
{
    size_t length = text->out->bytes.count - text->start;
    bool is_short = !text->is_exact && length < OPERAND_COLUMN;
    st_put_repeated(text->out, ' ', is_short ? OPERAND_COLUMN - length : 1);
}

void st_rv_disassemble(struct st_buffer *out, uint32_t bits, uint64_t pc, unsigned xlen,
                       enum st_rv_style style)
{
    static const char *const orderings[] = {"", ".rl", ".aq", ".aqrl"};
    struct disassembly job = {out, st_rv_decode(bits, xlen), pc, xlen, style == ST_RV_EXACT};
    struct st_rv_text text = {out, out->bytes.count, job.is_exact, xlen};
    if (job.op.is_vector && st_rv_put_vector(&text, bits)) {
        return;
    }
    if (!job.op.name) {
        st_put(out, ".insn");
        st_rv_put_gap(&text);
        st_put(out, "0x");
        st_put_hex(out, job.op.size == 2 ? (uint16_t)bits : bits, 2 * job.op.size);
        return;
    }

    struct st_rv_expansion form = choose_form(&job, bits);
    st_put(out, form.name);
    if (st_rv_major(form.full) == ST_RV_MAJOR_AMO) {
        st_put(out, orderings[st_rv_field(form.full, 25, 2)]);
    }
    if (*form.operands) {
        st_rv_put_gap(&text);
    }
    for (const char *letter = form.operands; *letter; letter++) {
        put_operand(&job, *letter);
    }
}
