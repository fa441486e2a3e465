/* The interpreter. Each test of m->bug plants a bug; without those lines it is simply correct. */
#include "machine.h"

enum opcode {
    LOAD = 0x03,
    FENCE = 0x0f,
    OP_IMM = 0x13,
    AUIPC = 0x17,
    STORE = 0x23,
    OP = 0x33,
    LUI = 0x37,
    BRANCH = 0x63,
    JALR = 0x67,
    JAL = 0x6f,
    SYSTEM = 0x73,
};

enum {
    ECALL = 0x00000073,
    EBREAK = 0x00100073,
    WFI = 0x10500073,
    MRET = 0x30200073,
};

enum cause {
    MISALIGNED_JUMP = 0,
    FETCH_FAULT = 1,
    ILLEGAL_INSTRUCTION = 2,
    BREAKPOINT = 3,
    LOAD_FAULT = 5,
    STORE_FAULT = 7,
    ENVIRONMENT_CALL = 11,
};

#define TIMER_INTERRUPT 0x80000007U
#define TIMER_BIT 0x80U /* in mie and mip */
#define STATUS_MIE 0x8U
#define STATUS_MPIE 0x80U
#define STATUS_MPP 0x1800U
#define A0 10

static uint32_t field(uint32_t bits, unsigned high, unsigned low)
{
    return bits << (31 - high) >> (31 - high + low);
}

static uint32_t sign_extend(uint32_t value, unsigned width)
{
    return (uint32_t)((int32_t)(value << (32 - width)) >> (32 - width));
}

static void write_rd(struct machine *m, uint32_t bits, uint32_t value)
{
    unsigned rd = field(bits, 11, 7);
    if (rd != 0 || (m->bug == BUG_ZERO && field(bits, 6, 0) == OP)) {
        m->x[rd] = value;
        symtrail_trace_register(m->trace, rd, value);
    }
}

static void trap(struct machine *m, uint32_t cause, uint32_t value)
{
    if (m->mtvec == 0 && cause == BREAKPOINT) { /* how a program ends on NEMU */
        m->state = HALTED;
        m->exit_code = m->x[A0];
        symtrail_difftest_skip_ref(m->difftest);
        return;
    }
    if (m->mtvec == 0) {
        m->state = FAILED;
        snprintf(m->failure, sizeof m->failure, "a trap has no handler: mcause %#x, mtval %#x",
                 cause, value);
    }

    m->mepc = m->pc;
    m->mcause = cause;
    m->mtval = value;
    m->mstatus = STATUS_MPP | (m->mstatus & STATUS_MIE ? STATUS_MPIE : 0);
    bool is_vectored = (m->mtvec & 1) && cause == TIMER_INTERRUPT;
    m->next_pc = (m->mtvec & ~3U) + (is_vectored ? 4 * cause : 0);
    symtrail_trace_trap(m->trace, cause, m->pc, value);
}

/* False if it traps instead. */
static bool jump(struct machine *m, uint32_t target)
{
    if (target & 2) {
        trap(m, MISALIGNED_JUMP, target);
        return false;
    }
    m->next_pc = target;
    return true;
}

static uint32_t compute(const struct machine *m, unsigned funct3, bool is_variant, uint32_t a,
                        uint32_t b)
{
    switch (funct3) {
    case 0:
        if (is_variant) {
            return m->bug == BUG_SUB ? b - a : a - b;
        }
        return a + b;
    case 1:
        return m->bug == BUG_SLL && b > 31 ? 0 : a << (b & 31);
    case 2:
        return (int32_t)a < (int32_t)b;
    case 3:
        return a < b;
    case 4:
        return a ^ b;
    case 5:
        return is_variant && m->bug != BUG_SRA ? (uint32_t)((int32_t)a >> (b & 31)) : a >> (b & 31);
    case 6:
        return a | b;
    default:
        return a & b;
    }
}

/* In 64 bits, INT_MIN / -1 does not overflow, and its low half is what RISC-V asks for. */
static uint32_t multiply(const struct machine *m, unsigned funct3, uint32_t a, uint32_t b)
{
    int64_t signed_a = (int32_t)a;
    int64_t signed_b = (int32_t)b;
    uint32_t by_zero = m->bug == BUG_DIV_ZERO ? 0 : UINT32_MAX;
    switch (funct3) {
    case 0:
        return a * b;
    case 1:
        return (
            uint32_t)((m->bug == BUG_MULH ? (uint64_t)a * b : (uint64_t)(signed_a * signed_b)) >>
                      32);
    case 2:
        return (uint32_t)(signed_a * b >> 32);
    case 3:
        return (uint32_t)((uint64_t)a * b >> 32);
    case 4:
        return b ? (uint32_t)(signed_a / signed_b) : by_zero;
    case 5:
        return b ? a / b : by_zero;
    case 6:
        if (m->bug == BUG_REM_OVERFLOW && signed_a == INT32_MIN && signed_b == -1) {
            return a;
        }
        return b ? (uint32_t)(signed_a % signed_b) : a;
    default:
        return b ? a % b : a;
    }
}

/* From here on, a function that is given `bits` is false if they are no legal instruction. */

static bool run_op(struct machine *m, uint32_t bits, unsigned funct3, uint32_t a, uint32_t b)
{
    unsigned funct7 = field(bits, 31, 25);
    if (funct7 == 1) {
        write_rd(m, bits, multiply(m, funct3, a, b));
    } else if (funct7 == 0 || (funct7 == 0x20 && (funct3 == 0 || funct3 == 5))) {
        write_rd(m, bits, compute(m, funct3, funct7 != 0, a, b));
    } else {
        return false;
    }
    return true;
}

static bool run_op_imm(struct machine *m, uint32_t bits, unsigned funct3, uint32_t a)
{
    unsigned funct7 = field(bits, 31, 25);
    bool is_srai = funct3 == 5 && funct7 == 0x20;
    if ((funct3 == 1 || funct3 == 5) && funct7 != 0 && !is_srai) {
        return false;
    }
    uint32_t b = m->bug == BUG_SLTIU && funct3 == 3 ? bits >> 20 : sign_extend(bits >> 20, 12);
    write_rd(m, bits, compute(m, funct3, is_srai, a, b));
    return true;
}

static bool run_load(struct machine *m, uint32_t bits, unsigned funct3, uint32_t base)
{
    if (funct3 == 3 || funct3 > 5) {
        return false;
    }
    unsigned size = 1U << (funct3 & 3);
    bool is_signed = funct3 < 4;
    if ((m->bug == BUG_LB && funct3 == 0) || (m->bug == BUG_LHU && funct3 == 5)) {
        is_signed = !is_signed;
    }

    uint32_t address = base + sign_extend(bits >> 20, 12);
    uint32_t value;
    if (bus_load(m, address, size, &value)) {
        write_rd(m, bits, is_signed ? sign_extend(value, 8 * size) : value);
    } else {
        trap(m, LOAD_FAULT, address);
    }
    return true;
}

static bool run_store(struct machine *m, uint32_t bits, unsigned funct3, uint32_t base,
                      uint32_t value)
{
    if (funct3 > 2) {
        return false;
    }
    unsigned size = m->bug == BUG_SH && funct3 == 1 ? 4 : 1U << funct3;
    uint32_t offset = field(bits, 31, 25) << 5 | field(bits, 11, 7);
    uint32_t address = base + (m->bug == BUG_STORE_OFFSET ? offset : sign_extend(offset, 12));
    if (!bus_store(m, address, size, value)) {
        trap(m, STORE_FAULT, address);
    }
    return true;
}

static bool run_branch(struct machine *m, uint32_t bits, unsigned funct3, uint32_t a, uint32_t b)
{
    bool is_taken;
    switch (funct3) {
    case 0:
        is_taken = a == b;
        break;
    case 1:
        is_taken = a != b;
        break;
    case 4:
        is_taken = (int32_t)a < (int32_t)b;
        break;
    case 5:
        is_taken = m->bug == BUG_BGE ? (int32_t)a > (int32_t)b : (int32_t)a >= (int32_t)b;
        break;
    case 6:
        is_taken = m->bug == BUG_BLTU ? (int32_t)a < (int32_t)b : a < b;
        break;
    case 7:
        is_taken = a >= b;
        break;
    default:
        return false;
    }
    if (is_taken) {
        uint32_t offset = field(bits, 31, 31) << 12 | field(bits, 7, 7) << 11 |
                          field(bits, 30, 25) << 5 | field(bits, 11, 8) << 1;
        jump(m, m->pc + sign_extend(offset, 13));
    }
    return true;
}

static bool run_jal(struct machine *m, uint32_t bits)
{
    uint32_t offset = field(bits, 31, 31) << 20 | field(bits, 19, 12) << 12 |
                      field(bits, 20, 20) << 11 | field(bits, 30, 21) << 1;
    if (jump(m, m->pc + sign_extend(offset, 21))) {
        write_rd(m, bits, m->pc + 4);
    }
    return true;
}

static bool run_jalr(struct machine *m, uint32_t bits, uint32_t base)
{
    if (m->bug == BUG_JALR_LINK && field(bits, 11, 7) == field(bits, 19, 15)) {
        base = m->pc + 4;
    }
    uint32_t target = base + sign_extend(bits >> 20, 12);
    if (jump(m, m->bug == BUG_JALR_BIT ? target : target & ~1U)) {
        write_rd(m, bits, m->pc + 4);
    }
    return true;
}

/* A CSR that keeps what is written to it, and in *mask the bits that it has; or NULL. */
static uint32_t *find_csr(struct machine *m, unsigned number, uint32_t *mask)
{
    *mask = UINT32_MAX;
    switch (number) {
    case 0x300:
        *mask = STATUS_MIE | STATUS_MPIE | STATUS_MPP;
        return &m->mstatus;
    case 0x304:
        *mask = TIMER_BIT;
        return &m->mie;
    case 0x305:
        return &m->mtvec;
    case 0x340:
        return &m->mscratch;
    case 0x341:
        return &m->mepc;
    case 0x342:
        return &m->mcause;
    case 0x343:
        return &m->mtval;
    default:
        return NULL;
    }
}

/* The CSRs that differ from one machine to the next. */
static bool read_own_csr(const struct machine *m, unsigned number, uint32_t *value)
{
    bool is_counter = (number >> 8 == 0xb || number >> 8 == 0xc) && (number & 0x7f) <= 2;
    if (is_counter) { /* cycle, time and instret, and their upper halves */
        *value = (uint32_t)(number & 0x80 ? m->time >> 32 : m->time);
    } else if (number == 0x344) { /* mip */
        *value = m->time >= m->alarm ? TIMER_BIT : 0;
    } else if (number == 0x301) { /* misa */
        *value = 0x40001100;
    } else if (number >= 0xf11 && number <= 0xf14) { /* mvendorid to mhartid */
        *value = 0;
    } else {
        return false;
    }
    return true;
}

static bool run_csr(struct machine *m, uint32_t bits, unsigned funct3, uint32_t a)
{
    bool writes = (funct3 & 3) == 1 || field(bits, 19, 15) != 0;
    if (writes && field(bits, 31, 30) == 3) { /* a read-only CSR: `unimp` is such a write */
        return false;
    }

    uint32_t mask;
    uint32_t old;
    uint32_t *csr = find_csr(m, bits >> 20, &mask);
    if (csr) {
        uint32_t operand = funct3 & 4 ? field(bits, 19, 15) : a;
        unsigned operation = funct3 & 3;
        old = *csr;
        *csr = mask & (operation == 1 ? operand : operation == 2 ? old | operand : old & ~operand);
    } else if (read_own_csr(m, bits >> 20, &old)) {
        symtrail_difftest_skip_ref(m->difftest);
    } else {
        return false;
    }
    write_rd(m, bits, old);
    return true;
}

static bool run_system(struct machine *m, uint32_t bits)
{
    switch (bits) {
    case ECALL:
        trap(m, ENVIRONMENT_CALL, 0);
        return true;
    case EBREAK:
        trap(m, BREAKPOINT, 0);
        return true;
    case MRET:
        m->mstatus = STATUS_MPIE | (m->mstatus & STATUS_MPIE ? STATUS_MIE : 0);
        m->next_pc = m->mepc;
        return true;
    default:
        return bits == WFI; /* which may return at once */
    }
}

static bool execute(struct machine *m, uint32_t bits)
{
    unsigned funct3 = field(bits, 14, 12);
    uint32_t a = m->x[field(bits, 19, 15)];
    uint32_t b = m->x[field(bits, 24, 20)];
    switch (field(bits, 6, 0)) {
    case LUI:
        write_rd(m, bits, bits & 0xfffff000);
        return true;
    case AUIPC:
        write_rd(m, bits, m->pc + (bits & 0xfffff000));
        return true;
    case OP:
        return run_op(m, bits, funct3, a, b);
    case OP_IMM:
        return run_op_imm(m, bits, funct3, a);
    case LOAD:
        return run_load(m, bits, funct3, a);
    case STORE:
        return run_store(m, bits, funct3, a, b);
    case BRANCH:
        return run_branch(m, bits, funct3, a, b);
    case JAL:
        return run_jal(m, bits);
    case JALR:
        return funct3 == 0 && run_jalr(m, bits, a);
    case FENCE:
        return funct3 <= 1;
    case SYSTEM:
        return funct3 & 3 ? run_csr(m, bits, funct3, a) : run_system(m, bits);
    default:
        return false;
    }
}

/* This and the next are false if DiffTest finds a difference. */
static bool take_interrupt(struct machine *m)
{
    trap(m, TIMER_INTERRUPT, 0);
    m->pc = m->next_pc;
    return symtrail_difftest_interrupt(m->difftest, TIMER_INTERRUPT, m->pc);
}

static bool step(struct machine *m)
{
    uint32_t pc = m->pc;
    uint32_t bits = 0;
    bool is_fetched = bus_fetch(m, pc, &bits);
    symtrail_trace_instruction(m->trace, pc, bits);

    m->next_pc = pc + 4;
    if (!is_fetched) {
        trap(m, FETCH_FAULT, pc);
    } else if (!execute(m, bits)) {
        trap(m, ILLEGAL_INSTRUCTION, bits);
    }
    m->pc = m->next_pc;
    m->time++;
    return symtrail_difftest_step(m->difftest, pc, bits, m->pc);
}

void run(struct machine *m, uint64_t limit)
{
    while (m->state == RUNNING && m->time < limit) {
        bool is_due = m->time >= m->alarm && (m->mstatus & STATUS_MIE) && (m->mie & TIMER_BIT);
        if (!(is_due ? take_interrupt(m) : step(m))) {
            m->state = FAILED;
            snprintf(m->failure, sizeof m->failure, "%s", symtrail_difftest_failure(m->difftest));
        }
    }
}
