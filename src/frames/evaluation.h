/* Private to location.c and typed_values.c: the state of evaluating expressions in one frame. */
#pragma once

#include "frames/reader.h"
#include "unwind/expression.h"

/* DWARF 5, 2.5.1. A size of 0 stands for the generic type, which is a word. */
struct st_operand_type {
    uint8_t size;
    bool is_float;
    bool is_signed;
};

/* What the evaluations for one variable share, in whatever frame. */
struct st_evaluation_budget {
    unsigned frames_left;
    bool lacks_data; /* a value exists, but we do not have it */
};

struct st_evaluation {
    struct st_frame_reader *reader;
    const struct st_call_stack *stack;
    size_t index;
    struct st_code_scope *scope;
    struct st_evaluation_budget *budget;
    struct st_registers registers;
    uint64_t cfa; /* or 0 */
    uint64_t frame_base;
    struct st_memory memory;
    struct st_expression_input input;
    struct st_operand_type top; /* that of the value on top of the stack */
};

/* The bytes of a register in the frame. They are empty if it is not known. */
struct st_cursor st_register_bytes(struct st_evaluation *self, uint64_t number);

/* Reads the reference to a base type that an operation has. False if we cannot compute in it. */
bool st_read_operand_type(const struct st_evaluation *self, struct st_cursor *in,
                          struct st_operand_type *type);

/* Runs an operation if it makes a typed value, or computes with those in a way of their own. */
bool st_run_typed_operation(struct st_evaluation *self, uint8_t opcode,
                            struct st_expression *expression);
