#include "unwind/expression.h"

#define MAX_DEPTH 64
#define MAX_STEPS 256 /* branches can loop; real expressions take a dozen */

enum {
    OP_ADDR = 0x03,
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08, /* then 1S, 2U, 2S, 4U, 4S and 8U */
    OP_CONST8S = 0x0f,
    OP_CONSTU,
    OP_CONSTS,
    OP_DUP,
    OP_DROP,
    OP_OVER,
    OP_PICK,
    OP_SWAP,
    OP_ROT,
    OP_ABS = 0x19,
    OP_AND,
    OP_DIV,
    OP_MINUS,
    OP_MOD,
    OP_MUL,
    OP_NEG,
    OP_NOT,
    OP_OR,
    OP_PLUS,
    OP_PLUS_UCONST,
    OP_SHL,
    OP_SHR,
    OP_SHRA,
    OP_XOR,
    OP_BRA,
    OP_EQ,
    OP_GE,
    OP_GT,
    OP_LE,
    OP_LT,
    OP_NE,
    OP_SKIP,
    OP_LIT0,
    OP_LIT31 = 0x4f,
    OP_REG0,
    OP_REG31 = 0x6f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
    OP_REGX,
    OP_FBREG,
    OP_BREGX = 0x92,
    OP_PIECE,
    OP_DEREF_SIZE = 0x94,
    OP_NOP = 0x96,
    OP_STACK_VALUE = 0x9f,
    OP_ENTRY_VALUE = 0xa3,
    OP_GNU_ENTRY_VALUE = 0xf3,
};

struct st_expression {
    const struct st_expression_input *input;
    struct st_cursor whole;
    struct st_cursor in;
    enum st_stop_reason failure; /* the first one */
    bool is_unreadable;          /* so that even its end is unknown */
    uint64_t failed_addr;
    unsigned depth;
    uint64_t stack[MAX_DEPTH];
};

static uint64_t fail(struct st_expression *self, enum st_stop_reason reason)
{
    self->failure = self->failure ? self->failure : reason;
    self->is_unreadable |= reason == ST_STOP_BAD_RULES;
    return 0;
}

static void push(struct st_expression *self, uint64_t value)
{
    if (self->depth == MAX_DEPTH) {
        fail(self, ST_STOP_BAD_RULES);
    } else {
        self->stack[self->depth++] = value;
    }
}

static uint64_t pop(struct st_expression *self)
{
    return self->depth > 0 ? self->stack[--self->depth] : fail(self, ST_STOP_BAD_RULES);
}

static uint64_t peek(struct st_expression *self, unsigned below_top)
{
    return below_top < self->depth ? self->stack[self->depth - 1 - below_top]
                                   : fail(self, ST_STOP_BAD_RULES);
}

/* Moves the top value under the next `count`. */
static void sink(struct st_expression *self, unsigned count)
{
    if (count >= self->depth) {
        fail(self, ST_STOP_BAD_RULES);
        return;
    }
    uint64_t *place = &self->stack[self->depth - 1 - count];
    uint64_t top = place[count];
    memmove(place + 1, place, count * sizeof *place);
    *place = top;
}

static uint64_t load(struct st_expression *self, uint64_t runtime_addr, unsigned size)
{
    uint8_t bytes[sizeof(uint64_t)] = {0};
    if (self->failure || size == 0 || size > sizeof bytes) {
        return self->failure ? 0 : fail(self, ST_STOP_BAD_RULES);
    }
    self->failed_addr = runtime_addr;
    self->failure = st_stop_for(st_memory_read(self->input->memory, runtime_addr, bytes, size));
    return st_load64(bytes, false);
}

static uint64_t register_plus_offset(struct st_expression *self, uint64_t number)
{
    const struct st_expression_input *input = self->input;
    uint64_t offset = (uint64_t)st_read_sleb(&self->in);
    if (input->pc_number && number == input->pc_number) {
        return input->registers->pc + offset;
    }
    return st_register_is_known(input->registers, number)
               ? input->registers->values[number] + offset
               : fail(self, ST_STOP_LOST_REGISTER);
}

static uint64_t read_constant(struct st_cursor *in, unsigned form)
{
    unsigned size = 1U << form / 2;
    uint64_t bits = st_read_sized(in, size);
    return form % 2 ? (uint64_t)st_sign_extend(bits, 8 * size) : bits;
}

static void branch(struct st_expression *self, bool is_taken)
{
    int16_t distance = (int16_t)st_read_u16(&self->in);
    if (is_taken && !self->in.failed) {
        uint64_t target = (uint64_t)(self->in.at - self->whole.at + distance);
        self->in = self->whole;
        st_skip(&self->in, target);
    }
}

static uint64_t divide(struct st_expression *self, uint8_t opcode, uint64_t a, uint64_t b)
{
    if (b == 0) {
        return fail(self, ST_STOP_BAD_RULES);
    }
    if (opcode == OP_MOD) {
        return a % b;
    }
    return b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t combine(struct st_expression *self, uint8_t opcode)
{
    uint64_t b = pop(self);
    uint64_t a = pop(self);
    switch (opcode) {
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_PLUS:
        return a + b;
    case OP_MINUS:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
    case OP_MOD:
        return divide(self, opcode, a, b);
    case OP_SHL:
        return b < 64 ? a << b : 0;
    case OP_SHR:
        return b < 64 ? a >> b : 0;
    case OP_SHRA:
        return (uint64_t)((int64_t)a >> st_min(b, 63));
    case OP_EQ:
        return a == b;
    case OP_NE:
        return a != b;
    case OP_GE:
        return (int64_t)a >= (int64_t)b;
    case OP_GT:
        return (int64_t)a > (int64_t)b;
    case OP_LE:
        return (int64_t)a <= (int64_t)b;
    case OP_LT:
        return (int64_t)a < (int64_t)b;
    default:
        return fail(self, ST_STOP_BAD_RULES);
    }
}

/* The operations that push one value. */
static uint64_t compute(struct st_expression *self, uint8_t opcode)
{
    struct st_cursor *in = &self->in;
    switch (opcode) {
    case OP_LIT0 ... OP_LIT31:
        return opcode - OP_LIT0;
    case OP_CONST1U ... OP_CONST8S:
        return read_constant(in, opcode - OP_CONST1U);
    case OP_CONSTU:
    case OP_CONSTS:
        return st_read_leb(in, opcode == OP_CONSTS);
    case OP_ADDR:
        return st_read_sized(in, self->input->is_32 ? 4 : 8) + self->input->bias;
    case OP_BREG0 ... OP_BREG31:
        return register_plus_offset(self, opcode - OP_BREG0);
    case OP_BREGX:
        return register_plus_offset(self, st_read_uleb(in));
    case OP_DUP:
    case OP_OVER:
        return peek(self, opcode == OP_OVER);
    case OP_PICK:
        return peek(self, st_read_u8(in));
    case OP_DEREF:
        return load(self, pop(self), self->input->is_32 ? 4 : 8);
    case OP_DEREF_SIZE:
        return load(self, pop(self), st_read_u8(in));
    case OP_ABS:
        return (int64_t)peek(self, 0) < 0 ? 0 - pop(self) : pop(self);
    case OP_NEG:
        return 0 - pop(self);
    case OP_NOT:
        return ~pop(self);
    case OP_PLUS_UCONST:
        return pop(self) + st_read_uleb(in);
    default:
        return combine(self, opcode);
    }
}

static void execute(struct st_expression *self, uint8_t opcode)
{
    if (opcode == OP_DROP) {
        pop(self);
    } else if (opcode == OP_SWAP || opcode == OP_ROT) {
        sink(self, opcode == OP_SWAP ? 1 : 2);
    } else if (opcode == OP_SKIP || opcode == OP_BRA) {
        branch(self, opcode == OP_SKIP || pop(self) != 0);
    } else if (opcode != OP_NOP) {
        push(self, compute(self, opcode));
    }
}

enum st_stop_reason st_evaluate(struct st_cursor code, const struct st_expression_input *input,
                                uint64_t *result)
{
    struct st_expression self = {.input = input, .whole = code, .in = code};
    if (input->cfa) {
        push(&self, *input->cfa);
    }
    for (unsigned step = 0; step < MAX_STEPS && !self.failure && st_cursor_left(&self.in); step++) {
        execute(&self, st_read_u8(&self.in));
    }
    if (self.in.failed || st_cursor_left(&self.in) > 0) {
        fail(&self, ST_STOP_BAD_RULES);
    }

    uint64_t top = pop(&self);
    *result = self.failure ? self.failed_addr : top;
    return self.failure;
}

struct st_cursor *st_expression_operands(struct st_expression *expression)
{
    return &expression->in;
}

void st_expression_push(struct st_expression *expression, uint64_t value)
{
    push(expression, value);
}

uint64_t st_expression_pop(struct st_expression *expression)
{
    return pop(expression);
}

void st_expression_lose(struct st_expression *expression)
{
    fail(expression, ST_STOP_LOST_REGISTER);
}

/* The operations that only variables have. It tells whether the top of the stack is the value. */
static bool execute_for_variable(struct st_expression *self, uint8_t opcode)
{
    const struct st_expression_input *input = self->input;
    if (input->extension && input->extension(input->context, opcode, self)) {
        return false;
    }

    uint64_t number;
    switch (opcode) {
    case OP_REG0 ... OP_REG31:
    case OP_REGX:
        number = opcode == OP_REGX ? st_read_uleb(&self->in) : (uint64_t)(opcode - OP_REG0);
        push(self, st_register_is_known(input->registers, number)
                       ? input->registers->values[number]
                       : fail(self, ST_STOP_LOST_REGISTER));
        return true;
    case OP_FBREG:
        number = (uint64_t)st_read_sleb(&self->in);
        push(self,
             input->frame_base ? *input->frame_base + number : fail(self, ST_STOP_LOST_REGISTER));
        return false;
    case OP_ENTRY_VALUE:
    case OP_GNU_ENTRY_VALUE:
        st_skip(&self->in, st_read_uleb(&self->in));
        push(self, fail(self, ST_STOP_LOST_REGISTER));
        return false;
    case OP_STACK_VALUE:
        return true;
    default:
        execute(self, opcode);
        return false;
    }
}

bool st_evaluate_piece(struct st_cursor *code, const struct st_expression_input *input,
                       struct st_variable_piece *piece)
{
    struct st_expression self = {.input = input, .whole = *code, .in = *code};
    bool is_value = false;
    unsigned step = 0;
    *piece = (struct st_variable_piece){ST_PIECE_LOST};
    for (; step < MAX_STEPS && !self.is_unreadable && st_cursor_left(&self.in) > 0; step++) {
        uint8_t opcode = st_read_u8(&self.in);
        if (opcode == OP_PIECE) {
            piece->size = st_read_uleb(&self.in);
            break;
        }
        is_value = execute_for_variable(&self, opcode);
    }

    if (!self.failure && self.depth > 0) {
        piece->kind = is_value ? ST_PIECE_VALUE : ST_PIECE_IN_MEMORY;
        piece->value = pop(&self);
    }
    bool has_advanced = self.in.at > code->at;
    *code = self.in;
    return has_advanced && step < MAX_STEPS && !self.is_unreadable && !self.in.failed;
}
