/* The names of Rust's types and functions, as rustc writes them and as people do. */
#pragma once

#include "rust/index.h"

/* What stands before the generic arguments. */
struct st_slice st_rust_base_name(struct st_slice name);

bool st_rust_mentions(struct st_slice name, const char *word);

/* How the name of a vtable's variable ends if it is for `dyn Future`. */
#define ST_FUTURE_VTABLE_SUFFIX " as core::future::future::Future>::{vtable}"

/* Whether it is the name of the body or the state of an async function, block or closure. */
ST_INLINE bool st_rust_is_async_name(struct st_slice name)
{
    return st_slice_starts(name, "{async_");
}

/* Whether it is "poll", with or without generic arguments. */
ST_INLINE bool st_rust_is_poll_name(struct st_slice name)
{
    return st_slice_starts(name, "poll") && st_slice_is(st_rust_base_name(name), "poll");
}

/* The T of a name that is `prefix` and then "T>"; or an empty slice. */
struct st_slice st_rust_name_argument(struct st_slice name, const char *prefix);

/* The name of the type that a function of drop glue drops; or an empty slice. */
struct st_slice st_rust_dropped_name(struct st_slice function);

/* Appends "{async_fn_env#0}<T>", which is the state of its neighbour "{async_fn#0}<T>". */
void st_rust_put_state_name(struct st_buffer *out, struct st_slice body);

/* Appends a namespace, which may be NULL, after those around it. Each has its "::". */
void st_rust_put_namespaces(struct st_buffer *out, const struct st_rust_namespace *space);

/* A name such as "app::Server::run" for the type at `ref`, whose own name is `name`. */
const char *st_rust_label(struct st_rust_index *index, st_die_ref ref, struct st_slice name);

/* Appends a function's demangled name without its generic arguments. */
void st_rust_put_plain(struct st_buffer *out, struct st_slice name);

/* The same for a symbol. False if it is not mangled. */
bool st_rust_put_demangled(struct st_rust_index *index, struct st_slice symbol,
                           struct st_buffer *out);

/* Appends a type's name without any paths: "Mutex<Vec<u8>>". */
void st_rust_put_short(struct st_buffer *out, struct st_slice name);

/* If the function is a Future::poll, the path of its type without generic arguments; else 0. */
uint64_t st_rust_polled_name(struct st_rust_index *index, const struct st_die *function);
