/* The functions of a Rust program: those that poll futures, the others, and where their code is. */
#pragma once

#include "formats/dwarf/locations.h"
#include "rust/poll_layout.h"
#include "rust/types.h"

#define ST_NO_BODY UINT32_MAX

enum st_function_kind {
    ST_FUNCTION_ASYNC,  /* the poll function of an async function, block or closure */
    ST_FUNCTION_FUTURE, /* a Future::poll that someone wrote */
    ST_FUNCTION_SYNC,
};

/* "async", "future" and "sync", and then NULL. */
extern const char *const st_function_kinds[];

/* One copy of a function's code: on its own, or inlined into a host. */
struct st_body {
    uint32_t next; /* the function's next copy, or ST_NO_BODY */
    bool is_inlined;
    bool has_own_convention;      /* the optimizer has changed how it is called */
    struct st_address_range host; /* the whole machine function */
    uint32_t first_range;         /* these two are only for an inlined async function */
    uint32_t range_count;
    uint32_t first_location; /* where its first argument is */
    uint32_t location_count;
};

/* One instantiation. Equal names, and equal types, are the same pointer. */
struct st_function {
    const char *name; /* "app::serve", with no generic arguments */
    const char *type; /* the future's full name in DWARF; a sync function's name */
    const char *crate;
    const char *file; /* or NULL */
    uint32_t line;
    uint8_t kind; /* an enum st_function_kind */
    bool is_library;

    bool is_shared; /* other code enters at its start too, so its entries cannot be counted */

    uint32_t first_body; /* or ST_NO_BODY, if the optimizer has left no trace of it */
    uint32_t first_drop; /* the same for the future's drop glue */

    /* The rest is for futures. */
    struct st_poll_layout result;
    struct st_rust_type *layout; /* or NULL */
    uint32_t first_awaited_at;   /* an index in the awaits, plus one; or 0 */

    /* These are for merged_polls.h. */
    bool is_erased;         /* it is polled, but the compiler has left no poll function for it */
    bool has_nameless_twin; /* its code has another poll's symbol, and nothing more tells of that */
    bool is_ambiguous;      /* it stands for one of several, and is not in the program's list */
    const char *folded_into; /* the `type` of the future whose code the linker has given it */
    const char *note;        /* which those several are */

    /* The rest is for ST_FUNCTION_ASYNC. */
    bool has_state;
    bool is_only_awaited; /* nothing spawns it, boxes it or wraps it */
    bool awaits_others;   /* futures that are no async functions, and so may poll anything */
    uint64_t size;
    uint32_t state_offset;
    uint32_t first_await; /* one for each suspended state, in their order */
    uint32_t await_count;
};

#define ST_NO_FUNCTION UINT32_MAX

struct st_await {
    uint32_t function; /* the future that is awaited, or ST_NO_FUNCTION */
    uint32_t offset;   /* of that in the state */
    uint32_t awaiter;  /* the function that has this .await */
    uint32_t next;     /* another .await of the same future, plus one; or 0 */
};

/* Not thread-safe. */
struct st_functions {
    struct st_module *module;
    ST_VEC(struct st_function) all;
    ST_VEC(struct st_body) bodies;
    ST_VEC(struct st_await) awaits;
    st_address_ranges ranges;
    st_location_ranges locations;
    struct st_dict by_type;      /* the futures */
    struct st_rust_index *index; /* it serves for snapshots too */
    struct st_machine_code *code;
    struct st_merged *merged;
};

/*
 * The module must outlive the result. A file with no full debug data fails, with the Cargo setting
 * to add. Errors name the file.
 */
struct st_functions *st_functions_read(struct st_module *module, struct st_error *err);
void st_functions_close(struct st_functions *functions);

/* The future with this full name, or NULL. */
const struct st_function *st_function_of_type(const struct st_functions *functions,
                                              const char *type);

/* A copy of its code that is not inlined, or NULL. */
const struct st_body *st_function_own_body(const struct st_functions *functions,
                                           const struct st_function *function);

/* Whether `given` is the function's name, its end after a "::", or its type. */
bool st_function_is_called(const struct st_function *function, const char *given);
