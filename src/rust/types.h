/*
 * Rust types with their layout, read from an index as they are needed and kept in it.
 *
 * A type that is missing or damaged is an opaque one with no size, so nothing here gives NULL
 * unless it says so.
 */
#pragma once

#include "rust/index.h"

enum st_rust_kind {
    ST_RUST_OPAQUE, /* unions too: nothing tells whether MaybeUninit holds a value */
    ST_RUST_UNSIGNED,
    ST_RUST_SIGNED,
    ST_RUST_FLOAT,
    ST_RUST_BOOL,
    ST_RUST_CHAR,
    ST_RUST_POINTER,
    ST_RUST_SLICE, /* a pointer and a length */
    ST_RUST_DYN,   /* a pointer and a vtable */
    ST_RUST_ARRAY,
    ST_RUST_STRUCT,
    ST_RUST_ENUM,
    ST_RUST_COROUTINE, /* the state of an async function or block; it is laid out as an enum */
};

/* Of a pointer, a slice or a dyn. */
enum st_rust_access {
    ST_RUST_RAW,
    ST_RUST_SHARED,
    ST_RUST_UNIQUE,
    ST_RUST_BOXED,
};

/* Types that mean more than their layout says. */
enum st_rust_role {
    ST_RUST_PLAIN,
    ST_RUST_PIN,
    ST_RUST_WRAPPER, /* a future that only passes polls on */
    ST_RUST_STRING,
    ST_RUST_ONCE, /* its MaybeUninit is zero until it has a value */
    ST_RUST_WAKER,
    ST_RUST_TASK_HEADER,
    ST_RUST_TASK_HANDLE,
    ST_RUST_JOB,           /* a closure for a thread; its poll only calls it */
    ST_RUST_SHARED_FUTURE, /* each of its clones polls one future, which is behind an Arc */

    /* These hold values of their `target`. */
    ST_RUST_VEC,
    ST_RUST_DEQUE,
    ST_RUST_UNORDERED,
    ST_RUST_COUNTED, /* Rc and Arc */
    ST_RUST_LIST,
    ST_RUST_HASH_TABLE,
    ST_RUST_BTREE,
};

/* What a value may have, in itself or in its parts. A walk skips the parts that cannot matter. */
enum st_rust_reach {
    ST_REACHES_ALL = 1 << 0,     /* every type has this */
    ST_REACHES_AWAITED = 1 << 1, /* a future that only this value can poll */
    ST_REACHES_ROOT = 1 << 2,    /* any future or task */
    ST_REACHES_LOCK = 1 << 3,    /* a pointer to a lock, in place */
    ST_REACHES_GUARD = 1 << 4,   /* a lock's guard, also behind raw pointers and in unions */
    ST_REACHES_END = 1 << 5,     /* the end of a channel, likewise */
    ST_REACHES_SOURCE = 1 << 6,  /* something that a hand-written future may wait for */
    ST_REACHES_CLAIM = ST_REACHES_GUARD | ST_REACHES_END,
};

/* A coroutine's variants, which are also the values of its `__state`. */
enum {
    ST_COROUTINE_UNRESUMED,
    ST_COROUTINE_RETURNED,
    ST_COROUTINE_PANICKED,
    ST_COROUTINE_SUSPENDED, /* at the first .await; the others follow */
};

struct st_rust_member {
    struct st_slice name;
    struct st_rust_type *type;
    uint64_t offset;
    bool is_moved;     /* an async function's argument, which its body has taken; or lost */
    bool is_lost;      /* a local that shadows another, which the compiler describes in its place */
    uint8_t first_bit; /* of a bit field of C, in the byte at `offset` */
    uint8_t bit_count; /* 0 if it is no bit field */
};

struct st_rust_members {
    const struct st_rust_member *items;
    size_t count;
    const struct st_rust_members *shortcuts[2]; /* private */
};

struct st_rust_variant {
    struct st_slice name;
    uint64_t tag;
    bool is_default; /* it is live when no other has the tag */
    struct st_rust_members members;
    const struct st_rust_member *awaitee; /* the rest is for coroutines */
    struct st_declaration place;
    const char *macro_file; /* if a macro of another file has written its .await */
    bool is_in_macro;       /* and `place` is there, since the macro's call is not known */
};

struct st_rust_type {
    /* These are always set. */
    struct st_rust_index *index;
    st_die_ref die;
    struct st_slice name; /* its own, without namespaces */
    uint64_t path;        /* of its namespace */
    uint64_t size;
    uint8_t kind;
    uint8_t access;
    uint8_t role;
    uint8_t c_role; /* see rust/c_types.h */
    bool is_future; /* as far as the debug data tells; no wrapper is one */

    /* st_rust_load sets these. */
    bool is_loaded;
    uint8_t tag_size;
    uint64_t tag_offset;
    struct st_rust_members members;
    const struct st_rust_variant *variants;
    size_t variant_count;
    struct st_rust_type *target; /* what it points at or holds, a union's largest member, or NULL */
    uint64_t count;              /* of an array */

    /* st_rust_classify sets these. */
    uint8_t reach;
    const struct st_known_type *known; /* see rust/runtimes/crate.h; or NULL */

    /* The rest is private. */
    bool is_library;
    const char *full_name;
    const char *label;
    const char *poll_file;
    uint64_t identity;
    const void *fields; /* where a collection or a Waker has its parts */
};

typedef ST_VEC(struct st_rust_type *) st_rust_types;

struct st_rust_type *st_rust_type_at(struct st_rust_index *index, st_die_ref die);

/* The type that an attribute of the DIE, such as DW_AT_type, refers to. */
struct st_rust_type *st_rust_type_of(struct st_rust_index *index, const struct st_die *die,
                                     uint64_t attribute);

struct st_rust_type *st_rust_static_type(struct st_rust_index *index, st_die_ref variable);

/* The type that the variable of a vtable is for, classified; or NULL. */
struct st_rust_type *st_rust_vtable_type(struct st_rust_index *index, st_die_ref vtable);

/* A struct, an enum or a coroutine by its full name, or NULL. */
struct st_rust_type *st_rust_type_named(struct st_rust_index *index, struct st_slice name);

/* The generic argument of a function or a type, counted from 0; or NULL. */
struct st_rust_type *st_rust_argument(struct st_rust_index *index, const struct st_die *die,
                                      size_t position);
struct st_rust_type *st_rust_type_argument(struct st_rust_type *type, size_t position);

/* These two return their argument. The second loads all that the type leads to. */
struct st_rust_type *st_rust_load(struct st_rust_type *type);
struct st_rust_type *st_rust_classify(struct st_rust_type *type);

/*
 * The members of a classified type or variant that have ST_REACHES_AWAITED, or ST_REACHES_ROOT,
 * with plain structs replaced by their own. Most of a walk would be spent going through those.
 */
const struct st_rust_members *
st_rust_shortcut(struct st_rust_index *index, const struct st_rust_members *members, uint8_t reach);

/* Appends the classified type of each variable of this name in a coroutine's body. */
void st_rust_types_of_locals(const struct st_rust_type *coroutine, struct st_slice name,
                             st_rust_types *out);

/*  "app::{impl#0}::run::{async_fn_env#0}<u8>" and "app::Server::run". */
const char *st_rust_full_name(struct st_rust_type *type);
const char *st_rust_type_label(struct st_rust_type *type);

/* A type is written anew in each unit. This is the same for all of those. */
uint64_t st_rust_identity(struct st_rust_type *type);

/* The source file that has a future's code, or NULL. */
const char *st_rust_poll_file(struct st_rust_type *type);

/* Whether a future's code is not the user's. */
bool st_rust_is_library_future(struct st_rust_type *type);

/* These two go by the name alone, and so hold for any crate. */
bool st_rust_is_lock(const struct st_rust_type *type);
bool st_rust_is_guard(const struct st_rust_type *type);

/* A part at a fixed place in a struct. Its type is NULL if there is none. */
struct st_rust_field {
    struct st_rust_type *type;
    uint64_t offset;
};

/* The nearest member of this name, at any depth of structs. `type` may be NULL. */
struct st_rust_field st_rust_find(struct st_rust_type *type, const char *name);

/* The same in a field, with the offset of that added. */
struct st_rust_field st_rust_field_in(struct st_rust_field whole, const char *name);

/* What a pointer points at, as a field at offset 0. */
struct st_rust_field st_rust_pointee(struct st_rust_field pointer);

/* What is inside the structs that only wrap it, such as NonNull, UnsafeCell and the atomics. */
struct st_rust_field st_rust_unwrap(struct st_rust_field field);
