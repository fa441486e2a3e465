/*
 * Which functions are traced. It holds names and no addresses, so one serves several programs and
 * their next builds. A zeroed one stands for the futures of the user's own crates.
 */
#pragma once

#include "base/buffer.h"
#include "rust/functions.h"

enum st_whitelist_kind {
    ST_RULE_CRATE,    /* its futures */
    ST_RULE_HELPERS,  /* a crate's sync functions */
    ST_RULE_FUNCTION, /* all instantiations of one function */
};

struct st_whitelist {
    bool is_explicit; /* only what the rules say is on it, even if they say nothing */

    /* The rest is private. */
    ST_VEC(struct st_whitelist_rule) rules;
    struct st_dict numbers; /* a rule's index plus one, by its kind and name */
};

void st_whitelist_free(struct st_whitelist *whitelist);

/* The name is copied. A crate's may have hyphens, as in Cargo.toml.  */
void st_whitelist_add(struct st_whitelist *whitelist, enum st_whitelist_kind kind,
                      const char *name);

bool st_whitelist_has(const struct st_whitelist *whitelist, const struct st_function *function);

/* Adds the rules of a file; "-" is standard input. Errors name the file and the line. */
bool st_whitelist_load(struct st_whitelist *whitelist, const char *path, struct st_error *err);

/* The file: a line for each function that is on it, and a comment for the others of its crates. */
void st_whitelist_put(const struct st_whitelist *whitelist, struct st_functions *const *programs,
                      size_t count, struct st_buffer *out);

/* Warns of rules that fit nothing in any of the programs. It fails if no rule fits. */
bool st_whitelist_check(const struct st_whitelist *whitelist, struct st_functions *const *programs,
                        size_t count, const struct st_warner *warner, struct st_error *err);
