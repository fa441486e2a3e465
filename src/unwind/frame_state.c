#include "unwind/frame_state.h"

static const struct st_symbolic unknown = {ST_VALUE_UNKNOWN};

static struct st_symbolic sum(unsigned base, int64_t offset)
{
    return offset == (int32_t)offset
               ? (struct st_symbolic){ST_VALUE_SUM, (uint8_t)base, .offset = (int32_t)offset}
               : unknown;
}

static bool equal(struct st_symbolic a, struct st_symbolic b)
{
    return a.kind != ST_VALUE_UNKNOWN && a.kind == b.kind && a.base == b.base &&
           a.offset == b.offset && a.addend == b.addend;
}

static bool is_preserved(const struct st_arch *arch, unsigned number)
{
    return number < ST_REGISTER_COUNT && (arch->preserved >> number & 1);
}

void st_frame_state_begin(struct st_frame_state *state, const struct st_arch *arch, uint64_t start,
                          bool is_entry)
{
    state->arch = arch;
    state->start = start;
    state->fp = start & arch->mode_bit ? arch->mode_fp : arch->fp;
    state->saved_count = 0;
    state->is_full = false;
    for (unsigned number = 0; number < ST_COUNT(state->registers); number++) {
        state->registers[number] = sum(number, 0);
    }
    if (arch->call_pushes) {
        state->registers[arch->link] = unknown;
        state->saved[0] = (struct st_saved){sum(arch->sp, 0), sum(arch->link, 0)};
        state->saved_count = is_entry;
    }
}

static struct st_symbolic add(struct st_symbolic a, struct st_symbolic b, int64_t immediate)
{
    bool is_known = a.kind == ST_VALUE_SUM && b.kind == ST_VALUE_SUM &&
                    (a.base == ST_ZERO_REGISTER || b.base == ST_ZERO_REGISTER) &&
                    immediate == (int32_t)immediate;
    if (is_known) {
        return sum(a.base == ST_ZERO_REGISTER ? b.base : a.base, immediate + a.offset + b.offset);
    }

    bool is_small = st_is_constant(b, 0) && immediate == (int8_t)immediate &&
                    a.addend + immediate == (int8_t)(a.addend + immediate);
    a.addend = (int8_t)(is_small ? a.addend + immediate : 0);
    return is_small && a.kind == ST_VALUE_LOADED ? a : unknown;
}

static struct st_symbolic negate(struct st_symbolic a)
{
    return st_is_sum_of(a, ST_ZERO_REGISTER) ? sum(a.base, -(int64_t)a.offset) : unknown;
}

static struct st_symbolic insert(struct st_symbolic a, const struct st_effect *effect)
{
    uint64_t mask = ((1ULL << effect->rs2) - 1) << effect->rs1;
    uint64_t bits = ((uint64_t)a.offset & ~mask) | (uint64_t)effect->immediate << effect->rs1;
    return st_is_sum_of(a, ST_ZERO_REGISTER) ? sum(a.base, (int64_t)bits) : unknown;
}

static struct st_saved *saved_at(struct st_frame_state *state, struct st_symbolic address)
{
    for (struct st_saved *saved = state->saved; saved < state->saved + state->saved_count;
         saved++) {
        if (equal(saved->address, address)) {
            return saved;
        }
    }
    return NULL;
}

/* What was in the frame from the start stays there, and so does a slot of the linker's. */
static struct st_symbolic load(struct st_frame_state *state, struct st_symbolic address)
{
    const struct st_arch *arch = state->arch;
    const struct st_saved *saved = saved_at(state, address);
    if (saved) {
        return saved->content;
    }
    bool lasts = address.base == arch->sp
                     ? address.offset >= 0
                     : address.base == state->fp || address.base == ST_PATH_START;
    address.kind = address.kind == ST_VALUE_SUM && lasts && !state->is_full ? ST_VALUE_LOADED
                                                                            : ST_VALUE_UNKNOWN;
    return address;
}

/* Only what may be a caller's is kept, and pushes over what the frame had at first. */
static void store(struct st_frame_state *state, const struct st_effect *effect,
                  struct st_symbolic address)
{
    const struct st_arch *arch = state->arch;
    struct st_symbolic content = state->registers[effect->rs2];
    struct st_saved *saved = saved_at(state, address);
    bool is_callers = (effect->rs2 == arch->link || is_preserved(arch, effect->rs2)) &&
                      (content.kind == ST_VALUE_LOADED || equal(content, sum(effect->rs2, 0)));
    bool overwrites = effect->rs1 == arch->sp && effect->immediate < 0 && address.offset >= 0;
    if (saved) {
        saved->content = content;
    } else if ((is_callers || overwrites) && address.kind == ST_VALUE_SUM &&
               (address.base == arch->sp || address.base == state->fp)) {
        state->is_full |= state->saved_count == ST_MAX_SAVED;
        if (!state->is_full) {
            state->saved[state->saved_count++] = (struct st_saved){address, content};
        }
    }
}

static struct st_symbolic result_of(struct st_frame_state *state, const struct st_effect *effect)
{
    const struct st_symbolic *registers = state->registers;
    struct st_symbolic zero = registers[ST_ZERO_REGISTER];
    switch (effect->action) {
    case ST_DO_ADD:
        return add(registers[effect->rs1], registers[effect->rs2], effect->immediate);
    case ST_DO_SUBTRACT:
        return add(registers[effect->rs1], negate(registers[effect->rs2]), 0);
    case ST_DO_INSERT:
        return insert(registers[effect->rd], effect);
    case ST_DO_POINT:
        return sum(ST_PATH_START, (int64_t)((uint64_t)effect->immediate - state->start));
    case ST_DO_LOAD:
        return load(state, add(registers[effect->rs1], zero, effect->immediate));
    case ST_DO_STORE:
        store(state, effect, add(registers[effect->rs1], zero, effect->immediate));
        return unknown;
    default:
        return unknown;
    }
}

void st_frame_state_apply(struct st_frame_state *state, const struct st_effects *effects)
{
    for (const struct st_effect *effect = effects->items; effect < effects->items + effects->count;
         effect++) {
        struct st_symbolic result = result_of(state, effect);
        if (effect->rd != ST_ZERO_REGISTER) {
            state->registers[effect->rd] = result;
        }
    }
}

void st_frame_state_pass_call(struct st_frame_state *state, uint16_t argument_size)
{
    struct st_symbolic *sp = &state->registers[state->arch->sp];
    if (argument_size) {
        *sp = add(*sp, sum(ST_ZERO_REGISTER, 0), argument_size);
    }
    for (unsigned number = 0; number < ST_REGISTER_COUNT; number++) {
        if (number != state->arch->sp && !is_preserved(state->arch, number)) {
            state->registers[number] = unknown;
        }
    }
}

void st_frame_state_leave(struct st_frame_state *state, uint64_t argument_size)
{
    const struct st_arch *arch = state->arch;
    struct st_symbolic *sp = &state->registers[arch->sp];
    if (arch->call_pushes) {
        state->registers[arch->link] = load(state, *sp);
        *sp =
            add(*sp, sum(ST_ZERO_REGISTER, 0), st_arch_pushed_size(arch) + (int64_t)argument_size);
    }
}

static const struct st_saved *where_saved(const struct st_frame_state *state, unsigned number)
{
    for (const struct st_saved *saved = state->saved; saved < state->saved + state->saved_count;
         saved++) {
        if (equal(saved->content, sum(number, 0))) {
            return saved;
        }
    }
    return NULL;
}

bool st_frame_state_has_saved(const struct st_frame_state *state, unsigned number)
{
    return where_saved(state, number) != NULL;
}

static struct st_rule rule_at(struct st_symbolic address, struct st_symbolic cfa)
{
    struct st_symbolic distance = sum(0, (int64_t)address.offset - cfa.offset);
    if (st_is_sum_of(cfa, address.base) && distance.kind == ST_VALUE_SUM) {
        return (struct st_rule){ST_RULE_AT_OFFSET, .operand = distance.offset};
    }
    return (struct st_rule){cfa.kind == ST_VALUE_LOADED ? ST_RULE_AT_REGISTER : ST_RULE_UNDEFINED,
                            .source = address.base, .operand = address.offset};
}

/* A slot below the stack pointer counts last: it may have been popped, and a signal may use it. */
static struct st_rule rule_at_end(const struct st_frame_state *state, unsigned number)
{
    const struct st_arch *arch = state->arch;
    const struct st_saved *saved = where_saved(state, number);
    struct st_symbolic sp = state->registers[arch->sp];
    struct st_symbolic cfa = sum(arch->sp, st_arch_pushed_size(arch));
    if (saved && !(st_is_sum_of(sp, arch->sp) && saved->address.offset < sp.offset)) {
        return rule_at(saved->address, cfa);
    }
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        unsigned source = (number + i) % ST_REGISTER_COUNT;
        if (equal(state->registers[source], sum(number, 0))) {
            return (struct st_rule){ST_RULE_IS_REGISTER, .source = (uint8_t)source};
        }
    }
    return saved ? rule_at(saved->address, cfa) : (struct st_rule){ST_RULE_UNDEFINED};
}

static struct st_rule rule_at_start(const struct st_frame_state *state, unsigned number)
{
    struct st_symbolic now = state->registers[number];
    if (equal(now, sum(now.base, 0)) && now.base < ST_REGISTER_COUNT) {
        return (struct st_rule){ST_RULE_IS_REGISTER, .source = now.base};
    }

    /* What the path stored by one register and loaded by another was not there at its start. */
    const struct st_saved *saved = where_saved(state, number);
    bool was_there = now.kind == ST_VALUE_LOADED && now.addend == 0 && now.base != ST_PATH_START &&
                     (!saved || saved->address.base == now.base);
    return was_there ? rule_at(now, state->registers[state->arch->sp])
                     : (struct st_rule){ST_RULE_UNDEFINED};
}

static bool make_row(const struct st_frame_state *state, unsigned base, int32_t distance,
                     struct st_rule (*rule_for)(const struct st_frame_state *, unsigned),
                     struct st_row *row)
{
    const struct st_arch *arch = state->arch;
    *row = (struct st_row){
        .kind = ST_ROW_OF_CODE,
        .cfa = {ST_RULE_IS_REGISTER, .source = (uint8_t)base, .operand = distance},
        .return_address = rule_for(state, arch->link),
    };
    for (uint32_t left = arch->preserved; left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        struct st_rule rule = rule_for(state, number);
        rule.number = (uint8_t)number;
        if (rule.kind == ST_RULE_UNDEFINED) {
            row->clobbered |= 1U << number;
        } else if (rule.kind != ST_RULE_IS_REGISTER || rule.source != number) {
            row->rules[row->rule_count++] = rule;
        }
    }

    /* A return address above the frame shows a path that has stopped in the middle of a callee. */
    const struct st_rule *link = &row->return_address;
    bool is_in_frame = link->kind != ST_RULE_AT_OFFSET || link->operand < 0;
    return link->kind != ST_RULE_UNDEFINED && is_in_frame && (base != arch->sp || distance >= 0);
}

bool st_frame_state_find_cfa(const struct st_frame_state *state, unsigned number, int32_t *distance)
{
    struct st_symbolic value = state->registers[number];
    struct st_symbolic difference =
        sum(0, (int64_t)st_arch_pushed_size(state->arch) - value.offset);
    *distance = difference.offset;
    return st_is_sum_of(value, state->arch->sp) && difference.kind == ST_VALUE_SUM;
}

/* Such a register is the same on every path, while alloca moves the stack pointer on some. */
static bool has_frame_pointer(const struct st_frame_state *state)
{
    const struct st_arch *arch = state->arch;
    const struct st_saved *saved = where_saved(state, state->fp);
    struct st_symbolic fp = state->registers[state->fp];
    if (!saved || !st_is_sum_of(fp, arch->sp)) {
        return false;
    }
    return arch->record_offset ? fp.offset == 0 : equal(saved->address, fp);
}

bool st_row_at_end(const struct st_frame_state *state, struct st_row *row)
{
    const struct st_arch *arch = state->arch;
    unsigned base = has_frame_pointer(state) ? state->fp : arch->sp;
    int32_t distance;
    for (uint32_t others = arch->preserved; !st_frame_state_find_cfa(state, base, &distance);
         others &= others - 1) {
        if (!others) {
            return false;
        }
        base = (unsigned)__builtin_ctz(others);
    }
    return make_row(state, base, distance, rule_at_end, row);
}

bool st_row_at_start(const struct st_frame_state *state, struct st_row *row)
{
    const struct st_arch *arch = state->arch;
    struct st_symbolic cfa = state->registers[arch->sp];

    /* GCC keeps the CFA in the frame of an x86 function that both aligns its stack and grows it. */
    if (arch->call_pushes && cfa.kind == ST_VALUE_LOADED && cfa.base == state->fp &&
        cfa.addend == 0) {
        make_row(state, cfa.base, cfa.offset, rule_at_start, row);
        row->cfa.kind = ST_RULE_AT_REGISTER;
        row->return_address =
            (struct st_rule){ST_RULE_AT_OFFSET, .operand = -st_arch_pushed_size(arch)};
        return true;
    }
    return (st_is_sum_of(cfa, arch->sp) || st_is_sum_of(cfa, state->fp)) &&
           make_row(state, cfa.base, cfa.offset, rule_at_start, row);
}
