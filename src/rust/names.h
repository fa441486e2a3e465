/* The names of Rust's types and functions, as rustc writes them and as people do. */
#pragma once

#include "rust/index.h"

/* What stands before the generic arguments. */
struct st_slice st_rust_base_name(struct st_slice name);

bool st_rust_mentions(struct st_slice name, const char *word);

/* Appends the namespaces around a DIE, each with its "::". */
void st_rust_put_namespaces(struct st_rust_index *index, st_die_ref ref, struct st_buffer *out);

/* A text such as "app::Server::run" for the type at `ref`, whose own name is `name`. */
const char *st_rust_label(struct st_rust_index *index, st_die_ref ref, struct st_slice name);

/* Appends a function's demangled name without its generic arguments. */
void st_rust_put_plain(struct st_buffer *out, struct st_slice name);

/* Appends a type's name without any paths: "Mutex<Vec<u8>>". */
void st_rust_put_short(struct st_buffer *out, struct st_slice name);

/* If the function is a Future::poll, the path of its type without generic arguments; else 0. */
uint64_t st_rust_polled_name(struct st_rust_index *index, const struct st_die *function);
