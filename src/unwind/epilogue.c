/*
 * Before version 20, LLVM wrote no rules for RISC-V's epilogues. Those of the function's body then
 * skip a caller once the frame pointer is restored, and lose the stack once that is popped.
 */
#include "unwind/flow.h"
#include "unwind/table.h"
#include "unwind/walk.h"

#define LONGEST_EPILOGUE 32 /* instructions */

/* The return or tail call that the pc leads straight to, or 0. */
static uint64_t find_exit(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    struct st_code_reader code = {arch, st_walk_read_code, .context = walk,
                                  .budget = LONGEST_EPILOGUE};
    struct st_effects effects;
    bool may_leave = false;
    for (uint64_t pc = walk->frame.registers.pc; st_read_effects(&code, pc, &effects);
         pc += effects.size) {
        if (effects.control > ST_CONTROL_PADDING) {
            bool is_tail_call = effects.control == ST_CONTROL_JUMP && may_leave;
            return effects.control == ST_CONTROL_RETURN || is_tail_call ? pc : 0;
        }

        /* Just before a tail call, the stack is popped or the callee's address is formed. */
        const struct st_effect *effect = effects.items;
        may_leave = effects.count > 0 && (effect->action == ST_DO_POINT ||
                                          (effect->rd == arch->sp && effect->immediate > 0));
    }
    return 0;
}

static bool is_frameless(const struct st_walk *walk, const struct st_row *row)
{
    return row->cfa.kind == ST_RULE_IS_REGISTER && row->cfa.source == walk->target->arch->sp &&
           row->cfa.operand == 0;
}

void st_walk_mend_epilogue(struct st_walk *walk)
{
    const struct st_row *row = walk->row;
    uint64_t cfa = walk->frame.cfa;
    if (row->kind != ST_ROW_OF_CFI || row->is_signal_frame || is_frameless(walk, row)) {
        return;
    }
    uint64_t exit_pc = find_exit(walk);
    const struct st_code_range *code = exit_pc ? st_walk_find_code(walk, exit_pc) : NULL;
    const struct st_row *last;
    if (!code || !code->module ||
        st_module_row(code->module, exit_pc - code->bias, &last) != ST_ROW_FOUND ||
        is_frameless(walk, last)) {
        return;
    }
    if (st_walk_derive_row(walk) && st_walk_find_cfa(walk) && walk->frame.cfa == cfa) {
        walk->row = row;
    }
}
