/* Call frame instructions: DWARF 5, section 6.4.2. */
#include "unwind/row.h"

#define MAX_REMEMBERED 32

/* The columns that follow those of the general registers. */
enum {
    UNTRACKED = ST_REGISTER_COUNT, /* it stands for all that we do not track */
    HIGH_RETURN_COLUMN,            /* such as AArch64's pc, or RISC-V's alternate column */
    COLUMNS,
};

enum {
    CFA_NOP,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_AARCH64_SET_RA_STATE = 0x2b,
    CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_AARCH64_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,

    /* These have an operand in their low bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND = 0x3f,
};

struct state {
    struct st_rule cfa;
    int32_t cfa_offset; /* it outlasts an expression: hand-written code counts on that */
    struct st_rule rules[COLUMNS];
};

struct machine {
    const struct st_cfi_section *section;
    const struct st_cie *cie;
    struct st_cursor in;
    uint64_t wanted;
    uint64_t row_start;
    uint64_t row_end;
    bool is_done;
    struct state now;
    struct state initial;
    unsigned remembered_count;
    struct state *remembered;
};

static uint8_t column_of(const struct machine *machine, uint64_t number)
{
    if (number < ST_REGISTER_COUNT) {
        return (uint8_t)number;
    }
    return number == machine->cie->return_column ? HIGH_RETURN_COLUMN : UNTRACKED;
}

static uint8_t read_register(struct machine *machine)
{
    return column_of(machine, st_read_uleb(&machine->in));
}

static int32_t narrow(struct machine *machine, uint64_t offset)
{
    if ((int64_t)offset != (int32_t)offset) {
        st_cursor_fail(&machine->in);
    }
    return (int32_t)offset;
}

static int32_t read_factored(struct machine *machine, bool is_signed)
{
    return narrow(machine, st_read_leb(&machine->in, is_signed) * machine->cie->data_factor);
}

static int32_t read_expression(struct machine *machine)
{
    struct st_cursor *in = &machine->in;
    uint64_t offset = st_lazy_section_offset(machine->section->blob, in);
    st_skip(in, st_read_uleb(in));
    return narrow(machine, offset);
}

static void move_to(struct machine *machine, uint64_t elf_addr)
{
    if (elf_addr < machine->row_start) {
        st_cursor_fail(&machine->in);
    } else if (elf_addr > machine->wanted) {
        machine->row_end = st_min(machine->row_end, elf_addr);
        machine->is_done = true;
    } else {
        machine->row_start = elf_addr;
    }
}

static void advance(struct machine *machine, uint64_t delta)
{
    move_to(machine, machine->row_start + delta * machine->cie->code_factor);
}

static struct st_rule rule_of(enum st_rule_kind kind, int32_t operand)
{
    return (struct st_rule){.kind = (uint8_t)kind, .operand = operand};
}

/* The instructions whose first operand is the register that they give a rule. */
static struct st_rule read_rule(struct machine *machine, uint8_t opcode, uint8_t number)
{
    switch (opcode) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        return rule_of(ST_RULE_AT_OFFSET, read_factored(machine, opcode == CFA_OFFSET_EXTENDED_SF));
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
        return rule_of(ST_RULE_AT_OFFSET,
                       narrow(machine, 0 - (uint64_t)read_factored(machine, false)));
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        return rule_of(ST_RULE_IS_OFFSET, read_factored(machine, opcode == CFA_VAL_OFFSET_SF));
    case CFA_EXPRESSION:
        return rule_of(ST_RULE_AT_EXPRESSION, read_expression(machine));
    case CFA_VAL_EXPRESSION:
        return rule_of(ST_RULE_IS_EXPRESSION, read_expression(machine));
    case CFA_REGISTER:
        return (struct st_rule){.kind = ST_RULE_IS_REGISTER, .source = read_register(machine)};
    case CFA_RESTORE_EXTENDED:
        return machine->initial.rules[number];
    case CFA_UNDEFINED:
        return rule_of(ST_RULE_UNDEFINED, 0);
    case CFA_SAME_VALUE:
        return rule_of(ST_RULE_UNCHANGED, 0);
    default:
        st_cursor_fail(&machine->in);
        return rule_of(ST_RULE_UNDEFINED, 0);
    }
}

static void set_rule(struct machine *machine, uint8_t opcode, uint8_t number)
{
    machine->now.rules[number] = read_rule(machine, opcode, number);
}

static void define_cfa(struct machine *machine, uint8_t opcode)
{
    struct state *now = &machine->now;
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_SF || opcode == CFA_DEF_CFA_REGISTER) {
        now->cfa.kind = ST_RULE_IS_REGISTER;
        now->cfa.source = read_register(machine);
    }
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_OFFSET) {
        now->cfa_offset = narrow(machine, st_read_uleb(&machine->in));
    } else if (opcode != CFA_DEF_CFA_REGISTER) {
        now->cfa_offset = read_factored(machine, true);
    }
}

static void move_state(struct machine *machine, bool remembers)
{
    if (machine->remembered_count == (remembers ? MAX_REMEMBERED : 0)) {
        st_cursor_fail(&machine->in);
    } else if (remembers) {
        machine->remembered[machine->remembered_count++] = machine->now;
    } else {
        machine->now = machine->remembered[--machine->remembered_count];
    }
}

static void execute(struct machine *machine, uint8_t opcode)
{
    struct st_cursor *in = &machine->in;
    switch (opcode > CFA_OPERAND ? opcode & ~CFA_OPERAND : opcode) {
    case CFA_ADVANCE_LOC:
        advance(machine, opcode & CFA_OPERAND);
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        advance(machine, st_read_sized(in, 1U << (opcode - CFA_ADVANCE_LOC1)));
        break;
    case CFA_SET_LOC:
        move_to(machine, st_cfi_read_address(machine->section, in, machine->cie->address_encoding));
        break;
    case CFA_OFFSET:
        set_rule(machine, CFA_OFFSET_EXTENDED, column_of(machine, opcode & CFA_OPERAND));
        break;
    case CFA_RESTORE:
        set_rule(machine, CFA_RESTORE_EXTENDED, column_of(machine, opcode & CFA_OPERAND));
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
        define_cfa(machine, opcode);
        break;
    case CFA_DEF_CFA_EXPRESSION:
        machine->now.cfa = rule_of(ST_RULE_IS_EXPRESSION, read_expression(machine));
        break;
    case CFA_REMEMBER_STATE:
    case CFA_RESTORE_STATE:
        move_state(machine, opcode == CFA_REMEMBER_STATE);
        break;
    case CFA_GNU_ARGS_SIZE:
        st_read_uleb(in);
        break;
    case CFA_AARCH64_SET_RA_STATE:
        st_read_uleb(in);
        st_read_sleb(in);
        break;
    case CFA_NOP:
    case CFA_AARCH64_NEGATE_RA_STATE: /* stripping an address that is not signed does no harm */
    case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
        break;
    default:
        set_rule(machine, opcode, read_register(machine));
    }
}

static bool run(struct machine *machine, struct st_cursor program)
{
    machine->in = program;
    while (!machine->is_done && st_cursor_left(&machine->in) > 0) {
        execute(machine, st_read_u8(&machine->in));
    }
    return !machine->in.failed;
}

static void keep_rules(const struct state *state, uint8_t return_column, struct st_row *row)
{
    row->cfa = state->cfa;
    if (row->cfa.kind == ST_RULE_IS_REGISTER) {
        row->cfa.operand = state->cfa_offset;
    }

    row->return_address = state->rules[return_column];
    if (row->return_address.kind == ST_RULE_UNCHANGED) {
        row->return_address = (struct st_rule){ST_RULE_IS_REGISTER, return_column, return_column};
    }

    for (uint8_t number = 0; number < ST_REGISTER_COUNT; number++) {
        if (number != return_column && state->rules[number].kind != ST_RULE_UNCHANGED) {
            row->rules[row->rule_count] = state->rules[number];
            row->rules[row->rule_count++].number = number;
        }
    }
}

bool st_row_compile(const struct st_cfi_section *section, const struct st_fde *fde,
                    uint64_t elf_addr, struct st_row *row)
{
    struct state remembered[MAX_REMEMBERED];
    struct machine machine = {
        .section = section,
        .cie = &fde->cie,
        .wanted = elf_addr,
        .row_start = fde->elf_addr,
        .row_end = fde->elf_addr + fde->size,
        .remembered = remembered,
    };
    if (!run(&machine, fde->cie.program)) {
        return false;
    }
    machine.initial = machine.now;
    if (!run(&machine, fde->program) || machine.now.cfa.kind == ST_RULE_UNCHANGED) {
        return false;
    }

    *row = (struct st_row){
        .elf_addr = machine.row_start,
        .size = machine.row_end - machine.row_start,
        .is_signal_frame = fde->cie.is_signal_frame,
        .starts_function = machine.row_start == fde->elf_addr,
        .ends_function = machine.row_end == fde->elf_addr + fde->size,
        .expressions = section->blob,
    };
    keep_rules(&machine.now, column_of(&machine, fde->cie.return_column), row);
    return true;
}
