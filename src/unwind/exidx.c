/*
 * Rules from .ARM.exidx and .ARM.extab: "Exception Handling ABI for the Arm Architecture" (EHABI),
 * under "Index table entries", "The Arm-defined compact model" and "Frame unwinding instructions".
 *
 * These tables are for exceptions, so they describe a function's frame only as it is at a call.
 * They have no ends of functions either: linkers merge neighbours that have the same rules.
 */
#include "arch/arch.h"
#include "base/sort.h"
#include "unwind/source.h"

#define WORD 4
#define ENTRY_SIZE 8
#define CANNOT_UNWIND 1
#define IS_COMPACT 0x80000000
#define MAX_PROGRAM_WORDS 256
#define MAX_FRAME_SIZE (1 << 30)

enum {
    SP = 13,
    LR,
    PC,
};

/* The bytes of a section or a segment, and their address. */
struct exidx_part {
    struct st_lazy_section *content;
    uint64_t elf_addr;
};

struct exidx_table {
    const uint8_t *entries;
    uint64_t elf_addr;
    uint32_t count;
    struct exidx_part extab;
    const struct st_layout *code;
};

static struct exidx_part part_of_section(struct st_module *module,
                                         const struct st_elf_section *section)
{
    return (struct exidx_part){st_rule_section(module, module->elf, section),
                               section ? section->elf_addr : 0};
}

static uint32_t word_of_entry(const struct exidx_table *table, uint32_t number, unsigned half)
{
    return st_load32(table->entries + (size_t)number * ENTRY_SIZE + (size_t)half * WORD, false);
}

/* Both words of an entry may hold an address, as a distance of 31 bits from themselves. */
static uint32_t address_in_entry(const struct exidx_table *table, uint32_t number, unsigned half)
{
    uint64_t place = table->elf_addr + (uint64_t)number * ENTRY_SIZE + (uint64_t)half * WORD;
    return (uint32_t)(place + (uint64_t)st_sign_extend(word_of_entry(table, number, half), 31));
}

static uint32_t start_of_entry(const struct exidx_table *table, uint32_t number)
{
    return (uint32_t)st_arch_code_addr(&st_arch_arm, address_in_entry(table, number, 0));
}

static void set_entries(struct exidx_table *table, struct exidx_part part, uint64_t size)
{
    if (part.content) {
        struct st_cursor in =
            st_lazy_section_block(part.content, 0, st_min(size, part.content->size));
        table->entries = in.at;
        table->elf_addr = part.elf_addr;
        table->count = (uint32_t)(st_cursor_left(&in) / ENTRY_SIZE);
    }
}

/* Without section headers, .ARM.extab begins at the lowest address that an entry points at. */
static void find_in_segments(struct st_elf *elf, struct exidx_table *table)
{
    for (size_t i = 0; i < elf->segment_count && !table->count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_ARM_EXIDX) {
            struct exidx_part part = {st_rule_segment(elf, segment->elf_addr), segment->elf_addr};
            set_entries(table, part, segment->file_size);
        }
    }

    uint32_t lowest = UINT32_MAX;
    for (uint32_t number = 0; number < table->count; number++) {
        uint32_t word = word_of_entry(table, number, 1);
        if (word != CANNOT_UNWIND && !(word & IS_COMPACT)) {
            lowest = (uint32_t)st_min(lowest, address_in_entry(table, number, 1));
        }
    }
    table->extab = (struct exidx_part){st_rule_segment(elf, lowest), lowest};
}

static const void *open_exidx(struct st_module *module, uint32_t *count)
{
    struct st_elf *elf = module->elf;
    *count = 0;
    if (st_arch_of_elf(elf) != &st_arch_arm || elf->type == ET_REL) {
        return NULL;
    }

    struct exidx_table *table = st_allocated(st_arena_new(&module->arena, struct exidx_table, 1));
    if (!table) {
        return NULL;
    }
    table->code = &module->code.layout;
    if (elf->section_count == 0) {
        find_in_segments(elf, table);
    } else {
        const struct st_elf_section *index = st_elf_section_of_type(elf, SHT_ARM_EXIDX);
        set_entries(table, part_of_section(module, index), UINT64_MAX);
        table->extab = part_of_section(module, st_elf_section_named(elf, ".ARM.extab"));
    }
    *count = table->count;
    return table;
}

static bool find_entry(const void *opened, uint64_t elf_addr, uint32_t *number)
{
    const struct exidx_table *table = opened;
    size_t count =
        ST_PARTITION_POINT(i, table->count, start_of_entry(table, (uint32_t)i) <= elf_addr);
    *number = (uint32_t)count - 1;
    return count > 0;
}

/* An entry's instructions, which are packed into words from the highest byte down. */
struct exidx_program {
    size_t size;
    uint8_t bytes[MAX_PROGRAM_WORDS * WORD + ST_SLACK];
};

static void add_low_bytes(struct exidx_program *program, uint32_t word, unsigned count)
{
    while (count-- > 0) {
        program->bytes[program->size++] = (uint8_t)(word >> 8 * count);
    }
}

/* What follows the address of a personality routine is private to that, but assemblers agree. */
static bool read_program(const struct exidx_table *table, uint32_t number,
                         struct exidx_program *program)
{
    uint32_t first = word_of_entry(table, number, 1);
    struct st_cursor in = st_cursor_over(program->bytes, 0, false);
    struct st_lazy_section *extab = table->extab.content;
    if (!(first & IS_COMPACT)) {
        uint64_t offset = address_in_entry(table, number, 1) - table->extab.elf_addr;
        if (!extab || offset >= extab->size) {
            return false;
        }
        uint64_t longest = (MAX_PROGRAM_WORDS + 1ULL) * WORD;
        in = st_lazy_section_block(extab, offset, st_min(extab->size - offset, longest));
        first = st_read_u32(&in);
    }

    unsigned more_words = 0;
    if (!(first & IS_COMPACT)) {
        first = st_read_u32(&in);
        more_words = first >> 24;
        add_low_bytes(program, first, 3);
    } else if (first >> 24 == 0x80) { /* Su16 */
        add_low_bytes(program, first, 3);
    } else if (first >> 24 <= 0x82) { /* Lu16 and Lu32 */
        more_words = first >> 16 & 0xff;
        add_low_bytes(program, first, 2);
    } else {
        return false;
    }
    while (more_words-- > 0) {
        add_low_bytes(program, st_read_u32(&in), WORD);
    }
    return !in.failed;
}

/* The instructions move a virtual stack pointer, and pop registers from it. */
struct exidx_state {
    struct st_rule vsp; /* ST_RULE_AT_REGISTER once it has been popped itself */
    struct st_rule popped[PC + 1];
};

enum exidx_outcome {
    GOES_ON,
    FINISHES,
    GIVES_UP, /* the function refuses to be unwound, or does what a row cannot say */
    IS_INVALID,
};

static enum exidx_outcome move(struct exidx_state *state, int64_t distance)
{
    int64_t offset = state->vsp.operand + distance;
    if (offset < -MAX_FRAME_SIZE || offset > MAX_FRAME_SIZE) {
        return IS_INVALID;
    }
    state->vsp.operand = (int32_t)offset;
    return state->vsp.kind == ST_RULE_IS_REGISTER ? GOES_ON : GIVES_UP;
}

static enum exidx_outcome pop(struct exidx_state *state, unsigned mask)
{
    enum exidx_outcome outcome = GOES_ON;
    for (uint8_t number = 0; number <= PC && outcome == GOES_ON; number++) {
        if (mask >> number & 1) {
            state->popped[number] = (struct st_rule){ST_RULE_AT_REGISTER, number, state->vsp.source,
                                                     state->vsp.operand};
            outcome = move(state, WORD);
        }
    }
    if (mask >> SP & 1) {
        state->vsp = state->popped[SP];
    }
    return outcome;
}

static enum exidx_outcome set_from_register(struct exidx_state *state, uint8_t number)
{
    if (number == SP || number == PC) {
        return IS_INVALID;
    }
    state->vsp = state->popped[number].kind
                     ? state->popped[number]
                     : (struct st_rule){ST_RULE_IS_REGISTER, .source = number};
    return GOES_ON;
}

/* Only the sizes of the floating-point and Wireless MMX registers matter here. */
static enum exidx_outcome execute(struct exidx_state *state, struct st_cursor *in)
{
    uint8_t opcode = st_read_u8(in);
    unsigned mask;
    switch (opcode) {
    case 0x00 ... 0x3f:
        return move(state, (opcode + 1LL) * WORD);
    case 0x40 ... 0x7f:
        return move(state, -((opcode & 0x3f) + 1LL) * WORD);
    case 0x80 ... 0x8f:
        mask = (opcode & 0xfU) << 12 | (unsigned)st_read_u8(in) << 4;
        return mask ? pop(state, mask) : GIVES_UP;
    case 0x90 ... 0x9f:
        return set_from_register(state, opcode & 0xf);
    case 0xa0 ... 0xaf:
        return pop(state, ((2U << (opcode & 7)) - 1) << 4 | (opcode & 8 ? 1U << LR : 0));
    case 0xb0:
        return FINISHES;
    case 0xb1:
    case 0xc7: /* the control registers of Wireless MMX */
        mask = st_read_u8(in);
        if (mask == 0 || mask > 0xf) {
            return IS_INVALID;
        }
        return opcode == 0xb1 ? pop(state, mask)
                              : move(state, (int64_t)__builtin_popcount(mask) * WORD);
    case 0xb2:
        return move(state, 0x204 + (int64_t)st_min(st_read_uleb(in), UINT32_MAX) * WORD);
    case 0xb3: /* FSTMFDX has one more word */
        return move(state, ((st_read_u8(in) & 0xf) + 1LL) * 8 + WORD);
    case 0xb4: /* the return address's authentication code */
        return move(state, WORD);
    case 0xb5:
        return GOES_ON;
    case 0xb8 ... 0xbf:
        return move(state, ((opcode & 7) + 1LL) * 8 + WORD);
    case 0xc0 ... 0xc5:
    case 0xd0 ... 0xd7:
        return move(state, ((opcode & 7) + 1LL) * 8);
    case 0xc6:
    case 0xc8:
    case 0xc9:
        return move(state, ((st_read_u8(in) & 0xf) + 1LL) * 8);
    default:
        return IS_INVALID;
    }
}

/* A slot is given from the CFA where it can be, as DWARF's rules do. */
static struct st_rule rule_of(const struct exidx_state *state, unsigned number)
{
    struct st_rule rule = state->popped[number];
    int64_t distance = (int64_t)rule.operand - state->vsp.operand;
    if (state->vsp.kind == ST_RULE_IS_REGISTER && state->vsp.source == rule.source &&
        distance == (int32_t)distance) {
        return (struct st_rule){ST_RULE_AT_OFFSET, rule.number, .operand = (int32_t)distance};
    }
    return rule;
}

static void keep_rules(const struct exidx_state *state, struct st_row *row)
{
    unsigned return_column = state->popped[PC].kind ? PC : LR;
    row->cfa = state->vsp;
    row->return_address = state->popped[return_column].kind
                              ? rule_of(state, return_column)
                              : (struct st_rule){ST_RULE_IS_REGISTER, LR, LR};
    for (unsigned number = 0; number < PC; number++) {
        if (state->popped[number].kind && number != SP && number != return_column) {
            row->rules[row->rule_count++] = rule_of(state, number);
        }
    }

    /* Only the C library's signal trampolines pop these three. */
    row->is_signal_frame = state->popped[SP].kind && state->popped[LR].kind && return_column == PC;
    row->is_only_for_calls = !row->is_signal_frame;
}

static enum st_row_status compile_entry(const void *opened, uint32_t number, uint64_t elf_addr,
                                        struct st_row *row)
{
    const struct exidx_table *table = opened;
    uint32_t unused;
    if (word_of_entry(table, number, 1) == CANNOT_UNWIND ||
        !st_layout_find(table->code, elf_addr, &unused)) {
        return ST_ROW_NONE;
    }
    struct exidx_program program = {0};
    if (!read_program(table, number, &program)) {
        return ST_ROW_DAMAGED;
    }

    struct exidx_state state = {.vsp = {ST_RULE_IS_REGISTER, .source = SP}};
    struct st_cursor in = st_cursor_over(program.bytes, program.size, false);
    enum exidx_outcome outcome = GOES_ON;
    while (outcome == GOES_ON && st_cursor_left(&in) > 0) {
        outcome = execute(&state, &in);
    }
    if (in.failed || outcome == IS_INVALID) {
        return ST_ROW_DAMAGED;
    }
    if (outcome == GIVES_UP) {
        return ST_ROW_NONE;
    }

    /* It is for this address alone, since better rules may begin anywhere in the entry's run. */
    *row = (struct st_row){.elf_addr = elf_addr, .size = 1};
    keep_rules(&state, row);
    return ST_ROW_FOUND;
}

const struct st_rule_source st_exidx_source = {open_exidx, find_entry, compile_entry};
