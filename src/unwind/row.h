/* The rules that lead from a frame to its caller, compiled for one run of instructions. */
#pragma once

#include "arch/thread.h"
#include "unwind/cfi.h"

enum st_rule_kind {
    ST_RULE_UNCHANGED,
    ST_RULE_UNDEFINED,
    ST_RULE_AT_OFFSET,     /* saved at the CFA plus `operand` */
    ST_RULE_IS_OFFSET,     /* equal to that address */
    ST_RULE_IS_REGISTER,   /* equal to register `source` plus `operand` */
    ST_RULE_AT_REGISTER,   /* saved at that address */
    ST_RULE_AT_EXPRESSION, /* `operand` is the offset of an expression's length in the section */
    ST_RULE_IS_EXPRESSION,
};

struct st_rule {
    uint8_t kind;   /* an enum st_rule_kind */
    uint8_t number; /* of the register that it recovers */
    uint8_t source; /* ST_REGISTER_COUNT or more for any that we do not track */
    int32_t operand;
};

enum st_row_kind {
    ST_ROW_OF_CFI,
    ST_ROW_OF_CODE,    /* worked out from the instructions */
    ST_ROW_OF_NOTHING, /* it only records that they gave none */
    ST_ROW_OF_GO,
    ST_ROW_GO_PANIC,
    ST_ROW_INJECTED,    /* Go's; the caller was interrupted, and made no call */
    ST_ROW_GO_ASSEMBLY, /* the caller may be on another stack */

    /* The stack pointer is no longer the one that the rules are for; see unwind/go_switch.c. */
    ST_ROW_GO_SYSTEM_STACK,
    ST_ROW_GO_CGO_CALL,
    ST_ROW_GO_CALLBACK,
    ST_ROW_GO_MORE_STACK,
    ST_ROW_GO_LOST,
};

/* A published row never changes. */
struct st_row {
    uint64_t elf_addr;
    uint64_t size;
    struct st_rule cfa;
    struct st_rule return_address; /* never ST_RULE_UNCHANGED */
    uint32_t clobbered; /* a bit for each preserved register that is lost unless a rule gives it */
    uint8_t kind;       /* an enum st_row_kind */
    uint8_t rule_count;
    bool is_signal_frame;
    bool is_only_for_calls; /* it may be wrong in a prologue or an epilogue */
    bool starts_function;
    bool ends_function;
    bool may_start_thread; /* it follows `clone`, and the new thread has no caller */
    struct st_lazy_section *expressions;
    const struct st_row *next;               /* see unwind/table.c */
    struct st_rule rules[ST_REGISTER_COUNT]; /* for those that change; only rule_count are stored */
};

ST_INLINE size_t st_row_stored_size(const struct st_row *row)
{
    return offsetof(struct st_row, rules) + row->rule_count * sizeof *row->rules;
}

ST_INLINE bool st_row_covers(const struct st_row *row, uint64_t elf_addr)
{
    return elf_addr - row->elf_addr < row->size;
}

/* Runs the FDE's program as far as an address that it covers. False if that is damaged. */
bool st_row_compile(const struct st_cfi_section *section, const struct st_fde *fde,
                    uint64_t elf_addr, struct st_row *row);
