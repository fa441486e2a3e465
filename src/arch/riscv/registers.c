#include "arch/riscv/registers.h"

#include "arch/riscv/decode.h"
#include "base/scan.h"

static const char names[ST_RV_REGISTERS][8] = {
    "zero", "ra",  "sp",  "gp",  "tp",  "t0",  "t1",   "t2",   "s0",  "s1",  "a0",   "a1",   "a2",
    "a3",   "a4",  "a5",  "a6",  "a7",  "s2",  "s3",   "s4",   "s5",  "s6",  "s7",   "s8",   "s9",
    "s10",  "s11", "t3",  "t4",  "t5",  "t6",  "ft0",  "ft1",  "ft2", "ft3", "ft4",  "ft5",  "ft6",
    "ft7",  "fs0", "fs1", "fa0", "fa1", "fa2", "fa3",  "fa4",  "fa5", "fa6", "fa7",  "fs2",  "fs3",
    "fs4",  "fs5", "fs6", "fs7", "fs8", "fs9", "fs10", "fs11", "ft8", "ft9", "ft10", "ft11",
};

/* CSRs with adjacent numbers: the privileged specification's listing. */
static const struct {
    unsigned first;
    const char *names;
} csr_runs[] = {
    {0x001, "fflags frm fcsr"},
    {0x008, "vstart vxsat vxrm"},
    {0x00f, "vcsr"},
    {0x100, "sstatus"},
    {0x104, "sie stvec scounteren"},
    {0x10a, "senvcfg"},
    {0x140, "sscratch sepc scause stval sip"},
    {0x14d, "stimecmp"},
    {0x180, "satp"},
    {0x200, "vsstatus"},
    {0x204, "vsie vstvec"},
    {0x240, "vsscratch vsepc vscause vstval vsip"},
    {0x280, "vsatp"},
    {0x300, "mstatus misa medeleg mideleg mie mtvec mcounteren"},
    {0x30a, "menvcfg"},
    {0x310, "mstatush"},
    {0x31a, "menvcfgh"},
    {0x320, "mcountinhibit"},
    {0x340, "mscratch mepc mcause mtval mip"},
    {0x34a, "mtinst mtval2"},
    {0x600, "hstatus"},
    {0x602, "hedeleg hideleg hie htimedelta hcounteren hgeie"},
    {0x60a, "henvcfg"},
    {0x643, "htval hip hvip"},
    {0x64a, "htinst"},
    {0x680, "hgatp"},
    {0x747, "mseccfg"},
    {0x7a0, "tselect tdata1 tdata2 tdata3"},
    {0x7b0, "dcsr dpc dscratch0 dscratch1"},
    {0xb00, "mcycle"},
    {0xb02, "minstret"},
    {0xb80, "mcycleh"},
    {0xb82, "minstreth"},
    {0xc00, "cycle time instret"},
    {0xc20, "vl vtype vlenb"},
    {0xc80, "cycleh timeh instreth"},
    {0xe12, "hgeip"},
    {0xf11, "mvendorid marchid mimpid mhartid mconfigptr"},
};

/* CSRs whose names hold a number from `lowest` to `highest`, which is added to `base`. */
static const struct {
    const char *prefix;
    const char *suffix;
    unsigned base;
    unsigned lowest;
    unsigned highest;
} csr_families[] = {
    {"mhpmevent", "", 0x320, 3, 31},    {"pmpcfg", "", 0x3a0, 0, 15},
    {"pmpaddr", "", 0x3b0, 0, 63},      {"mhpmcounter", "", 0xb00, 3, 31},
    {"mhpmcounter", "h", 0xb80, 3, 31}, {"hpmcounter", "", 0xc00, 3, 31},
    {"hpmcounter", "h", 0xc80, 3, 31},
};

const char *st_rv_register_name(unsigned reg)
{
    return names[reg];
}

int st_rv_find_register(struct st_slice name)
{
    struct st_slice rest = name;
    uint64_t number;
    bool is_float = st_scan_literal(&rest, "f");
    if ((is_float || st_scan_literal(&rest, "x")) && st_scan_decimal(&rest, &number)) {
        bool is_valid = rest.length == 0 && number < ST_RV_FIRST_FLOAT;
        return is_valid ? (int)number + (is_float ? ST_RV_FIRST_FLOAT : 0) : -1;
    }

    char padded[sizeof *names] = {0};
    if (name.length == 0 || name.length >= sizeof padded) {
        return -1;
    }
    memcpy(padded, name.text, name.length);
    for (int reg = 0; reg < ST_RV_REGISTERS; reg++) {
        if (memcmp(padded, names[reg], sizeof padded) == 0) {
            return reg;
        }
    }
    return st_slice_is(name, "fp") ? ST_RV_S0 : -1;
}

void st_rv_put_csr(struct st_buffer *out, unsigned csr)
{
    for (size_t i = 0; i < ST_COUNT(csr_runs) && csr_runs[i].first <= csr; i++) {
        struct st_slice rest = st_slice_of(csr_runs[i].names);
        for (unsigned number = csr_runs[i].first; rest.length > 0; number++) {
            struct st_slice name = st_scan_word(&rest);
            if (number == csr) {
                st_put_bytes(out, name.text, name.length);
                return;
            }
        }
    }
    for (size_t i = 0; i < ST_COUNT(csr_families); i++) {
        unsigned number = csr - csr_families[i].base;
        if (number >= csr_families[i].lowest && number <= csr_families[i].highest) {
            st_put(out, csr_families[i].prefix);
            st_put_decimal(out, number);
            st_put(out, csr_families[i].suffix);
            return;
        }
    }
    st_put_address(out, csr);
}

int st_rv_find_csr(struct st_slice name)
{
    for (size_t i = 0; i < ST_COUNT(csr_runs); i++) {
        struct st_slice rest = st_slice_of(csr_runs[i].names);
        for (unsigned number = csr_runs[i].first; rest.length > 0; number++) {
            if (st_slice_equal(st_scan_word(&rest), name)) {
                return (int)number;
            }
        }
    }
    for (size_t i = 0; i < ST_COUNT(csr_families); i++) {
        struct st_slice rest = name;
        uint64_t number;
        if (st_scan_literal(&rest, csr_families[i].prefix) && st_scan_decimal(&rest, &number) &&
            st_slice_is(rest, csr_families[i].suffix) && number >= csr_families[i].lowest &&
            number <= csr_families[i].highest) {
            return (int)(csr_families[i].base + number);
        }
    }
    return -1;
}

const char *st_rv_cause_name(uint64_t cause, bool is_interrupt)
{
    static const char *const exceptions[] = {
        "instruction address misaligned",
        "instruction access fault",
        "illegal instruction",
        "breakpoint",
        "load address misaligned",
        "load access fault",
        "store address misaligned",
        "store access fault",
        "ecall from U-mode",
        "ecall from S-mode",
        "ecall from VS-mode",
        "ecall from M-mode",
        "instruction page fault",
        "load page fault",
        [15] = "store page fault",
        "double trap",
        [18] = "software check",
        "hardware error",
        "instruction guest page fault",
        "load guest page fault",
        "virtual instruction",
        "store guest page fault",
    };
    static const char *const interrupts[] = {
        [1] = "supervisor software interrupt",
        "guest software interrupt",
        "machine software interrupt",
        [5] = "supervisor timer interrupt",
        "guest timer interrupt",
        "machine timer interrupt",
        [9] = "supervisor external interrupt",
        "guest external interrupt",
        "machine external interrupt",
        [13] = "counter overflow interrupt",
    };
    if (is_interrupt) {
        return cause < ST_COUNT(interrupts) ? interrupts[cause] : NULL;
    }
    return cause < ST_COUNT(exceptions) ? exceptions[cause] : NULL;
}
