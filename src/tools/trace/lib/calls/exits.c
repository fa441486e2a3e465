/* Facts on addresses and blocks, found once each. */
#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "tools/trace/lib/calls/state.h"

/* Trap CSRs, less the two bits that tell the privilege level. */
#define CSR_LEVEL 0x300
#define CSR_STATUS 0x000
#define CSR_IE 0x004
#define CSR_SCRATCH 0x040
#define CSR_EPC 0x041
#define CSR_CAUSE 0x042
#define CSR_IP 0x044 /* timers and interrupt controllers come after it */
#define CSR_ATP 0x080

/* The key is the symbol, or else the address plus 1, which is odd. */
static uint32_t find_function(struct st_calls *calls, uint64_t key,
                              struct st_call_function function)
{
    uint64_t known = st_map_get(&calls->function_numbers, key);
    if (known) {
        return (uint32_t)known - 1;
    }
    calls->has_failed |= !st_vec_push(&calls->functions, function) ||
                         !st_map_put(&calls->function_numbers, key, calls->functions.count);
    return calls->has_failed ? 0 : (uint32_t)calls->functions.count - 1;
}

uint32_t st_calls_name_place(struct st_calls *calls, struct st_call_place *place)
{
    struct st_call_function function = {.start = place->pc, .owner = place->owner};
    place->function = find_function(calls, place->pc | 1, function);
    return place->function;
}

static void describe(struct st_calls *calls, struct st_call_place *place,
                     struct st_code_owner owner)
{
    const struct st_trace_program *program = calls->options.program;
    place->owner = calls->mismatch_epoch ? st_owner_at(program, owner, place->pc) : owner;
    const struct st_trace_symbol *symbol = st_trace_function_in(program, place->owner, place->pc);
    struct st_slice name = symbol ? st_text_slice(symbol->name) : st_slice_of("");
    place->symbol = symbol;
    place->is_entry = symbol && symbol->start == place->pc;
    place->is_millicode =
        st_slice_starts(name, "__riscv_save_") || st_slice_starts(name, "__riscv_restore_");
    place->is_borrowed = place->is_millicode || (symbol && symbol->is_label) ||
                         st_slice_ends(name, ".cold") || st_slice_ends(name, ".cold]") ||
                         place->owner.kind == ST_OWNER_UNSURE;
    place->function = ST_CALLS_NONE;
    if (symbol) {
        place->function =
            find_function(calls, (uintptr_t)symbol,
                          (struct st_call_function){symbol->start, symbol, place->owner});
    }
}

struct st_code_owner st_calls_owner(const struct st_calls *calls, uint32_t block)
{
    struct st_block_exit *exit = &calls->exits.items[block];
    if (exit->mismatch_epoch != calls->mismatch_epoch) {
        exit->mismatch_epoch = calls->mismatch_epoch;
        exit->owner = st_owner_of(calls->options.program, calls->batches->code, block,
                                  calls->places.items[exit->first].pc);
    }
    return exit->owner;
}

/*
 * Of the programs that have a block, the one that runs: that which the stack was last seen to run.
 * But a trap may end in any program, unless it keeps its stack and goes to no program's start.
 */
static const struct st_trace_file *running_program(const struct st_calls *calls,
                                                   const struct st_context *context, uint64_t pc)
{
    if (context->trap_count == 0 && context->program) {
        return context->program;
    }
    bool goes_on =
        calls->has_kernel_stacks && !st_trace_program_starts_at(calls->options.program, pc);
    return st_lookahead_program(calls) ?: (goes_on ? context->program : NULL);
}

void st_calls_review(struct st_calls *calls, struct st_context *context, uint32_t block)
{
    struct st_call_place *place = &calls->places.items[calls->exits.items[block].first];
    struct st_code_owner owner = st_calls_owner(calls, block);
    if (owner.is_ambiguous) {
        const struct st_trace_file *file = running_program(calls, context, place->pc);
        if (file && st_file_has_block(file, calls->batches->code, block)) {
            owner = (struct st_code_owner){file, ST_OWNER_SURE};
        }
    }

    context->program = st_owner_has_rival(owner) ? owner.file : context->program;
    if (owner.file != place->owner.file || owner.kind != place->owner.kind) {
        describe(calls, place, owner);
    }
}

uint32_t st_calls_place(struct st_calls *calls, uint64_t pc)
{
    pc &= ~(uint64_t)1; /* no instruction is at an odd address, which frames use as a mark */
    uint64_t known = st_map_get(&calls->place_numbers, pc);
    if (ST_LIKELY(known)) {
        return (uint32_t)known - 1;
    }

    struct st_call_place place = {.pc = pc, .caller = ST_CALLS_NONE};
    describe(calls, &place, (struct st_code_owner){0});
    if (!st_vec_push(&calls->places, place) ||
        !st_map_put(&calls->place_numbers, pc, calls->places.count)) {
        calls->has_failed = true;
        return 0;
    }
    return (uint32_t)calls->places.count - 1;
}

/* The hints for return-address prediction, in the unprivileged specification's section on jalr. */
static enum st_exit_kind exit_kind_of_jalr(const struct st_rv_instruction *jalr)
{
    if (st_rv_is_link(jalr->rd)) {
        bool swaps = st_rv_is_link(jalr->rs1) && jalr->rs1 != jalr->rd;
        return swaps ? ST_EXIT_SWAP : ST_EXIT_INDIRECT_CALL;
    }
    return jalr->rs1 == ST_RV_RA   ? ST_EXIT_RETURN
           : jalr->rs1 == ST_RV_T0 ? ST_EXIT_BY_T0
                                   : ST_EXIT_INDIRECT_JUMP;
}

static enum st_exit_kind exit_kind_of(const struct st_rv_instruction *instruction)
{
    switch (instruction->flow) {
    case ST_RV_BRANCH:
        return ST_EXIT_BRANCH;
    case ST_RV_JUMP:
        return st_rv_is_link(instruction->rd) ? ST_EXIT_CALL : ST_EXIT_JUMP;
    case ST_RV_JUMP_REGISTER:
        return exit_kind_of_jalr(instruction);
    case ST_RV_TRAP:
        return ST_EXIT_ECALL;
    case ST_RV_TRAP_RETURN:
        return ST_EXIT_TRAP_RETURN;
    default:
        return ST_EXIT_NEXT;
    }
}

static bool may_acknowledge(const struct st_rv_instruction *instruction, unsigned csr)
{
    bool is_interrupt_csr = csr == CSR_STATUS || csr == CSR_IE || csr >= CSR_IP;
    return instruction->stores || instruction->flow == ST_RV_TRAP ||
           (instruction->has_csr && is_interrupt_csr && csr != CSR_ATP);
}

static void find_handler_signs(struct st_block_exit *exit, const struct st_step *steps,
                               unsigned xlen)
{
    for (uint32_t i = 0; i < exit->count; i++) {
        if (st_rv_major(steps[i].bits) != ST_RV_MAJOR_SYSTEM && exit->may_acknowledge) {
            continue;
        }
        struct st_rv_instruction instruction = st_rv_decode(steps[i].bits, xlen);
        unsigned csr = instruction.has_csr ? instruction.csr & ~(unsigned)CSR_LEVEL : 0;
        exit->reads_trap_csr |= instruction.rd && (csr == CSR_EPC || csr == CSR_CAUSE);
        exit->reads_scratch |= instruction.rd && csr == CSR_SCRATCH;
        exit->writes_epc |= csr == CSR_EPC && instruction.rs1;
        exit->may_acknowledge |= may_acknowledge(&instruction, csr);
        exit->loads |= instruction.loads;
    }
}

/* Where the block's last instruction, a jalr, goes if `la` or `call` has just set its register. */
static uint64_t constant_target(const struct st_step *steps, uint32_t count, unsigned xlen)
{
    struct st_rv_instruction user = st_rv_decode(steps[count - 1].bits, xlen);
    uint64_t target = (uint64_t)user.immediate;
    for (uint32_t i = count - 1; i-- > 0;) {
        struct st_rv_instruction setter = st_rv_decode(steps[i].bits, xlen);
        target += (uint64_t)setter.immediate;
        if (setter.rd == user.rs1 && st_rv_major(setter.full) == ST_RV_MAJOR_AUIPC) {
            return st_rv_wrap(steps[i].pc + target, xlen);
        }
        if (setter.rd != user.rs1 || st_rv_minor(setter.full) != ST_RV_MINOR_ADDI) {
            break;
        }
        user = setter;
    }
    return ST_NO_TARGET;
}

/* swapcontext and __builtin_longjmp return by a plain jump, just after they have loaded sp. */
static bool loads_sp(const struct st_step *steps, uint32_t count, unsigned xlen)
{
    for (uint32_t i = 0; i < count; i++) {
        struct st_rv_instruction instruction = st_rv_decode(steps[i].bits, xlen);
        if (instruction.loads && instruction.rd == ST_RV_SP) {
            return true;
        }
    }
    return false;
}

static bool saves_sp(const struct st_step *steps, uint32_t count, unsigned xlen)
{
    for (uint32_t i = 0; i < count; i++) {
        struct st_rv_instruction op = st_rv_decode(steps[i].bits, xlen);
        bool is_copy = st_rv_minor(op.full) == ST_RV_MINOR_ADDI && op.immediate == 0;
        if (op.rs2 == ST_RV_SP ||
            (op.rs1 == ST_RV_SP && (is_copy || (op.has_csr && op.rd != ST_RV_SP)))) {
            return true;
        }
    }
    return false;
}

static void find_crossing(struct st_calls *calls, struct st_block_exit *exit,
                          const struct st_step *steps, struct st_code_owner owner)
{
    const struct st_trace_program *program = calls->options.program;
    struct st_call_place *last = &calls->places.items[exit->last];
    if (calls->mismatch_epoch) {
        describe(calls, &calls->places.items[exit->first], owner);
        describe(calls, last, owner);
    }
    if (last->symbol == calls->places.items[exit->first].symbol || last->is_borrowed) {
        return;
    }
    const struct st_trace_symbol *symbol = last->symbol;
    uint32_t at = exit->count - 1;
    while (at > 1 && st_trace_function_in(program, owner, steps[at - 1].pc) == symbol) {
        at--;
    }
    exit->crossing = st_calls_place(calls, steps[at].pc);
    exit->crossed_count = exit->count - at;
}

static bool add_exit(struct st_calls *calls, const struct st_code *code, uint32_t block)
{
    unsigned xlen = calls->options.xlen;
    const struct st_step *steps = st_block_first(code, block);
    const struct st_step *last = st_block_last(code, block);
    struct st_rv_instruction instruction = st_rv_decode(last->bits, xlen);
    struct st_block_exit exit = {
        .quiet = {ST_NO_BLOCK, ST_NO_BLOCK},
        .count = code->blocks.items[block].count,
        .kind = (uint8_t)exit_kind_of(&instruction),
        .links_t0 = instruction.rd == ST_RV_T0,
        .first = st_calls_place(calls, steps->pc),
        .last = st_calls_place(calls, last->pc),
        .last_pc = last->pc,
        .next_pc = st_rv_wrap(last->pc + st_rv_size(last->bits), xlen),
        .bits = last->bits,
        .constant_target = instruction.flow == ST_RV_JUMP_REGISTER
                               ? constant_target(steps, code->blocks.items[block].count, xlen)
                               : ST_NO_TARGET,
    };
    exit.target = exit.next = st_calls_place(calls, exit.next_pc);
    if (instruction.flow == ST_RV_BRANCH || instruction.flow == ST_RV_JUMP) {
        exit.target = st_calls_place(calls, st_rv_target(&instruction, last->pc, xlen));
    }
    if (calls->has_failed) {
        return false;
    }

    if (last->bits == 0) {
        exit.kind = ST_EXIT_UNKNOWN;
    } else if (exit.kind == ST_EXIT_INDIRECT_JUMP && loads_sp(steps, exit.count, xlen)) {
        exit.kind = ST_EXIT_RETURN;
    }

    /* Of a simulator's jumps alone, nothing rules it out. */
    exit.saves_sp = code == &calls->jumps || saves_sp(steps, exit.count, xlen);
    find_handler_signs(&exit, steps, xlen);
    find_crossing(calls, &exit, steps, st_owner_of(calls->options.program, code, block, steps->pc));
    if (exit.kind == ST_EXIT_CALL || exit.kind == ST_EXIT_INDIRECT_CALL) {
        calls->places.items[exit.next].caller = block;
    }
    return st_vec_push(&calls->exits, exit);
}

bool st_calls_learn(struct st_calls *calls, const struct st_code *code)
{
    while (!calls->has_failed && calls->exits.count < code->blocks.count) {
        calls->has_failed |= !add_exit(calls, code, (uint32_t)calls->exits.count);
    }
    return !calls->has_failed;
}
