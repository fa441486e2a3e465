/* Turning the names in a file into the texts of results, demangling each one once. */
#pragma once

#include "base/dict.h"
#include "base/text.h"
#include "demangle/demangle.h"

#define ST_NAME_SHARDS 16

/* Inline C++ functions come up in unit after unit, and again in the symbol table. */
struct st_names {
    struct st_arena *arena;
    struct st_demangling how;
    struct st_name_shard {
        pthread_mutex_t lock;
        struct st_map by_hash;
    } shards[ST_NAME_SHARDS];

    /* Private to module/ada.c. */
    pthread_mutex_t ada_lock;
    bool has_ada_roots;
    struct st_dict ada_roots;
};

void st_names_init(struct st_names *names, struct st_demangling how, struct st_arena *arena);
void st_names_free(struct st_names *names);

/* The bytes of `raw` must last as long as `names`. Safe from any thread. NULL if memory is out. */
const struct st_text *st_demangled_name(struct st_names *names, struct st_slice raw);

/* The same for a name that is known to be Ada's. */
const struct st_text *st_demangled_ada_name(struct st_names *names, struct st_slice raw);
