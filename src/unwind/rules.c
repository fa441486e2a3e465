/* Finding a caller by a row of call frame information. */
#include "unwind/expression.h"
#include "unwind/row.h"
#include "unwind/walk.h"

#define LONGEST_LEB 10

static ST_NOINLINE enum st_stop_reason evaluate(const struct st_walk *walk,
                                                const struct st_rule *rule, uint64_t *value)
{
    struct st_lazy_section *content = walk->row->expressions;
    struct st_cursor in = st_lazy_section_cursor(content, (uint64_t)rule->operand, LONGEST_LEB);
    uint64_t size = st_read_uleb(&in);
    st_lazy_section_refill(content, &in, size);

    struct st_expression_input input = {
        .registers = &walk->frame.registers,
        .memory = &walk->target->memory,
        .pc_number = walk->target->arch->pc,
        .is_32 = walk->target->arch->word_size == 4,
        .bias = walk->row_bias,
        .cfa = rule == &walk->row->cfa ? NULL : &walk->frame.cfa,
    };
    return st_evaluate(st_read_block(&in, size), &input, value);
}

ST_INLINE enum st_stop_reason load(const struct st_walk *walk, uint64_t address, uint64_t *value)
{
    enum st_memory_status status = st_walk_read_word(walk, address, value);
    if (ST_LIKELY(status == ST_MEMORY_READ)) {
        return ST_STOP_NOT_YET;
    }
    *value = address;
    return st_stop_for(status);
}

/* Like st_evaluate, for any rule. */
ST_INLINE enum st_stop_reason apply(const struct st_walk *walk, const struct st_rule *rule,
                                    uint64_t *value)
{
    const struct st_frame *frame = &walk->frame;
    if (ST_LIKELY(rule->kind == ST_RULE_AT_OFFSET)) {
        return load(walk, frame->cfa + (uint64_t)rule->operand, value);
    }
    if ((rule->kind == ST_RULE_IS_REGISTER || rule->kind == ST_RULE_AT_REGISTER) &&
        st_register_is_known(&frame->registers, rule->source)) {
        *value = frame->registers.values[rule->source] + (uint64_t)rule->operand;
        return rule->kind == ST_RULE_IS_REGISTER ? ST_STOP_NOT_YET : load(walk, *value, value);
    }
    if (rule->kind == ST_RULE_IS_OFFSET) {
        *value = frame->cfa + (uint64_t)rule->operand;
        return ST_STOP_NOT_YET;
    }
    if (rule->kind == ST_RULE_AT_EXPRESSION || rule->kind == ST_RULE_IS_EXPRESSION) {
        enum st_stop_reason failure = evaluate(walk, rule, value);
        return failure || rule->kind == ST_RULE_IS_EXPRESSION ? failure : load(walk, *value, value);
    }
    *value = 0;
    return ST_STOP_LOST_REGISTER;
}

/*
 * AArch64's frame record may be anywhere in its frame, so a step by frame pointer loses the stack
 * pointer. The first row that places a frame record brings it back.
 */
static bool find_cfa_by_record(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_row *row = walk->row;
    struct st_frame *frame = &walk->frame;
    for (const struct st_rule *rule = row->rules; rule < row->rules + row->rule_count; rule++) {
        if (rule->number == arch->fp && rule->kind == ST_RULE_AT_OFFSET &&
            row->return_address.kind == ST_RULE_AT_OFFSET &&
            row->return_address.operand == (int64_t)rule->operand + arch->word_size &&
            arch->has_frame_records && !arch->record_ends_frame &&
            st_register_is_known(&frame->registers, arch->fp)) {
            frame->cfa = frame->registers.values[arch->fp] - (uint64_t)rule->operand;
            return true;
        }
    }
    return false;
}

bool st_walk_find_cfa(struct st_walk *walk)
{
    uint64_t cfa;
    enum st_stop_reason failure = apply(walk, &walk->row->cfa, &cfa);
    if (ST_LIKELY(!failure)) {
        walk->frame.cfa = cfa;
    }
    if (ST_UNLIKELY(walk->row->return_address.kind == ST_RULE_UNDEFINED)) {
        return st_walk_stop(walk, ST_STOP_OUTERMOST, 0);
    }
    return !failure || (failure == ST_STOP_LOST_REGISTER && find_cfa_by_record(walk)) ||
           st_walk_stop(walk, failure, cfa);
}

/* Rules still place a register that an epilogue has popped. A copied stack ends above that slot. */
static bool is_popped(const struct st_walk *walk, enum st_stop_reason failure, uint64_t slot)
{
    return failure == ST_STOP_NOT_SAVED && walk->frame.is_interrupted &&
           walk->row->kind == ST_ROW_OF_CFI &&
           slot < walk->frame.registers.values[walk->target->arch->sp];
}

/* A routine that was called by another register, as RISC-V's that save them are, keeps the link. */
static uint32_t preserved_by(const struct st_arch *arch, const struct st_rule *return_address)
{
    bool keeps_link = return_address->kind == ST_RULE_IS_REGISTER && !arch->call_pushes &&
                      return_address->source == return_address->number &&
                      return_address->source != arch->link;
    return arch->preserved | (uint32_t)keeps_link << arch->link;
}

/* Its caller may have no frame yet. That cannot repeat, since the step has used the link up. */
static bool was_frameless(const struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_rule *return_address = &walk->row->return_address;
    return return_address->kind == ST_RULE_IS_REGISTER && !arch->call_pushes &&
           return_address->source == arch->link &&
           !st_register_is_known(&walk->frame.registers, arch->link) &&
           walk->frame.registers.values[arch->sp] == walk->part.high;
}

bool st_walk_peek_return(struct st_walk *walk, uint64_t *return_addr)
{
    enum st_stop_reason failure = apply(walk, &walk->row->return_address, return_addr);
    *return_addr = st_walk_strip(walk, *return_addr);
    return !failure;
}

static ST_NOINLINE bool finish_special_step(struct st_walk *walk)
{
    const struct st_row *row = walk->row;
    uint64_t sp = walk->frame.registers.values[walk->target->arch->sp];
    bool may_switch = row->is_signal_frame || row->kind == ST_ROW_GO_ASSEMBLY;
    walk->is_panicking |= row->kind == ST_ROW_GO_PANIC;
    walk->frame.found_by = row->is_signal_frame           ? ST_BY_SIGNAL
                           : row->kind == ST_ROW_INJECTED ? ST_BY_INJECTION
                           : row->kind == ST_ROW_OF_CODE  ? ST_BY_CODE
                                                          : ST_BY_RULES;
    return was_frameless(walk) || (may_switch ? st_walk_switch : st_walk_climb)(walk, sp);
}

bool st_step_by_rules(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_row *row = walk->row;
    struct st_registers *registers = &walk->frame.registers;
    uint64_t return_addr;
    enum st_stop_reason failure = apply(walk, &row->return_address, &return_addr);
    if (ST_UNLIKELY(failure)) {
        return st_walk_stop(walk, failure, return_addr);
    }

    /* Every rule reads the callee's registers, so none is stored until all are known. */
    uint64_t values[ST_REGISTER_COUNT];
    uint32_t recovered = 0;
    uint32_t kept = registers->known & preserved_by(arch, &row->return_address) & ~row->clobbered;
    for (const struct st_rule *rule = row->rules; rule < row->rules + row->rule_count; rule++) {
        failure = apply(walk, rule, &values[rule->number]);
        if (ST_LIKELY(!failure)) {
            recovered |= 1U << rule->number;
        } else if (!is_popped(walk, failure, values[rule->number])) {
            kept &= ~(1U << rule->number);
        }
    }

    registers->known = kept | recovered;
    st_register_set(registers, arch->sp, walk->frame.cfa);
    for (; recovered; recovered &= recovered - 1) {
        int number = __builtin_ctz(recovered);
        registers->values[number] = values[number];
    }
    registers->pc = st_walk_strip(walk, return_addr);
    if (ST_UNLIKELY(row->kind != ST_ROW_OF_CFI || row->is_signal_frame)) {
        return finish_special_step(walk);
    }
    walk->frame.found_by = ST_BY_RULES;
    return was_frameless(walk) || st_walk_climb(walk, registers->values[arch->sp]);
}
