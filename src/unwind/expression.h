/* The DWARF expressions of call frame information and of variables: DWARF 5, 2.5, 2.6 and 6.4.2. */
#pragma once

#include "unwind/unwind.h"

struct st_expression;

struct st_expression_input {
    const struct st_registers *registers;
    const struct st_memory *memory;
    uint8_t pc_number;   /* the DWARF number that reads the pc, if the machine has one; else 0 */
    uint64_t bias;       /* added to DW_OP_addr */
    const uint64_t *cfa; /* what the stack holds at first, or NULL */
    const uint64_t *frame_base; /* for variables; or NULL */
    bool is_32;                 /* addresses have four bytes */

    /* Optional, for variables. It is offered each operation first, and says whether it ran it. */
    bool (*extension)(void *context, uint8_t opcode, struct st_expression *expression);
    void *context;
};

/* For an extension. Once a value is lost, the rest of its piece is only passed over. */
struct st_cursor *st_expression_operands(struct st_expression *expression);
void st_expression_push(struct st_expression *expression, uint64_t value);
uint64_t st_expression_pop(struct st_expression *expression);
void st_expression_lose(struct st_expression *expression);

/* Sets *result and returns ST_STOP_NOT_YET; or says why not, with any unreadable address there. */
enum st_stop_reason st_evaluate(struct st_cursor code, const struct st_expression_input *input,
                                uint64_t *result);

enum st_piece_kind {
    ST_PIECE_LOST,
    ST_PIECE_IN_MEMORY, /* `value` is its address */
    ST_PIECE_VALUE,
};

struct st_variable_piece {
    enum st_piece_kind kind;
    uint64_t value;
    uint64_t size; /* 0 if it is the whole variable */
};

/* Takes the next piece off a variable's location. False at the end, or for an unknown operation. */
bool st_evaluate_piece(struct st_cursor *code, const struct st_expression_input *input,
                       struct st_variable_piece *piece);

/* The reason that a read gives to stop, if any. */
ST_INLINE enum st_stop_reason st_stop_for(enum st_memory_status status)
{
    static const enum st_stop_reason reasons[] = {
        [ST_MEMORY_READ] = ST_STOP_NOT_YET,
        [ST_MEMORY_UNMAPPED] = ST_STOP_UNMAPPED,
        [ST_MEMORY_NOT_SAVED] = ST_STOP_NOT_SAVED,
        [ST_MEMORY_CUT_OFF] = ST_STOP_CUT_OFF,
    };
    return reasons[status];
}
