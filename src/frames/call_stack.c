#include "frames/frames.h"

void st_call_stack_free(struct st_call_stack *stack)
{
    st_vec_free(&stack->frames);
    st_vec_free(&stack->kept);
}

static size_t place_of(const struct st_call_stack *stack, size_t walked)
{
    assert(stack->most_kept > 0);
    return walked < stack->most_kept ? walked : stack->most_kept + walked % stack->most_kept;
}

void st_call_stack_unwind(struct st_call_stack *stack, const struct st_unwind_target *view,
                          const struct st_registers *registers, size_t most_kept)
{
    const struct st_arch *arch = view->arch;
    uint32_t scratch = ~(arch->preserved | 1U << arch->link | 1U << arch->sp);
    uint32_t inherited = 0;
    stack->frames.count = 0;
    stack->memory = view->memory;
    stack->float_registers = (struct st_cursor){0};
    stack->most_kept = most_kept;

    struct st_walk walk;
    for (st_walk_start(&walk, view, registers); st_walk_next(&walk);) {
        const struct st_frame *frame = &walk.frame;
        struct st_unwound_frame added = {
            .pc = frame->registers.pc,
            .lookup_pc = st_frame_lookup_pc(frame),
            .walked = (uint32_t)stack->frames.count,
            .found_by = (uint8_t)frame->found_by,
            .is_signal_return = frame->is_signal_return,
        };
        st_vec_add(&stack->frames, added);

        /* A step by rules leaves a register that it has no rule for as it was. */
        inherited = frame->found_by == ST_BY_RULES ? inherited : 0;
        size_t place = place_of(stack, added.walked);
        st_must(st_vec_extend(&stack->kept, place + 1));
        stack->kept.items[place] = (struct st_kept_frame){*frame, inherited};
        inherited |= frame->registers.known & scratch;
    }
    stack->walked_count = stack->frames.count;
    stack->stop = walk.stop;
}

const struct st_kept_frame *st_call_stack_state(const struct st_call_stack *stack, size_t index)
{
    size_t walked = stack->frames.items[index].walked;
    bool is_kept = walked < stack->most_kept || stack->walked_count - walked <= stack->most_kept;
    return is_kept ? &stack->kept.items[place_of(stack, walked)] : NULL;
}
