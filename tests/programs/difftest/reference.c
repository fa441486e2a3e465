/*
 * A reference with NEMU's ABI, which shares nothing with the example emulator. It runs RV32IM, and
 * a little of RV64 and C. Like NEMU's own, it aborts when its memory is read, unless READABLE is
 * set. CSRS_BEFORE and CSRS_AFTER put four CSRs into its register block, as students do.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if XLEN == 32
typedef uint32_t word;
typedef int32_t signed_word;
#else
typedef uint64_t word;
typedef int64_t signed_word;
#endif
#ifndef REGISTERS
#define REGISTERS 32
#endif

enum { MSTATUS = 0x300, MTVEC = 0x305, MEPC = 0x341, MCAUSE, MTVAL };

static word x[32], pc = 0x80000000, csr[4096];
static uint8_t ram[16 << 20];
struct { uint64_t address, size, value; } last_store;

static uint8_t *at(word address, size_t size)
{
    if (address - 0x80000000 > sizeof ram - size) abort();
    return ram + (address - 0x80000000);
}

static word load(word address, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, at(address, size), size);
    return value;
}

static void store(word address, size_t size, uint64_t value)
{
    memcpy(at(address, size), &value, size);
    last_store.address = address, last_store.size = size, last_store.value = value;
}

static word enter(word cause, word value)
{
    csr[MEPC] = pc, csr[MCAUSE] = cause, csr[MTVAL] = value;
    csr[MSTATUS] = 0x1800 | (csr[MSTATUS] & 8) << 4;
    return csr[MTVEC];
}

#define IS(mask, match) else if ((i & (mask)) == (match))
#define R(match) IS(0xfe00707f, match)
#define I(match) IS(0x707f, match)
#define SHIFT(match) IS(0xfc00707f, match)

static void step(void)
{
    uint32_t i = load(pc, 4);
    word a = x[i >> 15 & 31], b = x[i >> 20 & 31], next = pc + 4, unused, *d = &x[i >> 7 & 31];
    signed_word sa = a, sb = b, top = (int32_t)i >> 31, imm = (int32_t)i >> 20;
    word put = a + ((imm & ~31) | (i >> 7 & 31)), *c = &csr[i >> 20], old = *c;
    word taken = pc + ((top & ~0xfff) | (i << 4 & 0x800) | (i >> 20 & 0x7e0) | (i >> 7 & 0x1e));
    d = d == x ? &unused : d;

    if ((i & 0xffff) == 1) next = pc + 2;
    IS(0xe003, 0xc002) store(x[2] + ((i >> 7 & 0x3c) | (i >> 1 & 0xc0)), 4, x[i >> 2 & 31]), next = pc + 2;
    IS(0x7f, 0x37) *d = (int32_t)(i & ~0xfffu);
    IS(0x7f, 0x17) *d = pc + (int32_t)(i & ~0xfffu);
    IS(0x7f, 0x6f) *d = next, next = pc + ((top & ~0xfffff) | (i & 0xff000) | (i >> 9 & 0x800) | (i >> 20 & 0x7fe));
    I(0x0067) *d = next, next = (a + imm) & ~(word)1;
    I(0x0063) next = a == b ? taken : next;
    I(0x1063) next = a != b ? taken : next;
    I(0x4063) next = sa < sb ? taken : next;
    I(0x5063) next = sa >= sb ? taken : next;
    I(0x6063) next = a < b ? taken : next;
    I(0x7063) next = a >= b ? taken : next;
    I(0x0003) *d = (int8_t)load(a + imm, 1);
    I(0x1003) *d = (int16_t)load(a + imm, 2);
    I(0x2003) *d = (int32_t)load(a + imm, 4);
    I(0x4003) *d = load(a + imm, 1);
    I(0x5003) *d = load(a + imm, 2);
    IS(0x407f, 0x0023) store(put, 1 << (i >> 12 & 3), b);
    I(0x0013) *d = a + imm;
    I(0x2013) *d = sa < imm;
    I(0x3013) *d = a < (word)imm;
    I(0x4013) *d = a ^ imm;
    I(0x6013) *d = a | imm;
    I(0x7013) *d = a & imm;
    SHIFT(0x00001013) *d = a << imm;
    SHIFT(0x00005013) *d = a >> imm;
    SHIFT(0x40005013) *d = sa >> (imm & 63);
    R(0x00000033) *d = a + b;
    R(0x40000033) *d = a - b;
    R(0x00001033) *d = a << b % XLEN;
    R(0x00002033) *d = sa < sb;
    R(0x00003033) *d = a < b;
    R(0x00004033) *d = a ^ b;
    R(0x00005033) *d = a >> b % XLEN;
    R(0x40005033) *d = sa >> b % XLEN;
    R(0x00006033) *d = a | b;
    R(0x00007033) *d = a & b;
    R(0x02000033) *d = a * b;
    R(0x02001033) *d = (__int128)sa * sb >> XLEN;
    R(0x02002033) *d = (__int128)sa * b >> XLEN;
    R(0x02003033) *d = (unsigned __int128)a * b >> XLEN;
    R(0x02004033) *d = !b ? ~(word)0 : sb == -1 ? -a : (word)(sa / sb);
    R(0x02005033) *d = !b ? ~(word)0 : a / b;
    R(0x02006033) *d = !b ? a : sb == -1 ? 0 : (word)(sa % sb);
    R(0x02007033) *d = !b ? a : a % b;
    IS(0xc000307f, 0xc0001073) next = enter(2, i);
    I(0x1073) *c = a, *d = old;
    I(0x2073) *c |= a, *d = old;
    I(0x3073) *c &= ~a, *d = old;
    I(0x6073) *c |= i >> 15 & 31, *d = old;
    I(0x7073) *c &= ~(word)(i >> 15 & 31), *d = old;
    IS(~0u, 0x00000073) next = enter(11, 0);
    IS(~0u, 0x30200073) next = csr[MEPC], csr[MSTATUS] = 0x80 | (csr[MSTATUS] >> 4 & 8);
    IS(~0u, 0x10500073);
    else next = enter(2, i);
    pc = next;
}

void difftest_init(int port)
{
}

void difftest_memcpy(uint32_t address, void *bytes, size_t size, bool to_ref)
{
#ifndef READABLE
    if (!to_ref) abort();
#endif
    to_ref ? memcpy(at(address, size), bytes, size) : memcpy(bytes, at(address, size), size);
}

void difftest_regcpy(word *block, bool to_ref)
{
#define COPY(value) (to_ref ? ((value) = *block++) : (*block++ = (value)))
    for (int n = 0; n < REGISTERS; n++) COPY(x[n]);
#ifdef CSRS_BEFORE
    COPY(csr[MSTATUS]), COPY(csr[MTVEC]), COPY(csr[MEPC]), COPY(csr[MCAUSE]);
#endif
    COPY(pc);
#ifdef CSRS_AFTER
    COPY(csr[MSTATUS]), COPY(csr[MTVEC]), COPY(csr[MEPC]), COPY(csr[MCAUSE]);
#endif
}

void difftest_exec(uint64_t count)
{
    while (count--) step();
}

#ifndef INCOMPLETE
void difftest_raise_intr(uint64_t cause)
{
    pc = enter(cause, 0);
}
#endif

#ifdef XIANGSHAN
void difftest_guided_exec(void *guide)
{
}
#endif
