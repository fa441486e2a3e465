/*
 * What the debug data of C, C++ and Rust adds to a thread's stack: the frames that tail calls have
 * taken off it, and the arguments and locals of each frame.
 *
 *     st_call_stack_unwind(&stack, &view, &registers, ST_FRAMES_KEPT);
 *     st_call_stack_add_tail_calls(reader, &stack);
 *     st_call_stack_read_variables(reader, &stack, index, &request);
 *
 * A reader serves one address space and one thread of ours. It reads only the units of the
 * functions that it meets, and keeps what it has read.
 */
#pragma once

#include "base/must.h"
#include "symbolize/address_space.h"
#include "unwind/unwind.h"

/* Of a deeper stack, this many frames at each end have their registers, and so their variables. */
#define ST_FRAMES_KEPT 2048

struct st_frame_reader *st_frame_reader_new(struct st_address_space *space,
                                            const struct st_arch *arch);

/* For one module, wherever an address lies. `bias` is a runtime address less its ELF address. */
struct st_frame_reader *st_frame_reader_of_module(struct st_module *module, uint64_t bias);
void st_frame_reader_free(struct st_frame_reader *reader);

struct st_unwound_frame {
    uint64_t pc; /* for a caller, it follows the call */
    uint64_t lookup_pc;
    uint32_t walked;  /* its number in the walk; for a tail call, that of its caller */
    uint8_t found_by; /* an enum st_unwind_method */
    bool is_signal_return;
    bool is_tail_call;
};

struct st_kept_frame {
    struct st_frame frame;
    uint32_t inherited; /* a bit for each register that has its callee's value, but is not known */
};

/* A zeroed one is empty. It may be used for one thread after another. */
struct st_call_stack {
    ST_VEC(struct st_unwound_frame) frames; /* innermost first */
    struct st_stop stop;

    /* What variables are read from. The walk sets the first, and clears the second. */
    struct st_memory memory;
    struct st_cursor float_registers; /* of the innermost frame, as arch/linux.h lays them out */

    /* The rest is private. */
    size_t walked_count;
    size_t most_kept;
    ST_VEC(struct st_kept_frame) kept; /* the first `most_kept`, and then a ring of the last */
};

void st_call_stack_free(struct st_call_stack *stack);

/* Replaces the content with the frames of a walk. */
void st_call_stack_unwind(struct st_call_stack *stack, const struct st_unwind_target *view,
                          const struct st_registers *registers, size_t most_kept);

/* What the walk knew of a frame, or for a tail call of its caller. NULL if that was not kept. */
const struct st_kept_frame *st_call_stack_state(const struct st_call_stack *stack, size_t index);

/* Adds each function that must have run between a call and the function that it has led to. */
void st_call_stack_add_tail_calls(struct st_frame_reader *reader, struct st_call_stack *stack);

/* Its strings last as long as the reader, but for `value`, which lasts for the visit. */
struct st_variable_text {
    const char *name;
    const char *type;
    struct st_slice value;
    uint32_t level; /* its function's place in the inline chain, from the innermost */
    bool is_argument;

    /* Before this line, a local's memory holds something else. 0 if its location says as much. */
    uint32_t first_line;
};

struct st_variable_request {
    bool wants_locals;
    void (*visit)(void *context, const struct st_variable_text *variable);
    void *context;
};

/*
 * Visits a frame's variables by level, and then in the order of their declarations. Returns the
 * length of its inline chain, or 0 if the debug data does not describe its variables.
 */
size_t st_call_stack_read_variables(struct st_frame_reader *reader,
                                    const struct st_call_stack *stack, size_t index,
                                    const struct st_variable_request *request);
