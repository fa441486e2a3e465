/* From the decoder's names to the model's operations. */
#include "tools/trace/lib/iss/op.h"

#include <string.h>

#include "arch/riscv/encoding.h"
#include "tools/trace/lib/iss/isa.h"

#define WORD_BITS 32
#define UPPER_REGISTERS 0xffff0000U /* x16 to x31 */

struct op_row {
    const char *names; /* each is followed by a blank */
    enum st_operation operation;
    uint32_t needs;
    uint8_t variant;
};

#define BOTH(name) name ".s " name ".d "
#define AMO(name, operation)                                                                       \
    {                                                                                              \
        name ".w " name ".d ", ST_OP_AMO, ST_EXT_ZAAMO, operation                                  \
    }

static const struct op_row rows[] = {
    {"add addi addw addiw lui ", ST_OP_ADD},
    {"sub subw ", ST_OP_SUB},
    {"slt slti ", ST_OP_SLT},
    {"sltu sltiu ", ST_OP_SLTU},
    {"and andi ", ST_OP_AND},
    {"or ori ", ST_OP_OR},
    {"xor xori ", ST_OP_XOR},
    {"sll slli sllw slliw ", ST_OP_SLL},
    {"srl srli srlw srliw ", ST_OP_SRL},
    {"sra srai sraw sraiw ", ST_OP_SRA},
    {"auipc ", ST_OP_AUIPC},
    {"beq ", ST_OP_BEQ},
    {"bne ", ST_OP_BNE},
    {"blt ", ST_OP_BLT},
    {"bge ", ST_OP_BGE},
    {"bltu ", ST_OP_BLTU},
    {"bgeu ", ST_OP_BGEU},
    {"jal ", ST_OP_JAL},
    {"jalr ", ST_OP_JALR},
    {"lb lh lw ld ", ST_OP_LOAD},
    {"lbu lhu lwu ", ST_OP_LOAD_UNSIGNED},
    {"sb sh sw sd ", ST_OP_STORE},
    {"fence fence.tso ", ST_OP_FENCE},
    {"fence.i ", ST_OP_FENCE_I, ST_EXT_ZIFENCEI},

    {"unimp ", ST_OP_ILLEGAL},
    {"ecall ", ST_OP_ECALL},
    {"ebreak ", ST_OP_EBREAK},
    {"mret ", ST_OP_MRET},
    {"wfi ", ST_OP_WFI},
    {"sret ", ST_OP_SRET, ST_EXT_SUPERVISOR},
    {"sfence.vma ", ST_OP_SFENCE_VMA, ST_EXT_SUPERVISOR},
    {"sinval.vma ", ST_OP_SFENCE_VMA, ST_EXT_SVINVAL},
    {"sfence.w.inval sfence.inval.ir ", ST_OP_SFENCE_INVAL, ST_EXT_SVINVAL},
    {"csrrw csrrwi ", ST_OP_CSRRW, ST_EXT_ZICSR},
    {"csrrs csrrsi ", ST_OP_CSRRS, ST_EXT_ZICSR},
    {"csrrc csrrci ", ST_OP_CSRRC, ST_EXT_ZICSR},
    {"cbo.clean cbo.flush ", ST_OP_CBO_CLEAN, ST_EXT_ZICBOM},
    {"cbo.inval ", ST_OP_CBO_INVAL, ST_EXT_ZICBOM},
    {"cbo.zero ", ST_OP_CBO_ZERO, ST_EXT_ZICBOZ},

    {"mul mulw ", ST_OP_MUL, ST_EXT_ZMMUL},
    {"mulh ", ST_OP_MULH, ST_EXT_ZMMUL},
    {"mulhsu ", ST_OP_MULHSU, ST_EXT_ZMMUL},
    {"mulhu ", ST_OP_MULHU, ST_EXT_ZMMUL},
    {"div divw ", ST_OP_DIV, ST_EXT_M},
    {"divu divuw ", ST_OP_DIVU, ST_EXT_M},
    {"rem remw ", ST_OP_REM, ST_EXT_M},
    {"remu remuw ", ST_OP_REMU, ST_EXT_M},

    {"lr.w lr.d ", ST_OP_LR, ST_EXT_ZALRSC},
    {"sc.w sc.d ", ST_OP_SC, ST_EXT_ZALRSC},
    AMO("amoswap", ST_OP_SECOND),
    AMO("amoadd", ST_OP_ADD),
    AMO("amoxor", ST_OP_XOR),
    AMO("amoand", ST_OP_AND),
    AMO("amoor", ST_OP_OR),
    AMO("amomin", ST_OP_MIN),
    AMO("amomax", ST_OP_MAX),
    AMO("amominu", ST_OP_MINU),
    AMO("amomaxu", ST_OP_MAXU),

    {"sh1add ", ST_OP_SHADD, ST_EXT_ZBA, 1},
    {"sh2add ", ST_OP_SHADD, ST_EXT_ZBA, 2},
    {"sh3add ", ST_OP_SHADD, ST_EXT_ZBA, 3},
    {"add.uw ", ST_OP_SHADD_UW, ST_EXT_ZBA},
    {"sh1add.uw ", ST_OP_SHADD_UW, ST_EXT_ZBA, 1},
    {"sh2add.uw ", ST_OP_SHADD_UW, ST_EXT_ZBA, 2},
    {"sh3add.uw ", ST_OP_SHADD_UW, ST_EXT_ZBA, 3},
    {"slli.uw ", ST_OP_SLL_UW, ST_EXT_ZBA},
    {"andn ", ST_OP_ANDN, ST_EXT_ZBB},
    {"orn ", ST_OP_ORN, ST_EXT_ZBB},
    {"xnor ", ST_OP_XNOR, ST_EXT_ZBB},
    {"min ", ST_OP_MIN, ST_EXT_ZBB},
    {"minu ", ST_OP_MINU, ST_EXT_ZBB},
    {"max ", ST_OP_MAX, ST_EXT_ZBB},
    {"maxu ", ST_OP_MAXU, ST_EXT_ZBB},
    {"rol rolw ", ST_OP_ROL, ST_EXT_ZBB},
    {"ror rori rorw roriw ", ST_OP_ROR, ST_EXT_ZBB},
    {"clz clzw ", ST_OP_CLZ, ST_EXT_ZBB},
    {"ctz ctzw ", ST_OP_CTZ, ST_EXT_ZBB},
    {"cpop cpopw ", ST_OP_CPOP, ST_EXT_ZBB},
    {"sext.b ", ST_OP_SEXT_B, ST_EXT_ZBB},
    {"sext.h ", ST_OP_SEXT_H, ST_EXT_ZBB},
    {"zext.h ", ST_OP_ZEXT_H, ST_EXT_ZBB},
    {"orc.b ", ST_OP_ORC_B, ST_EXT_ZBB},
    {"rev8 ", ST_OP_REV8, ST_EXT_ZBB},
    {"clmul ", ST_OP_CLMUL, ST_EXT_ZBC},
    {"clmulh ", ST_OP_CLMULH, ST_EXT_ZBC},
    {"clmulr ", ST_OP_CLMULR, ST_EXT_ZBC},
    {"bclr bclri ", ST_OP_BCLR, ST_EXT_ZBS},
    {"bext bexti ", ST_OP_BEXT, ST_EXT_ZBS},
    {"binv binvi ", ST_OP_BINV, ST_EXT_ZBS},
    {"bset bseti ", ST_OP_BSET, ST_EXT_ZBS},
    {"czero.eqz ", ST_OP_CZERO_EQZ, ST_EXT_ZICOND},
    {"czero.nez ", ST_OP_CZERO_NEZ, ST_EXT_ZICOND},

    {"flw fld ", ST_OP_FLOAD},
    {"fsw fsd ", ST_OP_FSTORE},
    {BOTH("fadd"), ST_OP_FADD},
    {BOTH("fsub"), ST_OP_FSUB},
    {BOTH("fmul"), ST_OP_FMUL},
    {BOTH("fdiv"), ST_OP_FDIV},
    {BOTH("fsqrt"), ST_OP_FSQRT},
    {BOTH("fmadd"), ST_OP_FMADD},
    {BOTH("fmsub"), ST_OP_FMSUB},
    {BOTH("fnmsub"), ST_OP_FNMSUB},
    {BOTH("fnmadd"), ST_OP_FNMADD},
    {BOTH("fcvt.w") BOTH("fcvt.wu") BOTH("fcvt.l") BOTH("fcvt.lu"), ST_OP_FCVT_TO_INTEGER},
    {"fcvt.s.w fcvt.s.wu fcvt.s.l fcvt.s.lu ", ST_OP_FCVT_FROM_INTEGER},
    {"fcvt.d.w fcvt.d.wu fcvt.d.l fcvt.d.lu ", ST_OP_FCVT_FROM_INTEGER},
    {"fcvt.s.d fcvt.d.s ", ST_OP_FCVT_FLOAT, ST_EXT_D},
    {BOTH("fsgnj"), ST_OP_FSGNJ},
    {BOTH("fsgnjn"), ST_OP_FSGNJN},
    {BOTH("fsgnjx"), ST_OP_FSGNJX},
    {BOTH("fmin"), ST_OP_FMIN},
    {BOTH("fmax"), ST_OP_FMAX},
    {BOTH("feq"), ST_OP_FEQ},
    {BOTH("flt"), ST_OP_FLT},
    {BOTH("fle"), ST_OP_FLE},
    {BOTH("fclass"), ST_OP_FCLASS},
    {"fmv.x.w fmv.x.d ", ST_OP_FMV_TO_INTEGER},
    {"fmv.w.x fmv.d.x ", ST_OP_FMV_FROM_INTEGER},
};

static const struct op_row unknown = {"", ST_OP_UNKNOWN};

static bool has_name(const struct op_row *row, const char *name)
{
    size_t length = strlen(name);
    for (const char *word = row->names; *word; word = strchr(word, ' ') + 1) {
        if (strncmp(word, name, length) == 0 && word[length] == ' ') {
            return true;
        }
    }
    return false;
}

/* The decoder's names are constants, so each is searched for once. */
static const struct op_row *row_named(struct st_op_cache *cache, const char *name)
{
    const struct op_row *row = st_map_get_pointer(&cache->rows, (uintptr_t)name);
    if (row) {
        return row;
    }
    row = &unknown;
    for (size_t i = 0; i < ST_COUNT(rows) && row == &unknown; i++) {
        row = has_name(&rows[i], name) ? &rows[i] : row;
    }
    (void)st_map_put(&cache->rows, (uintptr_t)name, (uintptr_t)row);
    return row;
}

/*
 * The base ISA has a core ignore the unused fields of a fence. All ones are illegal for good, as
 * are all zeros.
 */
static const struct op_row *row_of(struct st_op_cache *cache,
                                   const struct st_rv_instruction *decoded)
{
    if (decoded->name) {
        return row_named(cache, decoded->name);
    }
    if (st_rv_minor(decoded->full) == ST_RV_MINOR_FENCE_I) {
        return row_named(cache, "fence.i");
    }
    if (st_rv_minor(decoded->full) == ST_RV_MAJOR_MISC_MEM) {
        return row_named(cache, "fence");
    }
    return decoded->full == UINT32_MAX ? row_named(cache, "unimp") : &unknown;
}

static bool works_on_words(const struct st_iss_op *op, uint32_t full, unsigned xlen)
{
    enum {
        OP_IMM_32 = 0x1b,
        OP_32 = 0x3b,
        DOUBLE_FORMAT = 1 << 25,
    };
    if (op->access_size) {
        return op->access_size < sizeof(uint64_t);
    }
    if (st_op_is_float(op)) {
        return !(full & DOUBLE_FORMAT);
    }
    bool widens = op->operation == ST_OP_SHADD_UW || op->operation == ST_OP_SLL_UW;
    return xlen == 32 ||
           ((st_rv_major(full) == OP_IMM_32 || st_rv_major(full) == OP_32) && !widens);
}

static uint32_t needs_of_form(const struct st_iss_op *op)
{
    bool is_zcb = (op->bits & 0xe003) == 0x8000 || (op->bits & 0xfc43) == 0x9c41;
    uint32_t needs = (op->size == 2 ? ST_EXT_C : 0) | (is_zcb ? ST_EXT_ZCB : 0);
    if ((op->sources | (uint64_t)1 << op->rd) & UPPER_REGISTERS) {
        needs |= ST_EXT_I;
    }
    if (st_op_is_float(op)) {
        needs |= ST_EXT_F | (op->unused_bits ? 0 : ST_EXT_D);
    }
    return needs;
}

void st_op_cache_fill(struct st_op_cache *cache, struct st_iss_op *op, uint32_t bits, unsigned xlen)
{
    struct st_rv_instruction decoded = st_rv_decode(bits, xlen);
    const struct op_row *row = row_of(cache, &decoded);
    *op = (struct st_iss_op){
        .bits = bits, .operation = (uint8_t)row->operation, .size = decoded.size};
    if (row->operation <= ST_OP_UNKNOWN) {
        return;
    }

    op->rd = decoded.rd;
    op->rs1 = decoded.rs1;
    op->rs2 = decoded.rs2;
    op->rs3 = decoded.rs3;
    op->sources = (uint64_t)1 << op->rs1 | (uint64_t)1 << op->rs2 | (uint64_t)1 << op->rs3;
    op->immediate = (int32_t)decoded.immediate;
    op->csr = decoded.csr;
    op->access_size = decoded.access_size;
    op->variant = st_op_is_float(op) ? decoded.full >> 12 & 7 : row->variant;
    op->unused_bits = works_on_words(op, decoded.full, xlen) ? WORD_BITS : 0;
    op->needs = row->needs | needs_of_form(op);
}
