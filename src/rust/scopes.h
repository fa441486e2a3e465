/* The functions that are active at a code address, inlined ones too, with their variables. */
#pragma once

#include "formats/dwarf/locations.h"
#include "rust/types.h"

struct st_rust_variable {
    struct st_slice name;
    struct st_rust_type *type;
    struct st_cursor location; /* a DWARF expression, good at this address */
    uint32_t line;
    bool is_state; /* it is the pointer to the future that its function polls */
};

struct st_rust_call {
    struct st_die die;
    struct st_rust_type *future; /* the one that it polls, or NULL */
    struct st_rust_type *taken;  /* one that it takes by value or in a Pin<Box>, or NULL */
    bool takes_box;
    const struct st_rust_variable *variables;
    size_t variable_count;
};

struct st_rust_scope {
    struct st_address_range code; /* of the machine function */
    struct st_cursor frame_base;
    const struct st_rust_call *calls; /* outermost first */
    size_t call_count;
};

/* It is kept in the index. It has no calls if no Rust function is there. */
struct st_rust_scope st_rust_scope_at(struct st_rust_index *index, uint64_t elf_addr);

/* Appends where the future that a call takes is, while a poll that is inlined there runs. */
void st_rust_inlined_polls(struct st_rust_index *index, const struct st_rust_scope *scope,
                           const struct st_rust_call *call, st_location_ranges *out);

/* Appends the types whose drop is inlined into a call, but not into a future that it polls. */
void st_rust_inlined_drops(struct st_rust_index *index, const struct st_rust_call *call,
                           st_rust_types *out);

/* The names and lines at an address. The module need not be Rust. */
bool st_rust_lines_at(struct st_module *module, uint64_t elf_addr, struct symtrail_result *result);

/* The function that a pointer to code leads to the start of. */
bool st_rust_function_at(struct st_rust_index *index, uint64_t elf_addr, struct st_die *out);

/* The future that a function polls: the state of an async body, or a poll's Self. Or NULL. */
struct st_rust_type *st_rust_polled_by(struct st_rust_index *index, const struct st_die *function);
