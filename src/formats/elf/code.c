#include "formats/elf/code.h"

#define CALL_BYTES 8 /* x86's longest without prefixes has 7; the others need two instructions */
#define LONGEST_TRAMPOLINE 9
#define LONGEST_SCANNED 4096

/* A debug file's segments hold no bytes, or not those of the code, so sections go first. */
static struct st_code_span find_code(const struct st_elf *elf, uint64_t elf_addr)
{
    for (size_t i = 0; elf && elf->type != ET_REL && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (elf_addr - section->elf_addr < section->size && (section->flags & SHF_EXECINSTR) &&
            section->type == SHT_PROGBITS) {
            return (struct st_code_span){section->elf_addr, section->size, section->file_offset};
        }
    }
    for (size_t i = 0; elf && elf->section_count == 0 && i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && (segment->flags & PF_X) &&
            elf_addr - segment->elf_addr < segment->file_size) {
            return (struct st_code_span){segment->elf_addr, segment->file_size,
                                         segment->file_offset};
        }
    }
    return (struct st_code_span){0};
}

ST_INLINE size_t read_in_span(const struct st_elf *elf, struct st_code_span *span,
                              uint64_t elf_addr, void *to, size_t size)
{
    if (elf_addr - span->elf_addr >= span->size) {
        *span = find_code(elf, elf_addr);
    }

    struct st_error ignored;
    uint64_t offset = elf_addr - span->elf_addr;
    size = span->size ? (size_t)st_min((uint64_t)size, span->size - offset) : 0;
    offset += span->file_offset;
    if (elf && elf->file->bytes && st_fits(offset, size, elf->file->size)) {
        memcpy(to, elf->file->bytes + offset, size); /* a system call for each frame would show */
        return size;
    }
    return size && st_file_read(elf->file, offset, to, size, &ignored) ? size : 0;
}

size_t st_elf_read_code(const struct st_elf *elf, uint64_t elf_addr, void *to, size_t size)
{
    return read_in_span(elf, &(struct st_code_span){0}, elf_addr, to, size);
}

static uint64_t sign_extend(uint64_t bits, unsigned width)
{
    return (uint64_t)((int64_t)(bits << (64 - width)) >> (64 - width));
}

/* Of an instruction that has one byte of opcode, then ModRM and perhaps SIB. */
static unsigned x86_size(uint8_t modrm, uint8_t sib)
{
    unsigned mod = modrm >> 6;
    bool has_sib = mod != 3 && (modrm & 7) == 4;
    bool has_no_base = mod == 0 && ((has_sib ? sib : modrm) & 7) == 5;
    return 2U + has_sib + (mod == 1 ? 1 : mod == 2 || has_no_base ? 4 : 0);
}

/* E8 with a 32-bit distance, or FF /2 in any of its lengths. */
static enum st_call_kind x86_call(const uint8_t *end, uint64_t *distance)
{
    if (end[-5] == 0xe8) {
        *distance = sign_extend(st_load32(end - 4, false), 32);
        return ST_CALL_DIRECT;
    }
    for (unsigned size = 2; size < CALL_BYTES; size++) {
        const uint8_t *at = end - size;
        if (at[0] == 0xff && (at[1] & 0x38) == 0x10 &&
            x86_size(at[1], size > 2 ? at[2] : 0) == size) {
            return ST_CALL_INDIRECT;
        }
    }
    return ST_CALL_NONE;
}

/* BL, or BLR with or without pointer authentication. */
static enum st_call_kind aarch64_call(uint32_t word, uint64_t *distance)
{
    *distance = sign_extend(word, 26) * 4 - 4;
    if (word >> 26 == 0x25) {
        return ST_CALL_DIRECT;
    }
    return (word & 0xfeff0000) == 0xd63f0000 ? ST_CALL_INDIRECT : ST_CALL_NONE;
}

/* JAL or JALR that links; C.JALR; or RV32's C.JAL. */
static bool is_riscv_call(uint32_t word, bool is_64)
{
    uint32_t half = word >> 16;
    return ((word & 0x77) == 0x67 && (word & 0xf80)) ||
           ((half & 0xf07f) == 0x9002 && (half & 0xf80)) || (!is_64 && (half & 0xe003) == 0x2001);
}

/* Unwinders clear the Thumb bit, so the code may be of either instruction set. */
static bool is_arm_call(uint32_t before, uint32_t word, uint64_t elf_addr)
{
    bool is_thumb = (word & 0xc000f800) == 0xc000f000 || /* BL, BLX */
                    (word & 0xff870000) == 0x47800000;   /* BLX Rm */
    bool is_arm = (word & 0x0f000000) == 0x0b000000 ||   /* BL */
                  (word & 0xfe000000) == 0xfa000000 ||   /* BLX */
                  (word & 0x0ffffff0) == 0x012fff30 ||   /* BLX Rm */
                  (before & 0x0fffffff) == 0x01a0e00f;   /* MOV LR, PC, and then any jump */
    return is_thumb || (is_arm && elf_addr % 4 == 0);
}

static enum st_call_kind decode_call(const struct st_elf *elf, const uint8_t code[CALL_BYTES],
                                     uint64_t elf_addr, uint64_t *distance)
{
    uint32_t word = st_load32(code + CALL_BYTES - 4, false);
    switch (elf->machine) {
    case EM_X86_64:
    case EM_386:
        return x86_call(code + CALL_BYTES, distance);
    case EM_AARCH64:
        return aarch64_call(word, distance);
    case EM_RISCV:
        return is_riscv_call(word, elf->is_64) ? ST_CALL_INDIRECT : ST_CALL_NONE;
    case EM_ARM:
        return is_arm_call(st_load32(code, false), word, elf_addr) ? ST_CALL_INDIRECT
                                                                   : ST_CALL_NONE;
    default:
        return ST_CALL_UNKNOWN;
    }
}

static uint64_t without_thumb_bit(const struct st_elf *elf, uint64_t elf_addr)
{
    return elf && elf->machine == EM_ARM ? elf_addr & ~(uint64_t)1 : elf_addr;
}

enum st_call_kind st_elf_call_in_span(const struct st_elf *elf, struct st_code_span *recent,
                                      uint64_t elf_addr, uint64_t *target)
{
    uint8_t code[CALL_BYTES];
    elf_addr = without_thumb_bit(elf, elf_addr);
    if (read_in_span(elf, recent, elf_addr - sizeof code, code, sizeof code) < sizeof code ||
        elf->big_endian) {
        return ST_CALL_UNKNOWN;
    }

    uint64_t distance = 0;
    enum st_call_kind kind = decode_call(elf, code, elf_addr, &distance);
    *target = elf_addr + distance;
    return kind;
}

uint64_t st_elf_addr_in_call(const struct st_elf *elf, uint64_t elf_addr)
{
    switch (elf ? elf->machine : EM_NONE) {
    case EM_AARCH64:
        return elf_addr - 4;
    case EM_ARM:
    case EM_RISCV:
        return without_thumb_bit(elf, elf_addr) - 2; /* the shortest call */
    default:
        return elf_addr - 1;
    }
}

uint64_t st_elf_addr_after_call(const struct st_elf *elf, uint64_t elf_addr)
{
    uint64_t next = (elf_addr | 1) + 1;
    uint64_t target;
    switch (elf ? elf->machine : EM_NONE) {
    case EM_AARCH64:
        return (elf_addr | 3) + 1;
    case EM_ARM:
    case EM_RISCV:
        /* Some writers go back by 2 bytes, and some by 4. */
        return st_elf_call_before(elf, next, &target) == ST_CALL_NONE &&
                       st_elf_call_before(elf, next + 2, &target) != ST_CALL_NONE
                   ? next + 2
                   : next;
    default:
        return elf_addr + 1;
    }
}

struct scan {
    uint8_t code[LONGEST_SCANNED + CALL_BYTES];
    size_t size;
    uint64_t callee; /* like a branch's target, from the function's start */
};

/* Where instructions begin is not known, so each byte is taken for an opcode. */
static bool x86_may_reach(const struct scan *scan)
{
    bool found = false;
    for (size_t at = 0; at < scan->size; at++) {
        const uint8_t *op = scan->code + at;
        uint64_t far = at + 5 + sign_extend(st_load32(op + 1, false), 32);
        uint64_t near = at + 2 + sign_extend(op[1], 8);
        bool is_far_jump = op[0] == 0xe9 || (at > 0 && op[-1] == 0x0f && op[0] >> 4 == 8);
        found |= (op[0] == 0xe8 && far == scan->callee) || (is_far_jump && far >= scan->size) ||
                 (op[0] == 0xeb && near >= scan->size) || (op[0] == 0xff && (op[1] & 0x38) == 0x20);
    }
    return found;
}

static bool aarch64_may_reach(const struct scan *scan)
{
    bool found = false;
    for (size_t at = 0; at < scan->size; at += 4) {
        uint32_t word = st_load32(scan->code + at, false);
        uint64_t target = at + sign_extend(word, 26) * 4;
        found |= (word >> 26 == 0x25 && target == scan->callee) || /* BL */
                 (word >> 26 == 0x05 && target >= scan->size) ||   /* B */
                 (word & 0xfeff0000) == 0xd61f0000;                /* BR */
    }
    return found;
}

bool st_elf_may_reach(const struct st_elf *elf, uint64_t start, uint64_t size, uint64_t callee)
{
    struct scan scan = {.size = (size_t)size, .callee = callee - start};
    if (size == 0 || size > LONGEST_SCANNED ||
        st_elf_read_code(elf, start, scan.code, scan.size) < size) {
        return true;
    }
    if (elf->machine == EM_X86_64 || elf->machine == EM_386) {
        return x86_may_reach(&scan);
    }
    return elf->machine != EM_AARCH64 || aarch64_may_reach(&scan);
}

bool st_elf_is_signal_return(const struct st_elf *elf, uint64_t elf_addr)
{
    /* Each loads the number of sigreturn or rt_sigreturn, and makes the system call. */
    static const struct trampoline {
        uint16_t machine;
        uint8_t size;
        uint8_t code[LONGEST_TRAMPOLINE];
    } trampolines[] = {
        {EM_X86_64, 9, {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}},
        {EM_X86_64, 7, {0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05}},
        {EM_386, 8, {0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80}},
        {EM_386, 7, {0xb8, 0xad, 0, 0, 0, 0xcd, 0x80}},
        {EM_AARCH64, 8, {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4}},
        {EM_RISCV, 8, {0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0}},
        {EM_ARM, 8, {0x77, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef}},
        {EM_ARM, 8, {0xad, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef}},
        {EM_ARM, 6, {0x4f, 0xf0, 0x77, 0x07, 0, 0xdf}}, /* Thumb */
        {EM_ARM, 6, {0x4f, 0xf0, 0xad, 0x07, 0, 0xdf}},
        {EM_ARM, 4, {0x77, 0x27, 0, 0xdf}},
        {EM_ARM, 4, {0xad, 0x27, 0, 0xdf}},
    };
    uint8_t code[LONGEST_TRAMPOLINE];
    size_t size = st_elf_read_code(elf, without_thumb_bit(elf, elf_addr), code, sizeof code);
    for (size_t i = 0; size && i < ST_COUNT(trampolines); i++) {
        const struct trampoline *known = &trampolines[i];
        if (known->machine == elf->machine && known->size <= size &&
            memcmp(code, known->code, known->size) == 0) {
            return true;
        }
    }
    return false;
}
