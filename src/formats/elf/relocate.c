#include "formats/elf/relocate.h"

#include <inttypes.h>

#include "formats/elf/sections.h"
#include "formats/elf/symbols.h"

#define MACHINE_LOONGARCH 258
#define MAX_LEB_BYTES 10

enum operation {
    SET,
    ADD,
    SUBTRACT
};

#define ULEB 0 /* in place of a number of bits */

/*
 * What the psABI of each machine says of the relocations that addresses and offsets in DWARF use.
 * The others in debug sections locate thread-local variables, which no lookup reads.
 */
static const struct relocation_rule {
    uint16_t machine;
    uint16_t type;
    uint8_t operation;
    uint8_t bits;
} rules[] = {
    {EM_X86_64, R_X86_64_64, SET, 64},
    {EM_X86_64, R_X86_64_32, SET, 32},
    {EM_X86_64, R_X86_64_32S, SET, 32},
    {EM_386, R_386_32, SET, 32},
    {EM_AARCH64, R_AARCH64_ABS64, SET, 64},
    {EM_AARCH64, R_AARCH64_ABS32, SET, 32},
    {EM_ARM, R_ARM_ABS32, SET, 32},
    {EM_PPC, R_PPC_ADDR32, SET, 32},
    {EM_PPC, R_PPC_UADDR32, SET, 32},
    {EM_PPC64, R_PPC64_ADDR64, SET, 64},
    {EM_PPC64, R_PPC64_ADDR32, SET, 32},
    {EM_PPC64, R_PPC64_UADDR64, SET, 64},
    {EM_PPC64, R_PPC64_UADDR32, SET, 32},
    {EM_S390, R_390_64, SET, 64},
    {EM_S390, R_390_32, SET, 32},
    {EM_MIPS, R_MIPS_64, SET, 64},
    {EM_MIPS, R_MIPS_32, SET, 32},
    {EM_SPARC, R_SPARC_32, SET, 32},
    {EM_SPARC, R_SPARC_UA32, SET, 32},
    {EM_SPARC32PLUS, R_SPARC_32, SET, 32},
    {EM_SPARC32PLUS, R_SPARC_UA32, SET, 32},
    {EM_SPARCV9, R_SPARC_64, SET, 64},
    {EM_SPARCV9, R_SPARC_UA64, SET, 64},
    {EM_SPARCV9, R_SPARC_32, SET, 32},
    {EM_SPARCV9, R_SPARC_UA32, SET, 32},
    {EM_68K, R_68K_32, SET, 32},
    {EM_BPF, 2, SET, 64},    /* R_BPF_64_ABS64 */
    {EM_BPF, 3, SET, 32},    /* R_BPF_64_ABS32 */
    {EM_QDSP6, 6, SET, 32},  /* R_HEX_32 */
    {EM_AVR, 1, SET, 32},    /* R_AVR_32 */
    {EM_XTENSA, 1, ADD, 32}, /* R_XTENSA_32 */

    /* Linkers for these two shorten code, so even differences of addresses are relocated. */
    {EM_RISCV, R_RISCV_64, SET, 64},
    {EM_RISCV, R_RISCV_32, SET, 32},
    {EM_RISCV, R_RISCV_ADD8, ADD, 8},
    {EM_RISCV, R_RISCV_ADD16, ADD, 16},
    {EM_RISCV, R_RISCV_ADD32, ADD, 32},
    {EM_RISCV, R_RISCV_ADD64, ADD, 64},
    {EM_RISCV, R_RISCV_SUB6, SUBTRACT, 6},
    {EM_RISCV, R_RISCV_SUB8, SUBTRACT, 8},
    {EM_RISCV, R_RISCV_SUB16, SUBTRACT, 16},
    {EM_RISCV, R_RISCV_SUB32, SUBTRACT, 32},
    {EM_RISCV, R_RISCV_SUB64, SUBTRACT, 64},
    {EM_RISCV, R_RISCV_SET6, SET, 6},
    {EM_RISCV, R_RISCV_SET8, SET, 8},
    {EM_RISCV, R_RISCV_SET16, SET, 16},
    {EM_RISCV, R_RISCV_SET32, SET, 32},
    {EM_RISCV, 60, SET, ULEB},      /* R_RISCV_SET_ULEB128 */
    {EM_RISCV, 61, SUBTRACT, ULEB}, /* R_RISCV_SUB_ULEB128 */
    {MACHINE_LOONGARCH, 1, SET, 32},
    {MACHINE_LOONGARCH, 2, SET, 64},
    {MACHINE_LOONGARCH, 47, ADD, 8},
    {MACHINE_LOONGARCH, 48, ADD, 16},
    {MACHINE_LOONGARCH, 50, ADD, 32},
    {MACHINE_LOONGARCH, 51, ADD, 64},
    {MACHINE_LOONGARCH, 52, SUBTRACT, 8},
    {MACHINE_LOONGARCH, 53, SUBTRACT, 16},
    {MACHINE_LOONGARCH, 55, SUBTRACT, 32},
    {MACHINE_LOONGARCH, 56, SUBTRACT, 64},
    {MACHINE_LOONGARCH, 105, ADD, 6},
    {MACHINE_LOONGARCH, 106, SUBTRACT, 6},
    {MACHINE_LOONGARCH, 107, ADD, ULEB},
    {MACHINE_LOONGARCH, 108, SUBTRACT, ULEB},
};

/* The first rule of the machine. Its others follow it. */
static const struct relocation_rule *rules_of(uint16_t machine)
{
    for (size_t i = 0; i < ST_COUNT(rules); i++) {
        if (rules[i].machine == machine) {
            return &rules[i];
        }
    }
    return NULL;
}

static const struct relocation_rule *find_rule(const struct relocation_rule *first, uint32_t type)
{
    const struct relocation_rule *end = rules + ST_COUNT(rules);
    for (const struct relocation_rule *rule = first; rule < end && rule->machine == first->machine;
         rule++) {
        if (rule->type == type) {
            return rule;
        }
    }
    return NULL;
}

bool st_elf_next_relocation(const struct st_elf *elf, const struct st_elf_section *section,
                            struct st_cursor *in, struct st_relocation *relocation)
{
    relocation->offset = st_elf_read_word(elf, in);
    if (elf->is_64 && elf->machine == EM_MIPS) {
        relocation->symbol = st_read_u32(in);
        st_skip(in, 3); /* r_ssym, r_type3 and r_type2 */
        relocation->type = st_read_u8(in);
    } else {
        uint64_t info = st_elf_read_word(elf, in);
        relocation->symbol = (uint32_t)(elf->is_64 ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
        relocation->type = (uint32_t)(elf->is_64 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info));
    }
    relocation->addend = section->type == SHT_RELA ? st_elf_read_word(elf, in) : 0;
    return !in->failed;
}

/* A walk over a section of relocations in any of the three forms. */
struct relocation_reader {
    const struct st_elf *elf;
    const struct st_elf_section *section;
    struct st_cursor in;
    bool has_addends;
    struct st_relocation current;

    /* For ST_SHT_CREL, whose entries are differences from the one before. */
    uint64_t left;
    unsigned offset_shift;
};

static struct relocation_reader
open_entries(const struct st_elf *elf, const struct st_elf_section *section, struct st_cursor in)
{
    struct relocation_reader entries = {elf, section, in, .has_addends = section->type == SHT_RELA};
    if (section->type == ST_SHT_CREL) {
        uint64_t header = st_read_uleb(&entries.in);
        entries.left = header >> 3;
        entries.has_addends = header & 4;
        entries.offset_shift = header & 3;
    }
    return entries;
}

/* A step of the offset, whose low bits tell which other fields change; then their steps. */
static bool next_compact(struct relocation_reader *entries)
{
    struct st_cursor *in = &entries->in;
    struct st_relocation *current = &entries->current;
    unsigned flag_count = entries->has_addends ? 3 : 2;
    uint8_t first = st_read_u8(in);
    uint64_t step = (first & 0x7fU) >> flag_count;
    step |= first & 0x80 ? st_read_uleb(in) << (7 - flag_count) : 0;

    current->offset += step << entries->offset_shift;
    current->offset &= entries->elf->is_64 ? UINT64_MAX : UINT32_MAX;
    current->symbol += first & 1 ? (uint32_t)st_read_sleb(in) : 0;
    current->type += first & 2 ? (uint32_t)st_read_sleb(in) : 0;
    current->addend += entries->has_addends && (first & 4) ? (uint64_t)st_read_sleb(in) : 0;
    return !in->failed;
}

static bool next_entry(struct relocation_reader *entries)
{
    if (entries->section->type == ST_SHT_CREL) {
        return entries->left-- > 0 && next_compact(entries);
    }
    return st_elf_next_relocation(entries->elf, entries->section, &entries->in, &entries->current);
}

static uint64_t combine(enum operation operation, uint64_t old, uint64_t value)
{
    if (operation == SET) {
        return value;
    }
    return operation == ADD ? old + value : old - value;
}

/* Patches the number at `place`, which has `room` bytes from there on. False if it overruns. */
static bool patch(uint8_t *place, size_t room, bool big_endian, struct relocation_rule rule,
                  uint64_t value)
{
    struct st_cursor in = st_cursor_over(place, room, big_endian);
    if (rule.bits == ULEB) {
        value = combine(rule.operation, st_read_uleb(&in), value);
        size_t size = room - st_cursor_left(&in);
        for (size_t i = 0; i < st_min(size, MAX_LEB_BYTES); i++, value >>= 7) {
            place[i] = (uint8_t)((value & 0x7f) | (place[i] & 0x80));
        }
        return !in.failed;
    }

    unsigned size = (rule.bits + 7U) / 8;
    uint64_t mask = UINT64_MAX >> (64 - rule.bits);
    uint64_t old = st_read_sized(&in, size);
    if (!in.failed) {
        value = (old & ~mask) | (combine(rule.operation, old, value) & mask);
        st_store_sized(place, size, value, big_endian);
    }
    return !in.failed;
}

static bool apply_all(struct st_elf *elf, const struct st_elf_section *section,
                      struct st_lazy_section *target, struct st_error *err)
{
    const struct relocation_rule *machine_rules = rules_of(elf->machine);
    if (!machine_rules) {
        return st_fail(err, "the relocations of machine %u are not known; link the file first",
                       elf->machine);
    }

    struct st_elf_symbols symbols;
    struct st_lazy_section *table = st_elf_lazy_section(elf, section, err);
    uint8_t *bytes = table ? st_lazy_section_writable(target, err) : NULL;
    if (!bytes || !st_elf_symbols_open(elf, section->link, &symbols, err)) {
        return false;
    }

    struct st_cursor in = st_lazy_section_block(table, 0, table->size);
    if (in.failed) {
        return st_lazy_section_fail(table, "table", 0, err);
    }
    for (struct relocation_reader entries = open_entries(elf, section, in); next_entry(&entries);) {
        struct st_relocation entry = entries.current;
        const struct relocation_rule *found = find_rule(machine_rules, entry.type);
        if (!found) {
            continue;
        }

        struct relocation_rule rule = *found;
        rule.operation = !entries.has_addends && rule.operation == SET ? ADD : rule.operation;
        if (entry.symbol >= symbols.count || entry.offset >= target->size ||
            !patch(bytes + entry.offset, target->size - entry.offset, elf->big_endian, rule,
                   st_elf_symbol_at(&symbols, entry.symbol).value + entry.addend)) {
            return st_fail(err, "the relocation for offset %#" PRIx64 " is out of range",
                           entry.offset);
        }
    }
    return true;
}

bool st_elf_relocate(struct st_elf *elf, size_t index, struct st_lazy_section *content,
                     struct st_error *err)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (st_elf_has_relocations(section) && section->info == index) {
            return apply_all(elf, section, content, err);
        }
    }
    return true;
}
