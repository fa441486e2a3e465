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

struct cfa_state {
    struct st_rule cfa;
    int32_t cfa_offset; /* it outlasts an expression: hand-written code counts on that */
    struct st_rule rules[COLUMNS];
};

struct cfa_interpreter {
    const struct st_cfi_section *section;
    const struct st_cie *cie;
    struct st_cursor in;
    uint64_t wanted;
    uint64_t row_start;
    uint64_t row_end;
    bool is_done;
    struct cfa_state now;
    struct cfa_state initial;
    unsigned remembered_count;
    struct cfa_state *remembered;
};

static uint8_t column_of(const struct cfa_interpreter *self, uint64_t number)
{
    if (number < ST_REGISTER_COUNT) {
        return (uint8_t)number;
    }
    return number == self->cie->return_column ? HIGH_RETURN_COLUMN : UNTRACKED;
}

static uint8_t read_register(struct cfa_interpreter *self)
{
    return column_of(self, st_read_uleb(&self->in));
}

static int32_t narrow(struct cfa_interpreter *self, uint64_t offset)
{
    if ((int64_t)offset != (int32_t)offset) {
        st_cursor_fail(&self->in);
    }
    return (int32_t)offset;
}

static int32_t read_factored(struct cfa_interpreter *self, bool is_signed)
{
    return narrow(self, st_read_leb(&self->in, is_signed) * self->cie->data_factor);
}

static int32_t read_expression(struct cfa_interpreter *self)
{
    struct st_cursor *in = &self->in;
    uint64_t offset = st_lazy_section_offset(self->section->content, in);
    st_skip(in, st_read_uleb(in));
    return narrow(self, offset);
}

static void move_to(struct cfa_interpreter *self, uint64_t elf_addr)
{
    if (elf_addr < self->row_start) {
        st_cursor_fail(&self->in);
    } else if (elf_addr > self->wanted) {
        self->row_end = st_min(self->row_end, elf_addr);
        self->is_done = true;
    } else {
        self->row_start = elf_addr;
    }
}

static void advance(struct cfa_interpreter *self, uint64_t delta)
{
    move_to(self, self->row_start + delta * self->cie->code_factor);
}

static struct st_rule rule_of(enum st_rule_kind kind, int32_t operand)
{
    return (struct st_rule){.kind = (uint8_t)kind, .operand = operand};
}

/* The instructions whose first operand is the register that they give a rule. */
static struct st_rule read_rule(struct cfa_interpreter *self, uint8_t opcode, uint8_t number)
{
    switch (opcode) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        return rule_of(ST_RULE_AT_OFFSET, read_factored(self, opcode == CFA_OFFSET_EXTENDED_SF));
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
        return rule_of(ST_RULE_AT_OFFSET, narrow(self, 0 - (uint64_t)read_factored(self, false)));
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        return rule_of(ST_RULE_IS_OFFSET, read_factored(self, opcode == CFA_VAL_OFFSET_SF));
    case CFA_EXPRESSION:
        return rule_of(ST_RULE_AT_EXPRESSION, read_expression(self));
    case CFA_VAL_EXPRESSION:
        return rule_of(ST_RULE_IS_EXPRESSION, read_expression(self));
    case CFA_REGISTER:
        return (struct st_rule){.kind = ST_RULE_IS_REGISTER, .source = read_register(self)};
    case CFA_RESTORE_EXTENDED:
        return self->initial.rules[number];
    case CFA_UNDEFINED:
        return rule_of(ST_RULE_UNDEFINED, 0);
    case CFA_SAME_VALUE:
        return rule_of(ST_RULE_UNCHANGED, 0);
    default:
        st_cursor_fail(&self->in);
        return rule_of(ST_RULE_UNDEFINED, 0);
    }
}

static void set_rule(struct cfa_interpreter *self, uint8_t opcode, uint8_t number)
{
    self->now.rules[number] = read_rule(self, opcode, number);
}

static void define_cfa(struct cfa_interpreter *self, uint8_t opcode)
{
    struct cfa_state *now = &self->now;
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_SF || opcode == CFA_DEF_CFA_REGISTER) {
        now->cfa.kind = ST_RULE_IS_REGISTER;
        now->cfa.source = read_register(self);
    }
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_OFFSET) {
        now->cfa_offset = narrow(self, st_read_uleb(&self->in));
    } else if (opcode != CFA_DEF_CFA_REGISTER) {
        now->cfa_offset = read_factored(self, true);
    }
}

static void move_state(struct cfa_interpreter *self, bool remembers)
{
    if (self->remembered_count == (remembers ? MAX_REMEMBERED : 0)) {
        st_cursor_fail(&self->in);
    } else if (remembers) {
        self->remembered[self->remembered_count++] = self->now;
    } else {
        self->now = self->remembered[--self->remembered_count];
    }
}

static void execute(struct cfa_interpreter *self, uint8_t opcode)
{
    struct st_cursor *in = &self->in;
    switch (opcode > CFA_OPERAND ? opcode & ~CFA_OPERAND : opcode) {
    case CFA_ADVANCE_LOC:
        advance(self, opcode & CFA_OPERAND);
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        advance(self, st_read_sized(in, 1U << (opcode - CFA_ADVANCE_LOC1)));
        break;
    case CFA_SET_LOC:
        move_to(self, st_cfi_read_address(self->section, in, self->cie->address_encoding));
        break;
    case CFA_OFFSET:
        set_rule(self, CFA_OFFSET_EXTENDED, column_of(self, opcode & CFA_OPERAND));
        break;
    case CFA_RESTORE:
        set_rule(self, CFA_RESTORE_EXTENDED, column_of(self, opcode & CFA_OPERAND));
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
        define_cfa(self, opcode);
        break;
    case CFA_DEF_CFA_EXPRESSION:
        self->now.cfa = rule_of(ST_RULE_IS_EXPRESSION, read_expression(self));
        break;
    case CFA_REMEMBER_STATE:
    case CFA_RESTORE_STATE:
        move_state(self, opcode == CFA_REMEMBER_STATE);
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
        set_rule(self, opcode, read_register(self));
    }
}

static bool run(struct cfa_interpreter *self, struct st_cursor program)
{
    self->in = program;
    while (!self->is_done && st_cursor_left(&self->in) > 0) {
        execute(self, st_read_u8(&self->in));
    }
    return !self->in.failed;
}

static void keep_rules(const struct cfa_state *state, uint8_t return_column, struct st_row *row)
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
    struct cfa_state remembered[MAX_REMEMBERED];
    struct cfa_interpreter self = {
        .section = section,
        .cie = &fde->cie,
        .wanted = elf_addr,
        .row_start = fde->elf_addr,
        .row_end = fde->elf_addr + fde->size,
        .remembered = remembered,
    };
    if (!run(&self, fde->cie.program)) {
        return false;
    }
    self.initial = self.now;
    if (!run(&self, fde->program) || self.now.cfa.kind == ST_RULE_UNCHANGED) {
        return false;
    }

    *row = (struct st_row){
        .elf_addr = self.row_start,
        .size = self.row_end - self.row_start,
        .is_signal_frame = fde->cie.is_signal_frame,
        .starts_function = self.row_start == fde->elf_addr,
        .ends_function = self.row_end == fde->elf_addr + fde->size,
        .expressions = section->content,
    };
    keep_rules(&self.now, column_of(&self, fde->cie.return_column), row);
    return true;
}
