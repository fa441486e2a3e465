/* What `async list` prints: a program's functions by crate. */
#pragma once

#include "tools/async/tracing/whitelist.h"

/*
 * JSON has a line for each crate: `crate`, `library`, `listed` and `functions`, each of which has
 * `name`, `kind`, `file`, `line`, `listed` and `counted`. Text has the functions of the listed
 * crates, and a line for each other. */
void st_listing_put(struct st_functions *functions, const struct st_whitelist *whitelist,
                    bool as_json, struct st_buffer *out);

/* One name, which stands for all its instantiations. */
struct st_listed {
    const struct st_function *function;
    bool is_listed;
    bool is_library; /* all of its crate is */
    bool is_counted; /* all are; only st_listing_put finds these two out */
    bool is_partly_counted;
};

typedef ST_VEC(struct st_listed) st_listeds;

/* Sorted: the user's crates first, and in a crate by kind and name.  */
void st_list_functions(struct st_functions *const *programs, size_t count,
                       const struct st_whitelist *whitelist, st_listeds *out);

/* A crate's part of such a list. */
struct st_listed_crate {
    const struct st_listed *items;
    size_t count;
    size_t poll_count; /* the others are sync functions */
    const char *name;
    bool is_listed; /* anything of it is */
};

/* Steps to the next crate, or from a zeroed one to the first. False at the end. */
bool st_next_crate(const st_listeds *all, struct st_listed_crate *crate);
