#include "unwind/walk.h"

#include "arch/arm/cortex_m.h"
#include "unwind/expression.h"
#include "unwind/table.h"

/* makecontext makes a function return to the start of another, or to just past it. */
#define MAX_CONTEXT_ROOT_OFFSET 4

/* On AArch64, Linux maps nothing higher unless it is asked to. */
#define USUAL_ADDRESS_WIDTH 48

bool st_walk_stop(struct st_walk *walk, enum st_stop_reason reason, uint64_t address)
{
    bool is_about_frame = reason >= ST_STOP_NO_RULES;
    walk->stop = (struct st_stop){reason, is_about_frame ? walk->last_pc : address};
    return false;
}

const struct st_code_range *st_walk_find_code(struct st_walk *walk, uint64_t runtime_addr)
{
    struct st_code_range *recent = walk->recent;
    if (ST_LIKELY(runtime_addr - recent[0].start < recent[0].size)) {
        return recent;
    }

    struct st_code_range found = recent[1];
    if (runtime_addr - found.start >= found.size &&
        !walk->target->find_code(walk->target->context, runtime_addr, &found)) {
        return NULL;
    }
    recent[1] = recent[0];
    recent[0] = found;
    return recent;
}

/* The file goes first: a core seldom has the code, and a debugger may have put traps in it. */
bool st_walk_read_code(void *context, uint64_t runtime_addr, void *to, size_t size)
{
    struct st_walk *walk = context;
    const struct st_code_range *code = st_walk_find_code(walk, runtime_addr);

    /* Generated code may have a call in the first bytes of its mapping. Zeros stand before it. */
    const struct st_code_range *next =
        code ? NULL : st_walk_find_code(walk, runtime_addr + size - 1);
    if (next && !next->module && size <= ST_CALL_BYTES) {
        size_t missing = next->start - runtime_addr;
        memset(to, 0, missing);
        return st_memory_read(&walk->target->memory, next->start, (uint8_t *)to + missing,
                              size - missing) == ST_MEMORY_READ;
    }
    if (code && code->module &&
        st_module_read_loaded(code->module, runtime_addr - code->bias, to, size)) {
        return true;
    }
    return code && st_memory_read(&walk->target->memory, runtime_addr, to, size) == ST_MEMORY_READ;
}

bool st_walk_call_before(struct st_walk *walk, uint64_t return_addr, struct st_call *call)
{
    uint8_t code[ST_CALL_BYTES];
    uint64_t end = st_arch_code_addr(walk->target->arch, return_addr);
    if (!st_walk_read_code(walk, end - sizeof code, code, sizeof code)) {
        return false;
    }
    *call = walk->target->arch->call_before(code, return_addr);
    return true;
}

/* The code may end after a short one. */
const struct st_trampoline *st_walk_trampoline(struct st_walk *walk, uint64_t runtime_addr)
{
    const struct st_arch *arch = walk->target->arch;
    uint8_t code[ST_MAX_TRAMPOLINE];
    for (size_t i = 0; arch->context_layout && i < arch->trampoline_count; i++) {
        size_t size = arch->trampolines[i].size;
        if (st_walk_read_code(walk, st_arch_code_addr(arch, runtime_addr), code, size)) {
            return st_arch_trampoline(arch, code, size);
        }
    }
    return NULL;
}

/*
 * A signature begins where the kernel's addresses end. Nothing is mapped above that, so the widest
 * address that is code is the right one.
 */
uint64_t st_walk_strip_signature(struct st_walk *walk, uint64_t return_addr)
{
    static const uint8_t widths[] = {52, 48, 47, 42, 39, 36};
    static const uint64_t top_byte = UINT64_MAX << 56;
    if (walk->target->signature_mask) {
        return return_addr & ~(walk->target->signature_mask | top_byte);
    }

    for (size_t i = 0; i < ST_COUNT(widths); i++) {
        uint64_t stripped = return_addr & ~(UINT64_MAX << widths[i]);
        if ((!walk->address_width || widths[i] <= walk->address_width) &&
            (st_walk_find_code(walk, stripped - 1) || st_walk_find_code(walk, stripped))) {
            walk->address_width = widths[i];
            return stripped;
        }
    }
    return return_addr & ~(UINT64_MAX << USUAL_ADDRESS_WIDTH);
}

static bool is_unvisited(struct st_walk *walk, uint64_t stack_addr)
{
    for (unsigned i = 0; i < st_min(walk->switch_count, ST_REMEMBERED_STACKS); i++) {
        if (stack_addr >= walk->earlier_parts[i].low && stack_addr <= walk->earlier_parts[i].high) {
            return st_walk_stop(walk, ST_STOP_LOOP, 0);
        }
    }
    return true;
}

bool st_walk_climb(struct st_walk *walk, uint64_t stack_addr)
{
    if (ST_UNLIKELY(stack_addr <= walk->part.high)) {
        return st_walk_switch(walk, stack_addr);
    }
    walk->part.high = stack_addr;
    return is_unvisited(walk, stack_addr);
}

bool st_walk_switch(struct st_walk *walk, uint64_t stack_addr)
{
    struct st_stack_part *part = &walk->part;
    if (stack_addr == part->high && walk->frame.is_interrupted && !walk->frame.is_signal_return) {
        return true; /* a function that has called none may have no frame */
    }
    walk->earlier_parts[walk->switch_count++ % ST_REMEMBERED_STACKS] = *part;
    *part = (struct st_stack_part){stack_addr, stack_addr};
    return is_unvisited(walk, stack_addr);
}

/* Whether the pc may be the start of something else than what its lookup pc is in. */
static bool may_begin_function(const struct st_walk *walk)
{
    const struct st_row *row = walk->row;
    return !row ||
           (row->ends_function && !st_row_covers(row, walk->frame.registers.pc - walk->row_bias));
}

/*
 * A trampoline is known by its code, because its rules are missing in musl and QEMU, and have been
 * wrong or empty in the vDSO. The code is looked at only where the rules leave room for one.
 */
static void recognize_signal_return(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    struct st_frame *frame = &walk->frame;
    const struct st_row *row = walk->row;
    uint64_t pc = frame->registers.pc;
    frame->is_signal_return = row && row->is_signal_frame;
    if (ST_LIKELY(!frame->is_signal_return && !may_begin_function(walk))) {
        return;
    }

    walk->trampoline = st_walk_trampoline(walk, pc);
    for (size_t i = 0; !walk->trampoline && frame->is_interrupted && i < arch->trampoline_count;
         i++) {
        const struct st_trampoline *known = &arch->trampolines[i];
        walk->trampoline = st_walk_trampoline(walk, pc - known->first_size) == known ? known : NULL;
    }
    if (walk->trampoline) {
        frame->is_signal_return = true;
        walk->row = NULL;
    }
}

/*
 * Where frame pointers have lost the stack pointer, they point at a record that the kernel puts
 * above the context. Its usual distance counts only if the two agree.
 */
static bool find_signal_context(const struct st_walk *walk, uint64_t *context)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    if (st_register_is_known(registers, arch->sp)) {
        *context = registers->values[arch->sp] + walk->trampoline->context_offset;
        return true;
    }

    const struct st_memory *memory = &walk->target->memory;
    uint8_t record[2 * sizeof(uint64_t)];
    uint8_t saved[sizeof record];
    size_t word = arch->word_size;
    uint64_t fp = registers->values[arch->fp];
    *context = fp - arch->context_size;
    return arch->context_size && st_register_is_known(registers, arch->fp) &&
           st_memory_read(memory, fp, record, 2 * word) == ST_MEMORY_READ &&
           st_memory_read(memory, *context + arch->fp * word, saved, 2 * word) == ST_MEMORY_READ &&
           memcmp(record, saved, 2 * word) == 0;
}

static bool step_by_signal_context(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_register_layout *layout = arch->context_layout;
    uint64_t context;
    if (!find_signal_context(walk, &context)) {
        return st_walk_stop(walk, ST_STOP_LOST_REGISTER, 0);
    }

    uint8_t bytes[ST_MAX_SLOTS * sizeof(uint64_t) + ST_SLACK];
    size_t size = st_layout_size(layout);
    enum st_memory_status status = st_memory_read(&walk->target->memory, context, bytes, size);
    if (status != ST_MEMORY_READ) {
        return st_walk_stop(walk, st_stop_for(status), context);
    }

    struct st_cursor in = st_cursor_over(bytes, size, false);
    st_registers_read(&walk->frame.registers, layout, &in);
    walk->frame.found_by = ST_BY_SIGNAL;
    return st_walk_switch(walk, walk->frame.registers.values[arch->sp]);
}

static bool is_context_root(struct st_walk *walk, uint64_t return_addr)
{
    const struct st_code_range *code = st_walk_find_code(walk, return_addr);
    const struct st_row *row;
    if (!code || !code->module) {
        return false;
    }
    uint64_t elf_addr = return_addr - code->bias;
    return st_module_row(code->module, elf_addr, &row) == ST_ROW_FOUND && row->starts_function &&
           elf_addr - row->elf_addr <= MAX_CONTEXT_ROOT_OFFSET;
}

/* Whether the frame's pc can be a return address. Java's interpreter pushes one and jumps. */
static bool check_caller(struct st_walk *walk, bool is_code, bool has_module)
{
    uint64_t pc = walk->frame.registers.pc;
    struct st_call call;
    if (ST_UNLIKELY(!is_code)) {
        return st_walk_stop(walk, ST_STOP_NOT_CODE, pc);
    }
    bool is_checked = has_module && (walk->checks_calls || may_begin_function(walk));
    if (!is_checked || !st_walk_call_before(walk, pc | walk->frame.registers.mode, &call) ||
        call.is_call) {
        return true;
    }

    /* Go makes each goroutine's function return into `goexit`. */
    const struct st_row *row = walk->row;
    if (row && row->kind == ST_ROW_OF_GO && row->return_address.kind == ST_RULE_UNDEFINED) {
        return true;
    }
    walk->is_context_root = is_context_root(walk, pc);
    return walk->is_context_root || st_walk_stop(walk, ST_STOP_NO_CALL, pc);
}

/* A return address has the mode in its low bit. Saved registers have it elsewhere. */
static void take_mode_from_pc(struct st_frame *frame, const struct st_arch *arch)
{
    if (frame->found_by != ST_BY_REGISTERS && frame->found_by != ST_BY_SIGNAL) {
        frame->registers.mode = (uint8_t)frame->registers.pc & arch->mode_bit;
    }
    frame->registers.pc = st_arch_code_addr(arch, frame->registers.pc);
}

/* A Cortex-M calls a handler as a function, after it has pushed what a function may change. */
static bool pass_exception(struct st_walk *walk)
{
    struct st_registers *registers = &walk->frame.registers;
    unsigned sp = walk->target->arch->sp;
    switch (st_undo_exception(&walk->target->memory, registers)) {
    case ST_EXCEPTION_UNDONE:
        walk->frame.found_by = ST_BY_SIGNAL;
        return st_walk_switch(walk, registers->values[sp]);
    case ST_EXCEPTION_ELSEWHERE:
        return st_walk_stop(walk, ST_STOP_OTHER_STACK, 0);
    default:
        return st_walk_stop(walk, ST_STOP_NOT_CODE, registers->pc);
    }
}

/* Finds out what kind of frame the registers are in. False if they are in none. */
static bool enter_frame(struct st_walk *walk)
{
    struct st_frame *frame = &walk->frame;
    if (ST_UNLIKELY(st_is_exception_return(walk->target->arch, frame->registers.pc)) &&
        walk->frame_count > 0 && !pass_exception(walk)) {
        return false;
    }

    frame->is_interrupted = frame->found_by == ST_BY_REGISTERS || frame->found_by == ST_BY_SIGNAL ||
                            frame->found_by == ST_BY_INJECTION ||
                            frame->found_by == ST_BY_GOROUTINE;
    frame->cfa = 0;
    if (ST_UNLIKELY(walk->target->arch->mode_bit)) {
        take_mode_from_pc(frame, walk->target->arch);
    }

    uint64_t lookup_pc = frame->registers.pc - !frame->is_interrupted;
    const struct st_code_range *code = st_walk_find_code(walk, lookup_pc);
    enum st_row_status status = ST_ROW_NONE;
    walk->row = NULL;
    if (ST_LIKELY(code && code->module)) {
        walk->row_bias = code->bias;
        status = st_module_row(code->module, lookup_pc - code->bias, &walk->row);
    }
    if (frame->is_interrupted && walk->row && walk->row->is_only_for_calls &&
        !st_module_has_frame_of_call(code->module,
                                     (lookup_pc - code->bias) | frame->registers.mode)) {
        walk->row = NULL;
    }
    bool is_code = code != NULL;
    bool has_module = code && code->module;
    recognize_signal_return(walk);
    if (!frame->is_interrupted && !frame->is_signal_return &&
        !check_caller(walk, is_code, has_module)) {
        return false;
    }

    /* The frame stands. What goes wrong from here on ends the walk after it. */
    walk->last_pc = frame->registers.pc;
    walk->has_damaged_rules = status == ST_ROW_DAMAGED;
    if (ST_UNLIKELY(walk->is_context_root)) {
        frame->is_interrupted = true;
        st_walk_stop(walk, ST_STOP_OUTERMOST, 0);
    } else if (walk->row ? walk->row->kind < ST_ROW_GO_SYSTEM_STACK
                         : !frame->is_signal_return && st_walk_derive_row(walk)) {
        if (st_walk_find_cfa(walk) && frame->is_interrupted &&
            st_arch_is_riscv(walk->target->arch)) {
            st_walk_mend_epilogue(walk);
        }
    }
    return true;
}

static bool step(struct st_walk *walk)
{
    if (ST_UNLIKELY(walk->frame_count == ST_MAX_FRAMES)) {
        return st_walk_stop(walk, ST_STOP_TOO_DEEP, 0);
    }
    if (ST_UNLIKELY(!walk->row)) {
        return walk->frame.is_signal_return ? step_by_signal_context(walk)
                                            : st_step_without_rules(walk);
    }
    if (ST_UNLIKELY(walk->row->kind == ST_ROW_OF_CODE)) {
        return st_step_by_code(walk);
    }
    return ST_LIKELY(walk->row->kind < ST_ROW_GO_SYSTEM_STACK) ? st_step_by_rules(walk)
                                                               : st_step_to_goroutine(walk);
}

void st_walk_start(struct st_walk *walk, const struct st_unwind_target *target,
                   const struct st_registers *registers)
{
    uint64_t sp = registers->values[target->arch->sp];
    *walk = (struct st_walk){
        .frame = {.registers = *registers, .found_by = ST_BY_REGISTERS},
        .target = target,
        .checks_calls = target->checks_all_calls,
        .part = {sp, sp},
    };
}

bool st_walk_next(struct st_walk *walk)
{
    if (walk->stop.reason || (walk->frame_count > 0 && !step(walk)) || !enter_frame(walk)) {
        return false;
    }
    walk->frame_count++;
    return true;
}

enum st_frame_role st_role_at(const struct st_unwind_target *target, uint64_t lookup_pc)
{
    struct st_code_range code;
    const struct st_row *row;
    if (!target->find_code(target->context, lookup_pc, &code) || !code.module ||
        st_module_row(code.module, lookup_pc - code.bias, &row) != ST_ROW_FOUND) {
        return ST_ROLE_PLAIN;
    }
    if (row->return_address.kind == ST_RULE_UNDEFINED) {
        return ST_ROLE_ROOT;
    }
    if (row->kind >= ST_ROW_GO_SYSTEM_STACK) {
        return st_go_switch_keeps_fp(target->arch, row) ? ST_ROLE_PLAIN : ST_ROLE_DEAD_END;
    }
    return row->kind == ST_ROW_INJECTED ? ST_ROLE_INJECTED : ST_ROLE_PLAIN;
}
