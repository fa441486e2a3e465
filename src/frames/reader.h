/* Private to frames/: what a reader has found out about modules, functions and code addresses. */
#pragma once

#include "frames/frames.h"
#include "frames/outline.h"
#include "rust/values.h"
#include "symbolize/variables.h"

/* A module where it is loaded. */
struct st_frame_module {
    struct st_module *module;
    uint64_t bias;
    struct st_rust_index *c_types; /* NULL without DWARF */
    struct st_rust_index *rust_types;
    struct st_variables units;
    struct st_outlines outlines;
};

/* DWARF 5, 3.4.1. The addresses are runtime addresses. */
struct st_call_site {
    struct st_die die;
    struct st_dwarf_function *caller;
    uint64_t pc;        /* its return address; for a tail call from LLVM, that of the jump */
    uint64_t lookup_pc; /* inside the instruction */
    bool is_tail_call;

    /* Where it goes: to an address, to a symbol, or else to what an expression gives. */
    bool has_target; /* these are read for a tail call, and for a call that a frame is making */
    uint64_t target_addr;
    struct st_slice target_name;
    struct st_cursor target_expression;

    bool is_resolved; /* `target` has been looked for */
    bool is_target_sure;
    struct st_dwarf_function *target;
};

/* A function that has code of its own, and a DIE in C, C++ or Rust. */
struct st_dwarf_function {
    struct st_frame_module *module;
    struct st_die die;
    uint64_t entry; /* a runtime address */
    bool is_from_gcc;

    /* See frames/call_sites.h. */
    bool has_sites;
    bool lists_tail_calls;
    uint8_t reentry;
    struct st_call_site *sites; /* by their pc */
    size_t site_count;
};

/* A variable that is in scope at an address. */
struct st_scoped_variable {
    struct st_die die;
    const char *name;
    const char *type_name;
    struct st_rust_type *type;
    struct st_cursor location; /* empty if it has none there */
    uint32_t depth;            /* of inlining: 0 in the machine function */
    uint32_t line;
    bool is_argument;
    bool is_from_list; /* its location is for these addresses alone */
};

/* What is at one lookup pc. */
struct st_code_scope {
    struct st_frame_module *module; /* NULL if none is there */
    struct st_dwarf_function *function;
    uint64_t lookup_pc;
    uint64_t entry; /* of the function, or else of the symbol; or 0 */

    /* These are read on demand. */
    bool has_variables;
    bool has_locals;
    uint32_t call_count; /* the function and what is inlined into it here */
    uint32_t variable_count;
    const struct st_scoped_variable *variables; /* innermost call first */
    uint8_t prologue;
};

struct st_frame_reader {
    struct st_address_space *space; /* NULL if it serves one module */
    const struct st_arch *arch;
    ST_VEC(struct st_frame_module *) modules;
    ST_VEC(struct st_rust_module) rust_modules;
    struct st_map scopes;    /* by lookup pc */
    struct st_map functions; /* by entry */
    struct st_dict chains;   /* of tail calls */
    struct st_value_reader values;
    struct st_buffer text;
    struct st_arena arena;
};

/* Never NULL. */
struct st_code_scope *st_code_scope_at(struct st_frame_reader *reader, uint64_t lookup_pc);

/* Fills in the variables of a scope that has a function. */
void st_code_scope_read_variables(struct st_frame_reader *reader, struct st_code_scope *scope,
                                  bool wants_locals);

/* Sets the type of a variable whose DIE is set, or that of a function's result. */
void st_describe_type(struct st_frame_reader *reader, struct st_frame_module *module,
                      struct st_scoped_variable *variable);

/* Appends to reader->text. */
void st_put_frame_value(struct st_frame_reader *reader, struct st_rust_value value);

/* The runtime address at which the code of a function's DIE begins, or 0 if it has none. */
uint64_t st_entry_of(const struct st_frame_module *module, const struct st_die *function);

/* Copies an array to the reader's arena. An empty one becomes NULL. */
ST_INLINE void *st_frame_reader_keep(struct st_frame_reader *reader, const void *bytes, size_t size)
{
    return size ? st_must(st_arena_copy(&reader->arena, bytes, size)) : NULL;
}
