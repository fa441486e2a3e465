/* Private to functions.c: reading the functions from the DIEs that the CU scan has listed. */
#pragma once

#include "base/intern.h"
#include "rust/functions.h"

/* In a value of `numbers`: the DIE is the drop glue of that future. */
#define ST_IS_DROP_GLUE (1ULL << 32)

/* What the debug data shows of a future, apart from its code. */
enum st_future_hint {
    ST_HAS_POLL = 1 << 0, /* a DIE for its poll function */
    ST_IS_AWAITED = 1 << 1,
    ST_HAS_VTABLE = 1 << 2,     /* of Future */
    ST_IS_PINNED = 1 << 3,      /* there is a type Pin<&mut T> */
    ST_HAS_OTHER_POLL = 1 << 4, /* a method such as poll_read explains that */
};

/* The word of a future's vtable that points at its poll. */
struct st_poll_slot {
    uint64_t elf_addr;
    uint32_t function;
};

/*
 * Units repeat and refer to each other in any order. So functions are numbered by a key, the
 * future's type or a sync function's symbol, and references wait until all units are read.
 */
struct st_function_builder {
    struct st_functions *out;
    struct st_interner keys;
    struct st_interner strings;
    struct st_map numbers;  /* the DIE of a function or a state type: its number + 1 */
    struct st_map inlined;  /* the DIEs of those that have an inlined body without ranges */
    struct st_dict symbols; /* a poll function's: its number + 1 */
    ST_VEC(struct st_poll_slot) slots;
    st_bytes hints;                     /* per function */
    st_u32s folded_into;                /* per function: another's number + 1, or 0 */
    st_u64s body_origins;               /* per body */
    ST_VEC(const char *) awaited_types; /* per await: a full name, or NULL */
    st_u64s escaping_states;
    struct st_buffer name;
};

/* Reads all units of the index. */
void st_read_function_dies(struct st_function_builder *builder);

/* The number of the function with this key, which is added if it is new. */
uint32_t st_function_number(struct st_function_builder *builder, struct st_slice key,
                            enum st_future_hint hint);

/* Equal strings give the same pointer. It lasts as long as the index. */
const char *st_function_string(struct st_function_builder *builder, struct st_slice content);
